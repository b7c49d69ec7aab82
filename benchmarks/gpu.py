"""Check `Network` and `BagLoss` on this machine's default device, and time them. It needs no data.

Each objective's Keras fit is compared with one on the CPU, and an epoch on bags is timed beside one
of supervised Keras. Each objective's PyTorch loss is compared with NumPy's, and timed beside the
cross-entropy. Please send the output in if it shows a fault, or a device that the manual lacks.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.common import median_seconds, print_table
from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    bag_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp._estimators.regressor import FAMILIES
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Network
from sklearn_llp.models._network.runtime import load_keras, open_backend

#: The most that a probability may differ. A GPU multiplies in TF32, which has three digits.
TOLERANCE = 0.01
#: The most that a loss's gradient may differ. It is rounded to float32.
GRADIENT_TOLERANCE = 1e-5
#: The papers' networks, the shape of a row, and the rows and the batch size on an accelerator.
NETWORKS = [
    ("mlp", (28, 28), 60_000, 400),
    ("adult_nn", (108,), 32_000, 400),
    ("higgs_dnn", (28,), 100_000, 1000),
    ("small_convnet", (32, 32, 3), 50_000, 400),
    ("large_convnet", (32, 32, 3), 50_000, 400),
    ("resnet11", (32, 32, 3), 20_000, 400),
]


def cases(X: np.ndarray) -> dict[str, tuple[Any, np.ndarray]]:
    """Give an estimator and targets for each objective."""
    ids, labels = np.arange(len(X)) // 4, X[:, 0] > 0.5
    counts = np.bincount(ids, labels)
    two = bag_targets(ids, counts=counts)
    three = bag_targets(*make_bags(X[:, :3].argmax(axis=1), range(2, 7), random_state=0))
    withheld = bag_targets(ids, counts=np.where(counts < 2, np.nan, counts), max_counts=1)
    likelihood, noisy = BagLikelihoodClassifier(), NoisyLabelClassifier(noise_rates=0.1)
    return {
        "likelihood, three classes": (likelihood, three),
        "likelihood": (likelihood, two),
        "bag effect": (BagLikelihoodClassifier(bag_effect=0.5), two),
        "noisy counts": (likelihood, bag_targets(ids, counts=counts, count_noise=0.5)),
        "withheld counts": (likelihood, withheld),
        "sampled rows": (likelihood, bag_targets(ids, counts=5 * counts, population=20)),
        "pools": (likelihood, pool_targets(ids, counts > 0)),
        "PropMatch": (PropMatchClassifier(), two),
        "PropMatch, squared": (PropMatchClassifier(loss="squared"), three),
        "EasyLLP": (EasyLLPClassifier(), two),
        "DA": (DAClassifier(), two),
        "DA, three classes": (DAClassifier(), three),
        "forward": (noisy, two),
        "unbiased": (clone(noisy).set_params(method="unbiased"), three),
    }


def agreement(n_cases: int | None) -> bool:
    X, rows = np.random.default_rng(0).normal(size=(400, 4)), []
    model = Network(hidden=8, epochs=3, batch_size=100, validation_fraction=0, jit_compile=True)
    for name, (estimator, y) in list(cases(X).items())[:n_cases]:
        plain = clone(model).set_params(device="cpu", jit_compile="auto")
        fits = (clone(estimator).set_params(model=each).fit(X, y) for each in (model, plain))
        rows.append((name, np.abs(np.subtract(*(each.predict_proba(X) for each in fits))).max()))
    verdicts = [[name, f"{gap:.1e}", "ok" if gap < TOLERANCE else "FAULT"] for name, gap in rows]
    print_table(["Objective", "Difference from the CPU", ""], verdicts)
    return all(gap < TOLERANCE for _, gap in rows)


def epoch_seconds(X: Any, y: Any, model: Network, now: Callable[[], float]) -> tuple[float, float]:
    """Time epochs on bags of 100 and of supervised Keras in turn, so both meet the same load."""
    keras, marks = load_keras(), []
    once = Network(model.architecture, epochs=1, jit_compile=False)
    twin = BagLikelihoodClassifier(once).fit(X[:32], y[:32]).network_
    twin.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: marks.append(now()),
        on_epoch_end=lambda *_: marks.append(now()),
    )

    class Alternating(Network):
        def _on_epoch(self, rows: np.ndarray, logits: np.ndarray) -> None:
            marks.append(now())
            twin.fit(X, y, batch_size=self.batch_size, verbose=0, callbacks=[clock])
            marks.append(now())

    BagLikelihoodClassifier(Alternating(**model.get_params())).fit(
        X, *make_bags(y, 100, random_state=0)
    )
    # The first epoch of each side, which traces and compiles, is left out.
    ours_end, keras_begin, keras_end, ours_begin = np.reshape(marks, (-1, 4)).T
    return np.median(ours_end[1:] - ours_begin[:-1]), np.median((keras_end - keras_begin)[1:])


def timing(is_small: bool, now: Callable[[], float]) -> None:
    rng, rows, is_accelerated = np.random.default_rng(0), [], open_backend("auto").is_accelerated
    for name, shape, n_rows, batch_size in NETWORKS[: 1 if is_small else None]:
        # A long fit of a small network compiles more of its step, as a default one does.
        epochs = 10 if len(shape) < 3 and name != "higgs_dnn" else 3
        if is_small or (len(shape) == 3 and not is_accelerated):
            n_rows, epochs = 1200, 3
        X = rng.integers(256, size=(n_rows, *shape), dtype=np.uint8)
        X, y = X if len(shape) > 1 else X.astype(np.float32), rng.integers(2, size=n_rows)
        options = {"epochs": epochs, "batch_size": batch_size, "validation_fraction": 0}
        for augment in (None, "images") if name in ("mlp", "small_convnet") else (None,):
            ours, theirs = epoch_seconds(X, y, Network(name, augment=augment, **options), now)
            rows.append([name, augment or "", n_rows, f"{theirs:.2f}", f"{ours / theirs:.2f}"])
    print_table(["Network", "augment", "Rows", "Keras's epoch, s", "Ours over it"], rows)


def on_keras(is_small: bool, now: Callable[[], float]) -> bool:
    keras = load_keras()
    backend, devices = keras.backend.backend(), keras.distribution.list_devices()
    print(f"Keras {keras.__version__} on {backend} {version(backend)}, with {devices}\n")
    agrees = agreement(1 if is_small else None)
    timing(is_small, now)
    return agrees


def on_torch(is_small: bool, now: Callable[[], float]) -> bool:
    """Compare gradients under autocast with NumPy's, and time a batch of 400 rows."""
    import torch

    from sklearn_llp.torch import BagLoss

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    print(f"PyTorch {torch.__version__} on {device}\n")
    rng, rows, table = np.random.default_rng(0), np.arange(400), []
    labels = torch.zeros(400, dtype=torch.long, device=device)

    def check(estimator: Any, y: Any) -> list[str]:
        loss, (task, (bags, _, _)) = (
            BagLoss(y, estimator, reduction="sum"),
            estimator._fixed_task(y),
        )
        values = rng.normal(size=(400, loss.n_outputs)).astype(np.float32)
        expected = task.objective.prepare(bags, minibatch=True)(values.astype(float), bags)[1]
        logits = torch.tensor(values, device=device, requires_grad=True)

        def gradient(function: Callable[..., Any], targets: Any) -> np.ndarray:
            with torch.autocast(device.type):
                value = function(logits, targets)
            return torch.autograd.grad(value, logits)[0].cpu().numpy()

        gap = np.abs(gradient(loss, rows) - expected).max()
        plain = torch.nn.functional.cross_entropy
        seconds = median_seconds(
            lambda: gradient(loss, rows), lambda: gradient(plain, labels), clock=now
        )
        times = (f"{1000 * each:.1f}" for each in seconds)
        return [f"{gap:.1e}", *times, "ok" if gap < GRADIENT_TOLERANCE else "FAULT"]

    X = rng.normal(size=(400, 4))
    totals = total_targets(rows // 4, rng.poisson(4, size=100))
    regressors = {name: (BagLikelihoodRegressor(family=name), totals) for name in FAMILIES}
    for name, case in list((cases(X) | regressors).items())[: 1 if is_small else None]:
        table.append([name, *check(*case)])
    print_table(["Objective", "Difference from NumPy", "ms", "Cross-entropy, ms", ""], table)
    return all(row[-1] == "ok" for row in table)


def main() -> None:
    parts = {"keras": on_keras, "torch": on_torch}
    installed = [name for name in parts if find_spec(name)]
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--only", nargs="+", choices=parts, default=installed or list(parts))
    command.add_argument("--small", action="store_true", help="one objective and one network")
    command.add_argument("--cpu-time", action="store_true", help="for a busy machine, one thread")
    options = command.parse_args()
    warnings.simplefilter("ignore")
    now = time.process_time if options.cpu_time else time.perf_counter
    verdicts = [parts[name](options.small, now) for name in options.only]
    raise SystemExit(not all(verdicts))


if __name__ == "__main__":
    main()
