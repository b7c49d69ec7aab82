"""What needs a fresh interpreter: logs, logical devices, pickles and parallel workers."""

import contextlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

needs_tensorflow = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow") is None, reason="needs TensorFlow"
)

PRELUDE = """
import pickle, sys
import numpy as np
from sklearn_llp import BagLikelihoodClassifier, EasyLLPClassifier, bag_targets
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Network

X = np.random.default_rng(0).normal(size=(300, 3))
y = bag_targets(*make_bags(X[:, 0] > 0, range(2, 9), random_state=0))
"""


def run(script, folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | variables
    command = [sys.executable, "-c", PRELUDE + script]
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return result


def run_here(script, folder):
    """Run in the tests' own process, which saves importing TensorFlow again."""
    with contextlib.chdir(folder):
        exec(PRELUDE + script, {"__name__": "__main__"})


@needs_tensorflow
def test_two_devices_match_one_and_a_custom_layer_reaches_another_process(tmp_path):
    train = """
import tensorflow as tf, keras
from keras.layers import BatchNormalization, Dense, Dropout

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
two = lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
replicas = set()

class Square(keras.layers.Layer):
    def call(self, x):
        replicas.add(getattr(tf.distribute.get_replica_context(), "num_replicas_in_sync", 1))
        return x + x * x

def build(shape, n_outputs):
    return keras.Sequential([Dense(4, kernel_regularizer="l2"), Square(), Dense(n_outputs)])

settings = dict(epochs=2, batch_size=100, learning_rate=0.05, dtype="float64")
settings["validation_fraction"] = 0
for kind, chunk_size in ((BagLikelihoodClassifier, "auto"), (EasyLLPClassifier, 20)):
    alone = kind(Network(build, **settings)).fit(X, y)
    shared = kind(Network(build, strategy=two, chunk_size=chunk_size, **settings)).fit(X, y)
    np.testing.assert_allclose(shared.decision_function(X), alone.decision_function(X), atol=1e-7)
    np.testing.assert_allclose(shared.history_["objective"], alone.history_["objective"])
assert replicas == {1, 2}

def stateful(shape, n_outputs):
    return keras.Sequential([BatchNormalization(), Dropout(0.2), Dense(n_outputs)])

model = Network(stateful, strategy=two, chunk_size=20, **settings)
normalised = EasyLLPClassifier(model).fit(X + 5, y)
assert normalised.network_.layers[0].moving_mean.numpy().min() > 0.2

with open("model.pickle", "wb") as file:
    pickle.dump((shared, shared.decision_function(X)), file)
"""
    load = """
with open("model.pickle", "rb") as file:
    estimator, expected = pickle.load(file)
np.testing.assert_allclose(estimator.decision_function(X), expected)
"""
    run(train, tmp_path)
    run_here(load, tmp_path)


@needs_tensorflow
def test_repeated_parallel_searches_agree_and_leave_the_hosts_output_alone(tmp_path):
    script = """
import os

def write_during_import(event, arguments):
    if event == "import" and arguments[0] == "tensorflow":
        os.write(2, b"from the host")

sys.addaudithook(write_during_import)
from sklearn.model_selection import GridSearchCV
from sklearn_llp.model_selection import BagKFold

estimator = EasyLLPClassifier(Network(hidden=4, epochs=10, batch_size=50, validation_fraction=0))
grid = {"model__learning_rate": [1e-4, 0.05]}
search = GridSearchCV(estimator, grid, cv=BagKFold(2), n_jobs=2, refit=False, error_score="raise")
first, second = (search.fit(X, y).cv_results_["mean_test_score"] for _ in range(2))
assert np.array_equal(first, second) and search.best_index_ == 1
estimator.set_params(model__epochs=1).fit(X, y)
"""
    result = run(script, tmp_path)
    assert result.stdout == "" and "from the host" in result.stderr
    assert "Warning" not in result.stderr and "retracing" not in result.stderr


@needs_tensorflow
@pytest.mark.skipif(importlib.util.find_spec("jax") is None, reason="needs JAX")
def test_jax_trains_as_tensorflow_does_and_each_loads_the_others_network(tmp_path):
    script = """
import keras, pathlib
from keras import layers

def build(shape, n_outputs):
    # The backends draw different random numbers.
    start = keras.initializers.Constant(np.arange(12).reshape(3, 4) / 12 - 0.4)
    hidden = layers.Dense(4, "tanh", kernel_initializer=start, kernel_regularizer="l2")
    output = layers.Dense(n_outputs, kernel_initializer="ones")
    return keras.Sequential([layers.BatchNormalization(), hidden, output])

model = Network(build, epochs=2, batch_size=100, chunk_size=60, learning_rate=0.05)
model.set_params(validation_fraction=0, augment=lambda: layers.Rescaling(1.1))
fitted = BagLikelihoodClassifier(model).fit(X, *make_bags(X[:, 0] > 0, 5, random_state=0))
for path in pathlib.Path().glob("*.pickle"):
    other, expected = pickle.loads(path.read_bytes())
    np.testing.assert_allclose(other.decision_function(X), expected, atol=1e-4)
    np.testing.assert_allclose(fitted.decision_function(X), expected, atol=1e-2)
stored = pickle.dumps((fitted, fitted.decision_function(X)))
pathlib.Path(keras.backend.backend() + ".pickle").write_bytes(stored)
"""
    on_jax = f"""
import jax
from sklearn_llp.models._network.jax_namespace import Jax
sys.path.append({str(Path(__file__).parents[1])!r})
from bag_helpers import random_bags
from objectives import OBJECTIVES

with jax.enable_x64(True):
    for name, width in ("likelihood", 3), ("effect-forward", 2), ("da-log-0.7", 2):
        logits, bags = random_bags(np.random.default_rng(0), width)
        objective = OBJECTIVES[name](width).prepare(bags, minibatch=True)
        traced = jax.jit(lambda z, table: objective(z, bags.with_arrays(table, Jax))[1])
        expected = objective(logits, bags)[1]
        np.testing.assert_allclose(traced(logits, bags.arrays()), expected, atol=1e-6)

def pad_and_crop():
    return keras.Sequential([layers.ZeroPadding2D(1), layers.RandomCrop(2, 2)])

model = Network(hidden=2, augment=pad_and_crop, epochs=1, validation_fraction=0, centring=False)
EasyLLPClassifier(model).fit(X[:16].reshape(4, 2, 2, 3), [0, 1, 0, 1])

keras.config.set_dtype_policy("mixed_float16")
model = Network(hidden=8, epochs=10, batch_size=50, learning_rate=0.05, validation_fraction=0)
assert EasyLLPClassifier(model).fit(X, y).score(X, X[:, 0] > 0) > 0.8
"""
    # JAX reads the variable when it first opens a device, so the test notes it at that moment.
    spy = """
import jax.extend, os
from jaxlib import xla_client

seen = []
def make_client():
    seen.append(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))
    return xla_client.make_cpu_client()
jax.extend.backend.register_backend_factory("cpu", make_client)
"""
    result = run(
        spy + script + on_jax + "assert seen == ['false']",
        tmp_path,
        KERAS_BACKEND="jax",
        JAX_CAPTURED_CONSTANTS_WARN_BYTES=str(300 * 3 * 4),  # the size of X
    )
    assert "constants were captured" not in result.stderr
    run_here(script, tmp_path)
    assert len(list(tmp_path.glob("*.pickle"))) == 2
