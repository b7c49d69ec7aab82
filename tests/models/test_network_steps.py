"""The parts of a training step, each against an independent truth."""

from itertools import product

import numpy as np
import pytest
from bag_helpers import bag_table, count_table, finite_differences, random_bags
from numpy.testing import assert_allclose
from objectives import OBJECTIVES, flips
from scipy import sparse
from scipy.special import expit

from sklearn_llp._arrays import NumPy
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives import link, noisy
from sklearn_llp._objectives.easy_llp import EasyLLP
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._objectives.losses import LOSSES, LogLoss
from sklearn_llp._statistics.row_loss import row_loss
from sklearn_llp._training import batches, centring
from sklearn_llp._training.batches import pick_one
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.intercept import best_offset
from sklearn_llp._training.task import Task
from sklearn_llp.models import Network
from sklearn_llp.models._network.blueprint import Blueprint
from sklearn_llp.models._network.inputs import location_and_spread
from sklearn_llp.models._network.plan import Plan
from sklearn_llp.models._network.validation import EarlyStopping, split

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")


from sklearn_llp.models._network.augment import make_augmentation  # noqa: E402
from sklearn_llp.models._network.feed import Feed  # noqa: E402
from sklearn_llp.models._network.runtime import open_backend  # noqa: E402
from sklearn_llp.models._network.step import Loss, Settings, Stepper  # noqa: E402
from sklearn_llp.models._network.tensorflow_namespace import TensorFlow  # noqa: E402


def weighted_bags(n_classes, noise=None):
    rng = np.random.default_rng(0)
    logits, bags = random_bags(rng, n_classes)
    labels, copies = rng.integers(n_classes, size=len(logits)), rng.integers(1, 4, len(logits))
    weights = rng.uniform(0.5, 2, bags.n_bags)
    return logits, bag_table(
        bags.index, labels, n_classes, 1.0 * copies, weights=weights, noise=noise
    )


def test_both_namespaces_have_the_same_operations():
    assert {name for name in vars(NumPy) if not name.startswith("_")} <= set(vars(TensorFlow))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_both_backends_give_the_same_value_and_gradient_despite_padding(name, n_classes):
    logits, bags = weighted_bags(n_classes, np.array([0, 0, 1.0, 0, 4.0, 0]))
    objective = OBJECTIVES[name](n_classes).prepare(bags, minibatch=True)
    table = bags.padded(len(logits) + 5, bags.n_bags + 2)
    tensors = {field: tf.constant(array) for field, array in table.arrays().items()}
    table = table.with_arrays(tensors, TensorFlow)
    value, gradient = objective(tf.pad(logits, [[0, 5], [0, 0]]), table)
    expected_value, expected_gradient = objective(logits, bags)
    assert_allclose(value, expected_value, rtol=1e-7)
    assert_allclose(gradient, np.pad(expected_gradient, [[0, 5], [0, 0]]), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["likelihood", "forward", "match-squared"])
def test_centring_differentiates_through_its_offset(name, n_classes):
    logits, bags = weighted_bags(n_classes)
    objective = OBJECTIVES[name](n_classes)
    totals = centring.class_totals(objective if name == "forward" else CountLikelihood(), bags)
    expected = finite_differences(
        lambda z: centring.centred(objective, z, bags, totals)[0], logits, step=1e-3
    )
    assert_allclose(centring.centred(objective, logits, bags, totals)[1], expected, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_centring_matches_the_total_of_true_classes(n_classes):
    logits, bags = random_bags(np.random.default_rng(0), n_classes, [500] * 4)
    recorded = bags.with_arrays({"counts": bags.observed.counts @ flips(n_classes)})
    totals = centring.class_totals(noisy.Forward(flips(n_classes)), recorded)
    logits[:, 0] += 3
    offset = centring.solve_offset(logits, recorded, totals)[1]
    expected = link.probabilities(NumPy, logits + offset).sum(axis=0)
    assert_allclose(expected, bags.observed.counts.sum(axis=0), rtol=0.01)


def test_centring_is_mild_in_a_batch_without_a_rare_class():
    bags = bag_table(np.arange(100) // 25, np.zeros(100, int), 2)
    offset = centring.solve_offset(np.full((100, 1), -5.0), bags, np.array([100.0, 0.0]))[1]
    assert -1 < offset[0] < 0


def test_the_output_bias_follows_the_objective():
    logits, bags = random_bags(np.random.default_rng(0), 2, [20] * 10)
    odds, margins = (
        logits
        + best_offset(
            EasyLLP(LOSSES[name]).prepare(bags),
            InMemoryData(logits + 2, bags),
            np.zeros(1),
            tolerance=1e-8,
        )[0]
        + 2
        for name in ("log", "squared_margin")
    )
    assert expit(odds).mean() == pytest.approx(bags.prior[1], abs=1e-5)
    assert margins.mean() == pytest.approx(2 * bags.prior[1] - 1, abs=1e-5)


@pytest.mark.parametrize("batch_size", ["auto", 1])
@pytest.mark.parametrize("bag_size", [2, 100, 1000])
def test_a_centred_batch_has_several_bags(bag_size, batch_size):
    lengths = np.full(60_000 // bag_size, bag_size)
    plan = Plan.of(
        Network(batch_size=batch_size), lengths, len(lengths), centred=True, n_replicas=1
    )
    assert len(lengths) // plan.n_batches >= 4
    assert plan.n_steps >= 300


@pytest.mark.parametrize(
    ("n_bags", "rate", "n_held"), [(60, 0.5, 0), (600, 0.5, 60), (600, 0.005, 0)]
)
def test_bags_are_held_out_only_if_they_can_tell(n_bags, rate, n_held):
    labels = (np.random.default_rng(0).random(10 * n_bags) < rate).astype(int)
    part = Subset(np.arange(10 * n_bags), bag_table(np.arange(10 * n_bags) // 10, labels, 2))
    training, held_out = split(part, "auto")
    assert training.bags.n_bags == n_bags - n_held
    assert (held_out is None) == (n_held == 0)
    assert held_out is None or not set(training.rows) & set(held_out.rows)


def test_repeated_rows_are_held_out_in_proportion():
    rng = np.random.default_rng(0)
    patterns = np.arange(2000) % 4
    labels = (rng.random(2000) < 0.2 + 0.2 * patterns).astype(int)
    part = batches.in_content_order(np.eye(4)[patterns], Bags.from_labels(labels, 2), 0)
    cells = 2 * patterns + labels
    held_out = cells[split(part, "auto")[1].rows]
    assert_allclose(np.bincount(held_out), np.bincount(cells) / 10, atol=1)


@pytest.mark.parametrize(("anneals", "last_epoch"), [(True, 25), (False, 12)])
def test_a_lucky_early_epoch_does_not_end_training_before_the_rate_falls(anneals, last_epoch):
    plan = Plan(epochs=30, n_batches=100, learning_rate=0.01, weight_decay=0, anneals=anneals)
    assert next(epoch for epoch in range(3, 31) if plan.gives_up(epoch, 2)) == last_epoch


@pytest.mark.parametrize(("rate", "picks_one"), [(0, False), (0.2, False), (0, True)])
def test_the_row_loss_is_unbiased_for_confident_logits(rate, picks_one):
    rng = np.random.default_rng(0)
    logits, estimates, plain = rng.normal(0, 8, (800, 1)), [], []
    labels = rng.logistic(size=800) < logits[:, 0] / 3
    matrix = np.array([[1 - rate, rate], [0, 1]])
    likelihood = noisy.forward(matrix, CountLikelihood())
    task = Task(likelihood, likelihood, one_row_a_bag=picks_one)
    for _ in range(400):
        index = rng.permutation(800) // 8
        positives = np.bincount(index, labels | (rng.random(800) < rate))
        bags = count_table(index, np.column_stack([8 - positives, positives]), np.full(100, 8.0))
        bags = pick_one(bags, rng.random(800)) if picks_one else bags
        estimates.append(row_loss(logits, bags, task))
        plain.append(noisy.unbiased(LogLoss(), matrix).prepare(bags)(logits, bags)[0] / 800)
    truth = np.logaddexp(0, np.where(labels, -1, 1) * logits[:, 0]).mean()
    assert abs(np.mean(estimates) - truth) < 3 * np.std(estimates) / 20
    assert picks_one or np.std(estimates) < np.std(plain)


def test_an_epoch_is_passed_over_only_if_it_is_clearly_worse():
    rng = np.random.default_rng(0)
    task = Task(CountLikelihood(), CountLikelihood())
    stopping = EarlyStopping(Subset(np.arange(32), random_bags(rng, 2)[1]), task, False)
    best, scatter = rng.random(100), np.tile([0.1, -0.1], 50)
    assert stopping.accepts(best)
    assert stopping.accepts(best + scatter + 0.005)
    assert not stopping.accepts(best + scatter + 0.05)


def one_step(network, chunk_size, *, augmentation=None):
    """Give the gradients and the logits of a step on 50 rows of ones, in bags of 5."""
    backend, labels = open_backend("cpu"), np.arange(50) % 3 // 2
    bags, seen = bag_table(np.arange(50) // 5, labels, 2), []
    feed, blueprint = (
        Feed(np.ones((50, 3)), backend, "float32", chunk_size),
        Blueprint("mlp", None, (3,), 1, "float32", 0),
    )
    stepper = Stepper(backend, feed, blueprint, network, augmentation, "eager")
    backend.apply = lambda _, gradients, __: seen.extend(gradients)
    loss = Loss(CountLikelihood(), consistent_with=augmentation and CountLikelihood())
    logits = stepper.run(
        loss, [Subset(np.arange(50), bags)], [Settings(0, 1, 1, 0.5)], lambda: 0
    ).logits
    return seen, logits, bags


def test_chunks_give_the_exact_gradient_with_dropout_replayed():
    """A linear network's logits reveal its masks, and so what its gradient must be."""
    network = keras.Sequential(
        [keras.Input((3,)), keras.layers.Dropout(0.5, seed=1), keras.layers.Dense(1)]
    )
    network.set_weights([np.array([[1.0], [2.0], [4.0]]) / 2, np.zeros(1)])
    masks = []
    for _ in range(2):
        (by_kernel, by_bias), logits, bags = one_step(network, 8)
        by_logits = CountLikelihood()(logits, bags)[1]
        masks.append(logits.astype(int) >> np.arange(3) & 1)
        assert_allclose(by_kernel, 2 * masks[-1].T @ by_logits, atol=1e-4)
        assert_allclose(by_bias, np.sum(by_logits), atol=1e-4)
    assert len(np.unique(np.concatenate(masks).reshape(10, -1), axis=0)) == 10


@pytest.mark.parametrize("chunk_size", [50, 20])
def test_a_layers_penalty_and_the_consistency_term_count_once(chunk_size):
    dense = keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.5))
    network, doubling = keras.Sequential([keras.Input((3,)), dense]), keras.layers.Rescaling(2.0)
    (by_kernel, _), logits, bags = one_step(network, chunk_size, augmentation=doubling)
    # Rows that are alike have their bag's share as their posterior.
    errors = expit(2 * logits[:, 0]) - bags.spread(bags.proportions[:, 1])
    expected = CountLikelihood()(logits, bags)[1].sum() + 0.5 * 2 * errors.sum()
    assert_allclose(by_kernel, expected + dense.kernel.numpy(), atol=1e-4)


@pytest.mark.parametrize("shape", [(12, 24), (12, 12, 1), (12, 12, 3)])
def test_images_are_shifted_and_only_colour_ones_mirrored(shape):
    image = np.zeros(shape, "float32")
    image[5, 3] = 1
    changed = make_augmentation("images", shape)(np.stack([image] * 400)).numpy()
    places = {tuple(each[1:3]) for each in np.argwhere(changed)}
    across = {(12, 24): range(1, 6), (12, 12, 1): [2, 3, 4], (12, 12, 3): [2, 3, 4, 7, 8, 9]}
    assert places == set(product([4, 5, 6], across[shape]))


@pytest.mark.parametrize(
    ("name", "shape", "n_parameters"),
    [
        ("small_convnet", (32, 32, 3), 21_697),
        ("large_convnet", (32, 32, 3), 1_246_241),
        ("resnet11", (32, 32, 3), 296_865),
        ("higgs_dnn", (28,), 279_901),
        ("adult_nn", (108,), 3_521),
        ("mlp", (28, 28), 78_601),
    ],
)
def test_architectures_have_the_papers_sizes(name, shape, n_parameters):
    network = Blueprint(name, None, shape, 1, "float32", 0).build()
    assert network.count_params() == n_parameters
    assert network.output_shape == (None, 1)


def test_scaling_is_by_feature_for_tables_and_by_channel_for_images():
    rng = np.random.default_rng(0)
    X = np.column_stack([1e9 + rng.integers(2, size=60), np.arange(60) == 7, np.full(60, 3.0)])
    X = np.column_stack([X, 1e9 + rng.normal(size=60)])
    for rows in (X, sparse.csr_array(X)):
        mean, spread = location_and_spread(rows, np.ones(60), (4,))
        assert_allclose(mean, X.mean(axis=0))
        assert_allclose(spread, [1, 1, np.inf, X[:, 3].std()])
    images = rng.integers(256, size=(9, 4, 5, 3), dtype=np.uint8)
    mean, spread = location_and_spread(images, np.ones(9), (4, 5, 3))
    assert_allclose(mean, images.mean(axis=(0, 1, 2)))
    assert_allclose(spread, images.std(axis=(0, 1, 2)))
