"""`BagLoss`, against NumPy's objectives, finite differences and PyTorch's own losses."""

import pickle
from functools import cache

import numpy as np
import pytest
from bag_helpers import bag_table, linear_data, random_bags
from numpy.testing import assert_allclose
from objectives import OBJECTIVES
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
    annotation_targets,
    bag_targets,
    combine_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp._arrays import NumPy
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.models import Linear

torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402

from sklearn_llp.torch import BagBatchSampler, BagLoss  # noqa: E402
from sklearn_llp.torch._namespace import Torch, on_device  # noqa: E402

RNG, ROWS = np.random.default_rng(0), np.arange(48)
IDS, TWO, THREE = RNG.permutation(ROWS // 4), RNG.integers(2, size=48), RNG.integers(3, size=48)
COUNTS, COPIES = np.bincount(IDS, TWO), RNG.integers(3, size=48)
WITHHELD, KNOWN = np.where(COUNTS < 2, np.nan, COUNTS), np.where(ROWS % 7 == 0, TWO, None)
ANSWERS = np.where(RNG.random((48, 3)) < 0.7, THREE[:, None], RNG.integers(3, size=(48, 3)))


def noisy_threshold(shape):
    return bag_targets(IDS, counts=WITHHELD + 0.3, max_counts=1, count_noise=0.8, noise_shape=shape)


TARGETS = {
    "labels": lambda: THREE,
    "counts": lambda: bag_targets(IDS, counts=COUNTS),
    "three classes": lambda: bag_targets(*make_bags(THREE, range(1, 7), random_state=0)),
    "nine classes": lambda: bag_targets(*make_bags(ROWS % 9, 4, random_state=0)),
    "collapsed": lambda: bag_targets(
        IDS, counts=np.bincount(IDS, TWO * COPIES), multiplicity=COPIES
    ),
    "noisy counts": lambda: bag_targets(IDS, counts=COUNTS + 0.3, count_noise=0.5),
    "sampled": lambda: bag_targets(IDS, counts=3 * COUNTS, population=12),
    "withheld": lambda: bag_targets(IDS, counts=WITHHELD, max_counts=1, labels=KNOWN),
    "noisy threshold": lambda: noisy_threshold("gaussian"),
    "laplace threshold": lambda: noisy_threshold("laplace"),
    "pools": lambda: pool_targets(IDS, COUNTS > 1, sensitivity=0.9),
    "annotators": lambda: annotation_targets(ANSWERS),
    "rules": lambda: annotation_targets(
        np.where(ANSWERS == [0, 1, 1], [0, 1, 1], None), trusted=KNOWN
    ),
    "totals": lambda: total_targets(IDS, COUNTS + 2.5, values=KNOWN),
    "noisy totals": lambda: total_targets(IDS, COUNTS, exposure=0.5 + THREE, noise=0.7),
}
CASES = [
    *((name, None) for name in TARGETS),
    ("counts", BagLikelihoodClassifier(bag_effect=0.5)),
    ("three classes", BagLikelihoodClassifier(bag_effect=0.5)),
    ("withheld", BagLikelihoodClassifier(bag_effect=0.5)),
    ("sampled", PropMatchClassifier()),
    ("three classes", PropMatchClassifier(loss="squared")),
    ("collapsed", EasyLLPClassifier(class_prior=0.4)),
    ("counts", DAClassifier()),
    ("nine classes", DAClassifier()),
    ("labels", NoisyLabelClassifier(noise_rates=0.2)),
    ("pools", NoisyLabelClassifier(noise_rates=0.1)),
    ("three classes", NoisyLabelClassifier(noise_rates=0.1, method="unbiased")),
    ("counts", NoisyLabelClassifier(alpha=0.4, loss="huber")),
    ("annotators", NoisyLabelClassifier()),
    ("totals", BagLikelihoodRegressor(family="poisson")),
    ("noisy totals", BagLikelihoodRegressor(bag_effect=0.3)),
    ("noisy totals", BagLikelihoodRegressor(family="poisson", bag_effect=0.3)),
]


@cache
def targets(name):
    return TARGETS[name]()


def random_logits(loss, n_rows=48):
    values = np.random.default_rng(1).normal(size=(n_rows, loss.n_outputs))
    return torch.tensor(values, requires_grad=True)


def value_and_gradient(loss, logits, rows):
    value = loss(logits, rows)
    return value.item(), torch.autograd.grad(value, logits)[0].double().numpy()


class StaysOnItsDevice(torch.overrides.TorchFunctionMode):
    """Refuses what works only on a CPU: NumPy arrays as operands, and tensors made by default."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function.__name__ not in ("__array__", "numpy")
        if function is not torch.as_tensor:
            assert not any(isinstance(each, np.ndarray) for each in args), function
        with torch.device("meta"):
            return function(*args, **kwargs or {})


def test_the_namespaces_have_the_same_operations():
    assert {name for name in vars(NumPy) if not name.startswith("_")} <= set(vars(Torch))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_equals_numpys(name, n_classes):
    rng = np.random.default_rng(0)
    logits, bags = random_bags(rng, n_classes)
    labels, copies = rng.integers(n_classes, size=len(logits)), rng.integers(1, 4, len(logits))
    extras = {"weights": rng.uniform(0.5, 2, 6), "noise": np.array([0, 0, 1.0, 0, 4.0, 0])}
    bags = bag_table(bags.index, labels, n_classes, 1.0 * copies, **extras)
    objective = OBJECTIVES[name](n_classes).prepare(bags, minibatch=True)
    arguments = torch.tensor(logits), on_device(bags, torch.device("cpu"))
    with StaysOnItsDevice():
        results = objective(*arguments)
    for result, expected in zip(results, objective(logits, bags), strict=True):
        assert_allclose(result.numpy(), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("name", "estimator"), CASES, ids=str)
def test_any_target_and_estimator_equals_numpy_and_passes_gradcheck(name, estimator):
    loss = BagLoss(targets(name), estimator, reduction="sum")
    logits, order = random_logits(loss), np.random.default_rng(0).permutation(48)
    value, gradient = value_and_gradient(loss, logits, order)

    default = BagLikelihoodRegressor() if "totals" in name else BagLikelihoodClassifier()
    task, (bags, _, rows) = (estimator or default)._fixed_task(targets(name))
    places = np.argsort(order)[slice(None) if rows is None else rows]
    objective, expected = task.objective.prepare(bags, minibatch=True), np.zeros(logits.shape)
    expected_value, expected[places] = objective(logits.detach().numpy()[places], bags)
    assert_allclose(value, expected_value, rtol=1e-9)
    assert_allclose(gradient, expected, atol=1e-9)
    arguments = logits.detach()[places], on_device(bags, logits.device)
    with StaysOnItsDevice():
        objective(*arguments)

    batch = next(iter(BagBatchSampler(targets(name), 8, seed=0)))
    logits = random_logits(loss, len(batch))
    options = {"eps": 1e-4, "atol": 1e-4, "fast_mode": logits.numel() > 24}
    assert torch.autograd.gradcheck(lambda z: loss(z, batch), logits, **options)


@pytest.mark.parametrize("name", TARGETS)
def test_an_epochs_batches_add_up_to_the_whole(name):
    loss = BagLoss(targets(name), reduction="sum")
    logits = random_logits(loss)
    by_batch = sum(loss(logits[rows], rows) for rows in BagBatchSampler(targets(name), 16, seed=0))
    assert_allclose(by_batch.item(), loss(logits, ROWS).item(), rtol=1e-7)


def test_plain_labels_give_the_cross_entropy_with_any_shape_of_logits():
    rows, logits = torch.tensor([5, 3, 3, 40, 0]), torch.linspace(-2, 3, 15).reshape(5, 3) ** 2
    two, three = torch.tensor(TWO), torch.tensor(THREE)
    close = torch.testing.assert_close
    close(BagLoss(three)(logits, rows), functional.cross_entropy(logits, three[rows]))
    close(BagLoss(two)(logits[:, :2], rows), functional.cross_entropy(logits[:, :2], two[rows]))
    expected = functional.binary_cross_entropy_with_logits(logits[:, 0], two[rows].float())
    close(BagLoss(two)(logits[:, 0], rows), expected)
    close(BagLoss(np.array(["no", "yes"])[TWO])(logits[:, :1], rows.tolist()), expected)


def test_plain_values_give_the_squared_error_or_the_poisson_loss():
    values = torch.tensor(THREE, dtype=torch.float64)
    gaussian, poisson = (
        BagLoss(values, BagLikelihoodRegressor(family=each)) for each in ("gaussian", "poisson")
    )
    outputs = random_logits(gaussian)[:, 0]
    assert gaussian.classes is None
    assert_allclose(gaussian(outputs, ROWS).item(), functional.mse_loss(outputs, values).item() / 2)
    expected = torch.autograd.grad(functional.poisson_nll_loss(outputs, values), outputs)[0]
    assert_allclose(value_and_gradient(poisson, outputs, ROWS)[1], expected)


def test_a_fitted_regressor_lends_its_variances_in_the_outcomes_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(48, 1))
    totals = np.bincount(IDS, 500 + 100 * X[:, 0] + rng.normal(0, 30, 48))
    y = total_targets(IDS, totals)
    fitted = BagLikelihoodRegressor(bag_effect=10).fit(X, y)
    errors = totals - np.bincount(IDS, fitted.predict(X))
    value = BagLoss(y, fitted, reduction="sum")(torch.tensor(fitted.predict(X)), ROWS)
    assert_allclose(value.item(), np.sum(errors**2) / (4 * fitted.dispersion_ + 16 * 10**2) / 2)


def test_a_fitted_estimator_lends_its_noise_matrix_and_its_classes():
    X, labels = linear_data(600, strength=6.0)
    recorded = np.array(["a", "b"])[flip_labels(labels, {1: 0.3}, random_state=0)]
    fitted = NoisyLabelClassifier(Linear(1.0)).fit(X, recorded)
    assert fitted.noise_matrix_[1, 0] > 0.2
    rows = np.flatnonzero(recorded == "a")  # so that these targets alone have only one class
    loss = BagLoss(recorded[rows], fitted)
    value = loss(torch.tensor(fitted.decision_function(X[rows])), np.arange(len(rows)))
    proba = torch.sigmoid(torch.tensor(fitted.decision_function(X[rows]))).numpy()
    chances = np.column_stack([1 - proba, proba]) @ fitted.noise_matrix_[:, 0]
    assert_allclose(value.item(), -np.log(chances).mean())
    assert loss.classes.tolist() == ["a", "b"]


def test_a_fitted_estimator_lends_its_annotators():
    X, labels = linear_data(300)
    answers = labels[:, None] ^ (np.random.default_rng(0).random((300, 3)) < [0.05, 0.2, 0.4])
    y = annotation_targets(answers)
    fitted = NoisyLabelClassifier(Linear(1.0)).fit(X, y)
    logits, rows = torch.tensor(fitted.decision_function(X), requires_grad=True), range(300)
    gradient = value_and_gradient(BagLoss(y, fitted, reduction="sum"), logits, rows)[1]
    expected = logits.sigmoid().detach().numpy() - fitted.posterior_proba(X, y)[:, 1]
    assert_allclose(gradient, expected, atol=1e-6)


def test_a_fitted_estimator_lends_its_random_intercept():
    rng, ids = np.random.default_rng(0), np.arange(1200) // 20
    X = rng.normal(size=(1200, 1))
    labels = rng.logistic(size=1200) < X[:, 0] + rng.normal(size=60)[ids]
    y = bag_targets(ids, counts=np.bincount(ids, labels))
    fitted = BagLikelihoodClassifier().fit(X, y)
    given = BagLikelihoodClassifier(bag_effect=fitted.bag_effect_)
    values = [BagLoss(y, each)(torch.tensor(X), np.arange(1200)) for each in (fitted, given, None)]
    assert values[0] == values[1] < values[2]


def test_picking_one_row_gives_each_bags_whole_gradient_to_one():
    loss = BagLoss(targets("counts"), EasyLLPClassifier(sampling="pick_one"))
    picked = [value_and_gradient(loss, random_logits(loss), ROWS)[1][:, 0] != 0 for _ in range(2)]
    assert np.all(np.bincount(IDS, picked[0]) == 1) and np.any(picked[0] != picked[1])


def test_rows_that_count_for_nothing_get_no_gradient():
    loss, rows = BagLoss(targets("collapsed")), np.flatnonzero(COPIES == 0)
    value, gradient = value_and_gradient(loss, random_logits(loss, len(rows)), rows)
    assert value == 0 and not gradient.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["counts", "three classes"])
def test_autocast_rounds_only_the_network(name, dtype):
    loss = BagLoss(targets(name), NoisyLabelClassifier(noise_rates=0.1))
    network = torch.nn.Linear(loss.n_outputs, loss.n_outputs)
    with torch.autocast("cpu", dtype):
        logits = network(random_logits(loss).float())
        value = loss(logits, ROWS)
    assert (logits.dtype, value.dtype) == (dtype, torch.float32)
    expected_value, expected = value_and_gradient(loss, logits.double(), ROWS)
    assert_allclose(value.item(), expected_value, rtol=1e-6)
    # A GradScaler's factor must reach the gradient before that is rounded.
    gradient = torch.autograd.grad(1024 * value, logits)[0]
    torch.testing.assert_close(gradient, torch.tensor(1024 * expected).to(dtype))


@pytest.mark.parametrize("overflow", [np.inf, np.nan])
@pytest.mark.parametrize("name", ["counts", "three classes", "withheld"])
def test_overflowed_logits_show_in_the_loss_and_raise_no_error(name, overflow):
    loss = BagLoss(targets(name))
    logits = random_logits(loss).index_fill(0, torch.tensor([1]), overflow)
    assert not np.isfinite(value_and_gradient(loss, logits, ROWS)[0])


def test_it_survives_pickling_and_compiling():
    loss = BagLoss(targets("three classes"))
    logits = random_logits(loss)
    step = torch.compile(lambda z: loss(2 * z, ROWS), backend="eager")
    assert step(logits / 2) == pickle.loads(pickle.dumps(loss))(logits, ROWS) == loss(logits, ROWS)


@pytest.mark.parametrize(
    ("rows", "shape", "message"),
    [
        (np.flatnonzero(IDS < 2)[1:], (7,), "cuts 1 of its 2 bags.* 3 of its 4 rows"),
        (np.flatnonzero(IDS == 0)[[0, 1, 2, 2]], (4,), "more than once"),
        (ROWS + 1, (48,), "from 0 to 47"),
        (ROWS - 1, (48,), "from 0 to 47"),
        (IDS == 0, (4,), "whole numbers"),
        ([], (0,), "positions"),
        (ROWS, (48, 3), r"\(48,\) or \(48, 1\) or \(48, 2\)"),
        (np.flatnonzero(IDS == 0), (48,), r"need \(4,\)"),
    ],
)
def test_a_wrong_batch_is_refused(rows, shape, message):
    with pytest.raises(ValueError, match=message):
        BagLoss(targets("counts"))(torch.zeros(shape), rows)


def test_swapped_arguments_are_refused():
    with pytest.raises(TypeError, match=r"logits must be a torch\.Tensor; got list"):
        BagLoss(targets("counts"))(ROWS.tolist(), torch.zeros(48))


def test_what_has_no_such_loss_is_refused():
    crossed = combine_targets(
        targets("counts"), bag_targets(ROWS // 6, counts=np.bincount(ROWS // 6, TWO))
    )
    for build in BagLoss, BagBatchSampler:
        with pytest.raises(ValueError, match="each row to be in one bag"):
            build(crossed)
    with pytest.raises(NotFittedError, match="Give noise_rates, or first fit"):
        BagLoss(TWO, NoisyLabelClassifier())
    with pytest.raises(ValueError, match="EasyLLPClassifier needs each bag's counts"):
        BagLoss(targets("pools"), EasyLLPClassifier())
    with pytest.raises(ValueError, match="method must be"):
        BagLoss(TWO, NoisyLabelClassifier(noise_rates=0.1, method="backward"))
    with pytest.raises(ValueError, match="no negative totals"):
        BagLoss(-TWO, BagLikelihoodRegressor(family="poisson"))
    with pytest.raises(ValueError, match="use BagLikelihoodRegressor"):
        BagLoss(targets("totals"), EasyLLPClassifier())
    with pytest.raises(ValueError, match="reduction"):
        BagLoss(TWO, reduction="none")
    for wrong in LogisticRegression(), EasyLLPClassifier, COUNTS / 4:
        with pytest.raises(TypeError, match="estimator of sklearn_llp"):
            BagLoss(IDS, wrong)


def test_a_loop_learns_what_the_estimator_does():
    X, labels = linear_data(800, n_classes=3)
    y = bag_targets(*make_bags(labels, 4, random_state=0))
    network, loss = torch.nn.Linear(4, 3, dtype=torch.float64), BagLoss(y)
    optimizer = torch.optim.LBFGS(network.parameters(), line_search_fn="strong_wolfe", max_iter=30)

    def closure():
        optimizer.zero_grad()
        (value := loss(network(torch.tensor(X)), range(800))).backward()
        return value

    optimizer.step(closure)
    expected = BagLikelihoodClassifier(Linear(0.0), bag_effect=0).fit(X, y).predict_proba(X)
    assert_allclose(network(torch.tensor(X)).softmax(1).detach().numpy(), expected, atol=0.01)


def test_one_logit_is_that_of_the_positive_class():
    logits = torch.as_tensor(np.random.default_rng(0).normal(size=48))
    named = BagLoss(bag_targets(IDS, counts=COUNTS, classes=["healthy", "diseased"]))
    expected = BagLoss(bag_targets(IDS, counts=COUNTS))(logits, ROWS)
    assert named.classes.tolist() == ["healthy", "diseased"]
    assert_allclose(named(logits, ROWS), expected)
    assert_allclose(named(torch.column_stack([0 * logits, logits]), ROWS), expected)
