"""Network, as a user meets it."""

import copy
import gc
import itertools
import pickle
import random
import weakref

import numpy as np
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
)
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.models import Network

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")

from sklearn_llp.models._network import fitting, step, tensorflow_backend  # noqa: E402

X, LABELS = linear_data(600, strength=3)
BAGS = make_bags(LABELS, range(2, 11), random_state=0)
HAS_GPU = bool(tf.config.list_physical_devices("GPU"))


def quick(architecture="mlp", **parameters):
    """Give an estimator that trains for a few steps."""
    settings = {"epochs": 2, "batch_size": 300, "learning_rate": 0.05, "validation_fraction": None}
    settings |= parameters
    return PropMatchClassifier(Network(architecture, **settings))


def linear(input_shape, n_outputs):
    return keras.Sequential([keras.Input(input_shape), keras.layers.Dense(n_outputs)])


def with_dropout(input_shape, n_outputs):
    layers = keras.layers
    return keras.Sequential([layers.Dense(8), layers.Dropout(0.3), layers.Dense(n_outputs)])


def test_defaults_learn_what_no_linear_model_can():
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    labels = np.hypot(*rows.T) > 1.2
    rows = rows * [1e4, 1e-3] + [1e5, 0]
    classifier = BagLikelihoodClassifier(Network()).fit(
        rows, *make_bags(labels, 16, random_state=0)
    )
    assert classifier.score(rows, labels) > 0.95
    assert classifier.predict_proba(rows)[:, 1].mean() == pytest.approx(labels.mean(), abs=0.005)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (BagLikelihoodClassifier(), 3),
        (PropMatchClassifier(loss="squared"), 3),
        (DAClassifier(), 2),
        (EasyLLPClassifier(), 3),
        (EasyLLPClassifier(loss="double_hinge"), 2),
        (EasyLLPClassifier(sampling="pick_one"), 2),
        (NoisyLabelClassifier(noise_rates={0: 0.05, 1: 0.3}), 2),
        (NoisyLabelClassifier(noise_rates={0: 0.05, 1: 0.3}, method="weighted", loss="hinge"), 2),
        (NoisyLabelClassifier(noise_rates=0.2, method="unbiased"), 3),
    ],
    ids=str,
)
def test_every_estimator_learns_from_unequal_bags(estimator, n_classes):
    rows, labels = linear_data(4000, n_classes=n_classes, strength=4)
    recorded = flip_labels(labels, getattr(estimator, "noise_rates", 0), random_state=0)
    model = Network(hidden=8, epochs=10, learning_rate=0.03, batch_size=256, validation_fraction=0)
    estimator = clone(estimator).set_params(model=model)
    estimator.fit(rows, *make_bags(recorded, range(2, 7), random_state=0))
    assert estimator.score(rows, labels) > (0.84 if n_classes == 2 else 0.78)
    assert estimator.network_.output_shape == (None, 1 if n_classes == 2 else n_classes)


def test_centring_rescues_large_bags():
    rows, labels = linear_data(40_000, strength=4)
    bags = make_bags(labels, 500, random_state=0)

    def lopsided(input_shape, n_outputs):
        # Features with a large mean, as a ReLU layer's are.
        network = linear(input_shape, n_outputs)
        network.set_weights([np.zeros((4, 1)), np.zeros(1)])
        return keras.Sequential([keras.layers.Rescaling(1.0, 5.0), network])

    centred, plain = (
        quick(lopsided, epochs=5, batch_size=4000, centring=centring)
        .fit(rows, *bags)
        .score(rows, labels)
        for centring in (True, False)
    )
    assert centred > 0.84
    assert plain < centred - 0.05


def test_centring_harms_neither_a_rare_class_nor_natural_bags():
    rng = np.random.default_rng(0)
    ids = np.arange(6000) // 6
    rows = rng.normal(size=(6000, 2)) + rng.normal(size=(1000, 2))[ids]
    logits = rows @ [1.5, -1.0] - 6
    labels = (rng.logistic(size=6000) < logits).astype(int)
    model = Network(linear, epochs=4, batch_size=24, learning_rate=0.05, validation_fraction=0)
    proba = BagLikelihoodClassifier(model).fit(rows, ids, shares(ids, labels)).predict_proba(rows)
    assert log_loss(labels, proba) < 1.05 * log_loss(labels, 1 / (1 + np.exp(-logits)))


@pytest.mark.parametrize(
    ("estimator", "n_classes", "bag_sizes"),
    [
        (BagLikelihoodClassifier(), 3, range(2, 11)),
        (EasyLLPClassifier(sampling="pick_one"), 2, range(2, 11)),
        (NoisyLabelClassifier(noise_rates=0.1), 3, 1),
    ],
    ids=str,
)
def test_eager_compiled_and_chunked_steps_agree(estimator, n_classes, bag_sizes, monkeypatch):
    rows, labels = linear_data(300, n_classes=n_classes)
    bags, results = make_bags(labels, bag_sizes, random_state=0), []
    for mode, chunk_size in (("eager", "auto"), ("xla" if n_classes == 2 else "fused", 32)):
        monkeypatch.setattr(fitting.Fitting, "_mode", lambda *_, mode=mode: mode)
        model = quick(hidden=4, batch_size=150, dtype="float64", chunk_size=chunk_size).model
        fitted = clone(estimator).set_params(model=model).fit(rows, *bags)
        results.append(fitted.decision_function(rows))
    assert_allclose(*results, atol=1e-5)


def test_unequal_batches_are_traced_once_without_callbacks(monkeypatch):
    graphs, trace = [], tensorflow_backend.trace

    def recording(*arguments):
        graphs.append(trace(*arguments))
        return graphs[-1]

    monkeypatch.setattr(tensorflow_backend, "trace", recording)
    quick(epochs=4, batch_size=50).fit(X, *BAGS)
    assert len(graphs) == 1
    assert "PyFunc" not in str(graphs[0].graph.as_graph_def())


def test_bytes_sparse_rows_and_images_give_one_model():
    images = np.random.default_rng(0).integers(256, size=(40, 10, 10, 2), dtype=np.uint8)
    flat, labels = images.reshape(40, -1), np.arange(40) % 2
    reference = quick("small_convnet").fit(images, labels)
    expected = reference.decision_function(images)
    assert reference.n_features_in_ == 200
    assert_allclose(reference.network_(images)[:, 0], expected, atol=1e-4)
    assert_allclose(reference.decision_function(flat), expected, atol=1e-4)
    for rows in (flat.astype(float), sparse.csr_array(flat)):
        other = quick("small_convnet", input_shape=(10, 10, 2)).fit(rows, labels)
        assert_allclose(other.decision_function(images), expected, atol=1e-3)
    with pytest.raises(ValueError, match="input_shape"):
        reference.predict(images.transpose(0, 3, 1, 2))


def test_batch_normalisation_trains_in_chunks():
    rng = np.random.default_rng(0)
    labels = np.arange(48) % 2
    images = rng.normal(size=(48, 4, 4)) + labels[:, None, None]
    estimator = quick("resnet11", epochs=3, learning_rate=1e-3, chunk_size=24).fit(images, labels)
    assert estimator.history_["objective"][-1] < estimator.history_["objective"][0] / 2


def test_row_loss_follows_the_true_loss_where_the_objective_does_not():
    rows, labels = linear_data(30_000, strength=2)
    truth = []

    class Watched(Network):
        def _on_epoch(self, rows, logits):
            truth.append(np.logaddexp(0, (1 - 2 * labels[rows]) * logits[:, 0]).mean())

    model = Watched(hidden=8, epochs=3, batch_size=1000)
    history = PropMatchClassifier(model).fit(rows, *make_bags(labels, 8, random_state=0)).history_
    assert list(history) == ["objective", "row_loss", "validation_loss"]
    assert_allclose(history["row_loss"], truth, atol=0.04)
    assert history["objective"][-1] > truth[-1] + 0.15


def test_early_stopping_keeps_an_epoch_before_the_overfitting():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1600, 30))
    labels = (rng.logistic(size=1600) < 2 * rows[:, 0]).astype(int)
    model = Network(epochs=45, learning_rate=0.01, weight_decay=0, validation_fraction=0.4)
    estimator = BagLikelihoodClassifier(model).fit(rows[:800], labels[:800])
    losses = estimator.history_["validation_loss"]
    assert estimator.best_epoch_ < estimator.n_iter_ == len(losses) < 45
    assert losses[estimator.best_epoch_ - 1] < losses[-1]
    assert roc_auc_score(labels[800:], estimator.decision_function(rows[800:])) > 0.77


def test_an_interruption_keeps_the_last_good_epoch(monkeypatch):
    settings = {"schedule": "constant", "weight_decay": 0}
    expected = quick(epochs=2, **settings).fit(X, *BAGS).decision_function(X)
    take_step, numbers = step.Stepper._step, itertools.count()

    def interrupted(*arguments):
        if next(numbers) == 5:
            raise KeyboardInterrupt
        return take_step(*arguments)

    monkeypatch.setattr(step.Stepper, "_step", interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        estimator = quick(epochs=5, **settings).fit(X, *BAGS)
    assert estimator.n_iter_ == 2
    assert_array_equal(estimator.decision_function(X), expected)


def test_divergence_names_its_cause():
    with pytest.raises(ValueError, match=r"NaN.*Lower learning_rate"):
        quick(learning_rate=1e30, weight_decay=0).fit(X, *BAGS)
    with pytest.raises(ValueError, match=r"NaN.*too large for float32"):
        quick(standardize=False).fit(X * 1e60, *BAGS)


def test_a_feature_lost_to_rounding_is_refused():
    with pytest.raises(ValueError, match="rounds"):
        quick().fit(X + 1e8, *BAGS)


def test_only_verbose_shows_progress(capsys):
    quick().fit(X, *BAGS)
    assert capsys.readouterr() == ("", "")
    quick().set_params(verbose=1).fit(X, *BAGS)
    assert "row_loss" in capsys.readouterr().err


def test_a_builder_is_repeatable_and_leaves_global_state_alone():
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            random.getstate(),
            numpy_state,
            keras.config.floatx(),
            keras.config.dtype_policy().name,
        )

    before = state()
    first, again, other = (
        quick(with_dropout, dtype="float64").set_params(random_state=seed).fit(X, *BAGS)
        for seed in (1, 1, 2)
    )
    assert_array_equal(first.decision_function(X), again.decision_function(X))
    assert np.abs(first.decision_function(X) - other.decision_function(X)).max() > 0.01
    assert {weight.dtype for weight in first.network_.weights} == {"float64"}
    assert state() == before


def test_pretrained_layers_stay_frozen_and_a_subclassed_model_gets_its_bias():
    kernel = np.arange(8.0).reshape(4, 2) / 8

    class Pretrained(keras.Model):
        def __init__(self, input_shape, n_outputs):
            super().__init__()
            self.base = linear(input_shape, 2)
            self.base.set_weights([kernel, np.zeros(2)])
            self.base.trainable = False
            self.head = keras.layers.Dense(n_outputs, kernel_constraint="non_neg")

        def call(self, x):
            return self.head(self.base(x))

    estimator = BagLikelihoodClassifier(quick(Pretrained).model).fit(X, *BAGS)
    inner = estimator.network_.layers[1]
    assert_array_equal(inner.base.get_weights()[0], kernel)
    assert inner.head.get_weights()[0].min() >= 0
    assert estimator.predict_proba(X)[:, 1].mean() == pytest.approx(LABELS.mean(), abs=0.02)


def test_a_builder_that_reuses_layers_is_refused_before_they_change():
    shared = linear((4,), 1)
    with pytest.raises(ValueError, match="new layers"):
        quick(lambda *_: shared).fit(X, *BAGS)


def test_copies_and_pickles_predict_alike():
    estimator = quick(lambda shape, n_outputs: linear(shape, n_outputs)).fit(X, *BAGS)
    expected = estimator.decision_function(X)
    for other in (copy.deepcopy(estimator), pickle.loads(pickle.dumps(estimator))):
        assert_array_equal(other.decision_function(X), expected)
    for copier in (copy.copy, copy.deepcopy, clone):
        assert copier(estimator.model).architecture is estimator.model.architecture


def test_a_fit_leaves_neither_its_rows_nor_its_graph_behind():
    def n_graphs():
        gc.collect()
        return sum(type(each).__name__.endswith("FuncGraph") for each in gc.get_objects())

    quick(epochs=15).fit(X, *BAGS)
    before, rows = n_graphs(), X.copy()
    estimator, alive = quick(epochs=15).fit(rows, *BAGS), weakref.ref(rows)
    del rows
    assert n_graphs() <= before
    assert alive() is None
    assert estimator.n_iter_ == 15


def squashed_by_an_operation(input_shape, n_outputs):
    inputs = keras.Input(input_shape)
    return keras.Model(inputs, keras.ops.sigmoid(keras.layers.Dense(n_outputs)(inputs)))


def ending_in(activation):
    return lambda shape, n: keras.Sequential([keras.layers.Dense(n, activation=activation)])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"architecture": "vgg"}, "small_convnet"),
        ({"architecture": "small_convnet"}, "input_shape="),
        ({"architecture": "adult_nn", "hidden": 5}, "only to architecture='mlp'"),
        ({"architecture": lambda shape, n: None}, "must return a keras.Model"),
        ({"architecture": lambda shape, n: linear(shape, 2)}, "n_outputs=1"),
        ({"architecture": ending_in("sigmoid")}, "logits"),
        ({"architecture": squashed_by_an_operation}, "logits"),
        ({"architecture": keras.Sequential()}, "not a model itself"),
        ({"hidden": (10, 0)}, "hidden"),
        ({"input_shape": (3, 3)}, "9 features"),
        ({"standardize": "yes"}, "standardize"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"schedule": "linear"}, "schedule"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"epochs": 1.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"chunk_size": None}, "chunk_size"),
        ({"centring": "no"}, "centring"),
        ({"validation_fraction": 1}, "validation_fraction"),
        ({"validation_fraction": 0.001}, "holds out 0 of"),
        ({"dtype": "float16"}, "dtype"),
        ({"device": "tpu"}, "device"),
        ({"start": "linear"}, "start"),
        ({"jit_compile": "yes"}, "jit_compile"),
        ({"augment": "images"}, "input_shape="),
        ({"augment": keras.layers.Dropout(0.1)}, "function that makes a layer"),
        ({"augment": lambda: keras.layers.Dense(2)}, "keep a row's shape"),
        ({"strategy": tf.distribute.get_strategy()}, "without the brackets"),
        ({"strategy": dict}, "must return a tf.distribute.Strategy"),
        ({"strategy": tf.distribute.get_strategy, "device": "cpu"}, "own devices"),
    ],
)
def test_bad_parameters_are_explained(parameters, message):
    with pytest.raises(ValueError, match=message):
        quick(**parameters).fit(X, *BAGS)


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_a_missing_gpu_is_an_error_in_fit_but_not_in_predict():
    with pytest.raises(RuntimeError, match="sees 0 GPU"):
        quick(device="gpu").fit(X, *BAGS)
    estimator = quick().fit(X, *BAGS)
    moved = copy.deepcopy(estimator)
    moved._fitted.device = "gpu"
    assert_array_equal(moved.decision_function(X), estimator.decision_function(X))


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
@pytest.mark.parametrize("mode", ["eager", "graph", "fused", "xla"])
def test_a_gpu_is_used_and_agrees_with_the_cpu(mode, monkeypatch):
    monkeypatch.setattr(fitting.Fitting, "_mode", lambda *_: mode)
    on_gpu, on_cpu = (
        BagLikelihoodClassifier(quick(device=device, dtype="float64").model).fit(X, *BAGS)
        for device in ("auto", "cpu")
    )
    assert "GPU" in on_gpu.network_.weights[0].value.device
    assert "CPU" in on_cpu.network_.weights[0].value.device
    assert_allclose(on_gpu.decision_function(X), on_cpu.decision_function(X), atol=1e-5)
