"""Network beside Keras's settings and habits, and what a GPU would need of its steps."""

import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose

from sklearn_llp import BagLikelihoodClassifier, EasyLLPClassifier
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Network

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
layers = keras.layers

from sklearn_llp.models._network import fitting, tensorflow_backend  # noqa: E402

X, LABELS = linear_data(96, strength=4)
BAGS = make_bags(LABELS, 4, random_state=0)
IMAGES = np.random.default_rng(0).integers(256, size=(96, 12, 12, 3), dtype=np.uint8)


def fit(rows, architecture="mlp", **options):
    model = Network(architecture, **{"epochs": 1, "validation_fraction": 0} | options)
    return EasyLLPClassifier(model).fit(rows, *BAGS)


@pytest.fixture
def graphs(monkeypatch):
    """Record what is traced."""
    record, trace = [], tensorflow_backend.trace

    def recording(function, specs, xla):
        traced = trace(function, specs, xla)
        record.append((traced.graph, xla))
        return traced

    monkeypatch.setattr(tensorflow_backend, "trace", recording)
    return record


@pytest.fixture
def config():
    yield keras.config
    keras.config.set_image_data_format("channels_last")
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize(
    "architecture",
    [
        "mlp",
        lambda _, n: keras.Sequential([layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(n)]),
    ],
)
def test_the_global_data_format_changes_no_stored_model(architecture, config):
    fitted = fit(IMAGES, architecture, standardize=True)
    expected, stored = fitted.decision_function(IMAGES), pickle.dumps(fitted)
    config.set_image_data_format("channels_first")
    for each in fitted, pickle.loads(stored):
        assert_allclose(each.decision_function(IMAGES), expected, atol=1e-5)
    assert np.isfinite(fit(X).decision_function(X)).all()
    with pytest.raises(ValueError, match="channels last"):
        fit(
            IMAGES,
            lambda _, n: keras.Sequential([layers.Flatten(), layers.Dense(n)]),
            augment="images",
        )


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_is_used_and_agrees(policy, config):
    options = {"epochs": 20, "learning_rate": 0.02, "jit_compile": False}
    expected = fit(X, **options).predict_proba(X)
    config.set_dtype_policy(policy)
    stored = pickle.dumps(fit(X, **options))
    config.set_dtype_policy("float32")
    fitted = pickle.loads(stored)
    assert fitted.network_.layers[-2].dtype_policy.name == policy
    assert_allclose(fitted.predict_proba(X), expected, atol=0.05)


@pytest.mark.parametrize("is_declared", [True, False])
def test_large_ids_are_not_rounded(is_declared):
    known = [2**60 + 1, 2**60 + 2, 2**60 + 3]

    def build(shape, n_outputs):
        body = [layers.IntegerLookup(vocabulary=known), layers.Embedding(4, 2), layers.Flatten()]
        first = [keras.Input(shape, dtype="int64")] * is_declared
        return keras.Sequential([*first, *body, layers.Dense(n_outputs)])

    fitted = fit(np.resize(known, (96, 1)), build)
    assert len(np.unique(fitted.decision_function(np.array([*known, 7])[:, None]))) == 4


def test_large_whole_numbers_and_a_scalar_weight_suit_a_subclassed_model():
    class Tempered(keras.Model):
        def __init__(self, _, n_outputs):
            super().__init__()
            self.head, self.heat = layers.Dense(n_outputs), self.add_weight((), "ones")

        def call(self, x):
            return self.heat * self.head(x)

    rows = np.column_stack([LABELS, 2**25 + np.arange(96)])
    fitted = fit(rows, Tempered, chunk_size=50, jit_compile=False, centring=False)
    assert np.ptp(fitted.decision_function([[0.1, 0], [0.9, 0]])) > 0


def test_an_adapted_layer_keeps_what_it_had_in_fit():
    samples = iter([X + 5, X + 5, X - 5])

    def build(shape, n_outputs):
        scaler = layers.Normalization()
        scaler.adapt(next(samples))
        return keras.Sequential([keras.Input(shape), scaler, layers.Dense(n_outputs)])

    scaler = fit(X + 5, build).network_.layers[0]
    assert_allclose(np.mean(scaler(X + 5), axis=0), 0, atol=1e-4)


def test_an_output_layer_with_lora_gets_its_bias():
    fitted = fit(X, lambda _, n: keras.Sequential([layers.Dense(8), layers.Dense(n, lora_rank=1)]))
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(LABELS.mean(), abs=0.01)


class Subclassed(keras.Model):
    def __init__(self, _, n_outputs):
        super().__init__()
        self.head = layers.Dense(n_outputs)

    def call(self, x):
        return 1 / (1 + keras.ops.exp(-self.head(x)))


@pytest.mark.parametrize(
    "build",
    [Subclassed, lambda _, n: keras.Sequential([layers.Dense(n, "sigmoid"), layers.Flatten()])],
)
def test_probabilities_are_refused_however_they_are_wrapped(build):
    with pytest.raises(ValueError, match="must give logits"):
        fit(X, build)


def test_xla_is_left_out_where_keras_would_and_when_told(graphs, monkeypatch):
    class Uncompilable(layers.Identity):
        def __init__(self):
            super().__init__()
            self.supports_jit = False

    with monkeypatch.context() as patch:
        gpu = SimpleNamespace(device_type="GPU")
        patch.setattr("tensorflow.config.list_physical_devices", lambda *_: [gpu])
        assert fitting.can_use_xla(layers.Identity()) and not fitting.can_use_xla(Uncompilable())
    monkeypatch.setattr(fitting, "_XLA_STEPS", 0)
    fit(X, epochs=30, jit_compile=False)
    assert [xla for _, xla in graphs] == [False]


def test_an_epoch_copies_as_little_to_and_from_the_device_as_a_step(monkeypatch):
    calls = []
    for name in "upload", "download":
        method = getattr(tensorflow_backend.TensorFlowBackend, name)
        counting = lambda *arguments, method=method: calls.append(1) or method(*arguments)  # noqa: E731
        monkeypatch.setattr(tensorflow_backend.TensorFlowBackend, name, counting)
    fit(X, batch_size=96)
    for_one_step = len(calls)
    fit(X, batch_size=16)
    assert len(calls) == 2 * for_one_step


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="needs the GPU kernels' registry")
def test_every_traced_operation_has_a_gpu_kernel(graphs, config, request):
    from tensorflow.python.framework import kernels

    from benchmarks.gpu import cases

    kernels_of = cache(kernels.get_registered_kernels_for_op)

    def has_kernel(node):
        return any(
            kernel.device_type in ("GPU", "DEFAULT")
            and all(
                node.attr[each.name].type in each.allowed_values.list.type
                for each in kernel.constraint
                if node.attr[each.name].WhichOneof("value") == "type"
            )
            for kernel in kernels_of(node.op).kernel
        )

    # Optimising graphs that run only once would take most of the time.
    optimise = tf.config.optimizer.set_experimental_options
    request.addfinalizer(lambda: optimise({"disable_meta_optimizer": False}))
    optimise({"disable_meta_optimizer": True})
    options = {"epochs": 1, "validation_fraction": 0, "jit_compile": False}
    for estimator, y in cases(X).values():
        estimator.set_params(model=Network(hidden=2, **options)).fit(X, y)
    config.set_dtype_policy("mixed_float16")
    model = Network("small_convnet", augment="images", chunk_size=50, **options)
    BagLikelihoodClassifier(model).fit(IMAGES, *BAGS)
    fit(IMAGES[:, :4, :4], "resnet11", **options)
    definitions = [graph.as_graph_def() for graph, _ in graphs]
    nodes = [node for each in definitions for node in each.node]
    nodes += [n for each in definitions for f in each.library.function for n in f.node_def]
    assert len(graphs) > 15
    assert {node.op for node in nodes if not has_kernel(node)} == set()
