"""Running one fit."""

import time
import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks.common import Split, adult, standard_split
from benchmarks.networks import images
from benchmarks.study.grid import DEFAULT, SUPERVISED, Fit
from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    PropMatchClassifier,
    bag_targets,
)
from sklearn_llp._training.task import Task
from sklearn_llp.datasets import fetch_higgs, make_bags
from sklearn_llp.metrics import bag_log_loss
from sklearn_llp.model_selection import bag_train_test_split
from sklearn_llp.models import Network

HELD_OUT = 0.2


class _PapersDAClassifier(DAClassifier):
    """DA from random weights. The package's own starts from a proportion-matching fit."""

    def _task(self, *arguments: Any) -> Task:
        return replace(super()._task(*arguments), warm_up=None)


def run_fit(folder: Path, fit: Fit) -> dict[str, Any]:
    """Train on bags. Test labels and training labels serve only for what is reported."""
    split, start = _load(folder, fit.data, fit.rows), time.process_time()
    X, labels, y = split.X, split.y, split.y
    if fit.method != SUPERVISED:
        y = bag_targets(*make_bags(labels, fit.bag_size, random_state=fit.seed))
    true_losses: list[float] = []
    network, held_out = None, None
    if fit.model != DEFAULT:
        X, X_held, labels, _, y, y_held = bag_train_test_split(
            X, labels, y, test_size=HELD_OUT, random_state=fit.seed
        )
        network, held_out = _watched_network(fit, labels, true_losses), (X_held, y_held)

    classifier = _classifier(fit, network)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        classifier.fit(X, y)
    logits = classifier.decision_function(split.X_test)
    result = {
        "accuracy": float(np.mean((logits > 0) == split.y_test)),
        "auc": float(roc_auc_score(split.y_test, logits)),
        "warnings": sorted({str(warning.message) for warning in caught}),
    }
    if held_out is not None:
        result["held_out_loss"] = bag_log_loss(held_out[1], classifier.predict_proba(held_out[0]))
        # The package divides DA's loss by alpha, and the paper does not.
        result["objective"] = [(fit.alpha or 1) * each for each in classifier.history_["objective"]]
        result["true_loss"] = true_losses
    return result | {"cpu_seconds": round(time.process_time() - start, 2)}


@lru_cache(maxsize=1)
def _load(folder: Path, data: str, rows: int | None) -> Split:
    if data == "adult":
        split = adult(folder)
    elif data == "higgs":
        bunch = fetch_higgs(data_home=folder)
        is_train = np.arange(len(bunch.target)) < 0.75 * len(bunch.target)
        X = StandardScaler().fit(bunch.data[is_train]).transform(bunch.data)
        split = standard_split(X, bunch.target, is_train)
    else:
        split = images(folder, data)
    if rows is None:
        return split
    kept = np.random.default_rng(0).permutation(len(split.y))[:rows]
    return split._replace(X=split.X[kept], y=split.y[kept])


def _watched_network(fit: Fit, labels: np.ndarray, true_losses: list[float]) -> Network:
    """Give plain Adam at a constant rate, which appends each epoch's true log loss to a list."""

    class Watched(Network):
        def _on_epoch(self, rows: np.ndarray, logits: np.ndarray) -> None:
            margins = (2 * labels[rows] - 1) * logits[:, 0]
            true_losses.append(float(np.logaddexp(0, -margins).mean()))

    is_linear = fit.model == "linear"
    return Watched(
        "mlp" if is_linear else fit.model,
        hidden=() if is_linear else None,
        learning_rate=fit.learning_rate,
        epochs=fit.epochs,
        batch_size=max(fit.batch_size, fit.bag_size),
        centring=False,
        schedule="constant",
        weight_decay=0,
        validation_fraction=0,
    )


def _classifier(fit: Fit, network: Network | None) -> Any:
    common, as_it_comes = {"model": network, "random_state": fit.seed}, network is None
    if fit.method.startswith("easyllp"):
        loss = fit.method.partition("_")[2] or "log"
        return EasyLLPClassifier(loss=loss, variance_reduction=as_it_comes, **common)
    if fit.method == "da":
        if as_it_comes:
            return DAClassifier(**common)
        return _PapersDAClassifier(alpha=fit.alpha, **common)
    if fit.method == "propmatch":
        return PropMatchClassifier(**common)
    return BagLikelihoodClassifier(**common)
