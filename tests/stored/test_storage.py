"""What is stored now loads again, holds no training rows, and names no private module."""

import copy
import io
import json
import pickle
import subprocess
import sys
import types
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_llp import BagLikelihoodClassifier, _storage, bag_targets, metrics
from sklearn_llp._storage import Stored
from sklearn_llp.models import Linear, Network
from stored import cases, objects, signatures

TESTS = Path(__file__).parents[1]
ROWS = np.random.default_rng(3).normal(size=(20, 3)).tolist()
LINEAR = "BagLikelihoodClassifier-Linear"

LOADER = """
import json, pickle, sys
from pathlib import Path
import joblib
from stored import cases

folder, results = Path(sys.argv[1]), {}
rows = json.loads((folder / "rows.json").read_text())
for path in [*folder.glob("*.pkl"), *folder.glob("*.joblib")]:
    estimator = pickle.loads(path.read_bytes()) if path.suffix == ".pkl" else joblib.load(path)
    results[path.name] = cases.outputs(path.stem, estimator, rows)
(folder / "results.json").write_text(json.dumps(results))
"""


def is_installed(case):
    return all(map(find_spec, objects.NEEDS.get(case, cases.NEEDS.get(cases.model_of(case), []))))


def fitted(case):
    if not is_installed(case):
        pytest.skip(f"{case} needs an extra")
    return objects.OBJECTS[case]() if case in objects.OBJECTS else cases.fit(case)


def network_from_a_lambda():
    import keras

    model = Network(
        lambda shape, width: keras.Sequential([keras.Input(shape), keras.layers.Dense(width)]),
        epochs=1,
    )
    X = cases.training_rows()
    return BagLikelihoodClassifier(model).fit(X, X[:, 0] > 0)


def test_all_predict_the_same_in_a_fresh_process(tmp_path):
    estimators = {case: fitted(case) for case in cases.CASES if is_installed(case)}
    if is_installed("lambda-Network"):
        estimators["lambda-Network"] = network_from_a_lambda()
    expected = {}
    for case, estimator in estimators.items():
        # Predicting first builds the engine's own objects, which must stay out of the file.
        outputs = cases.outputs(case, estimator, ROWS)
        expected |= {f"{case}.pkl": outputs, f"{case}.joblib": outputs}
        (tmp_path / f"{case}.pkl").write_bytes(pickle.dumps(estimator))
        joblib.dump(estimator, tmp_path / f"{case}.joblib", compress=3)
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    loader = f"import sys; sys.path += {[str(TESTS), str(TESTS.parent)]!r}\n{LOADER}"
    subprocess.run([sys.executable, "-c", loader, str(tmp_path)], check=True)
    assert json.loads((tmp_path / "results.json").read_text()) == expected


def cells_within(data, rows):
    """Count the rows' values whose bytes, in any usual form, occur in `data`."""
    forms = [rows.astype(dtype).ravel() for dtype in ("<f8", ">f8", "<f4")]
    found = 0
    for form in forms:
        raw, size = form.tobytes(), form.itemsize
        found += sum(raw[start : start + size] in data for start in range(0, len(raw), size))
    return found


class ShapeRecorder(pickle.Pickler):
    """Notes the length of every array and list that goes into a pickle."""

    def __init__(self):
        super().__init__(types.SimpleNamespace(write=len))
        self.lengths = set()

    def persistent_id(self, value):
        if isinstance(value, np.ndarray):
            self.lengths.update(value.shape)
        elif isinstance(value, list | tuple | dict):
            self.lengths.add(len(value))


@pytest.mark.parametrize("case", cases.CASES)
def test_no_training_rows_are_stored(case):
    estimator, rows = fitted(case), cases.training_rows()
    assert cells_within(pickle.dumps((estimator, rows[:5])), rows) >= 15
    # These models keep the two ends of each numeric column's range.
    ends = {"OnlineLinear": 6, "BoostedTrees": 4, "Smooth": 4}.get(cases.model_of(case), 0)
    assert cells_within(pickle.dumps(estimator), rows) <= ends
    recorder = ShapeRecorder()
    recorder.dump(estimator)
    assert 0 < max(recorder.lengths) < cases.N_ROWS / cases.BAG_SIZE / 2


@pytest.mark.parametrize("case", [case for case in cases.CASES if case.endswith("Linear")])
def test_linear_estimators_go_through_skops(case):
    skops = pytest.importorskip("skops.io")
    data = skops.dumps(fitted(case))
    unknown = skops.get_untrusted_types(data=data)
    assert all(name.startswith("sklearn_llp.") for name in unknown), unknown
    loaded = skops.loads(data, trusted=unknown)
    assert cases.outputs(case, loaded, ROWS) == cases.outputs(case, fitted(case), ROWS)
    assert repr(loaded) == repr(fitted(case))


class PathRecorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.paths = set()

    def find_class(self, module, name):
        self.paths.add((module, name))
        return super().find_class(module, name)


@pytest.mark.parametrize("case", [*cases.CASES, *objects.OBJECTS])
def test_a_pickle_names_no_private_module_but_that_of_restore(case):
    allowed = {("sklearn_llp._storage", "restore")}
    allowed |= {("sklearn_llp.metrics", name) for name in metrics.__all__}
    recorder = PathRecorder(pickle.dumps(fitted(case)))
    recorder.load()
    ours = {path for path in recorder.paths if path[0].startswith("sklearn_llp")}
    assert ours and ours <= allowed, "derive these classes from Stored"


def test_every_public_class_is_storable():
    # A loss or a sampler is made anew from its targets, which are storable.
    modules = [each for each in signatures.public_modules() if each.__name__ != "sklearn_llp.torch"]
    values = [getattr(module, name) for module in modules for name in module.__all__]
    classes = [value for value in values if isinstance(value, type)]
    assert [cls for cls in classes if not issubclass(cls, Stored | Exception)] == []


@pytest.mark.parametrize("case", ["targets-concatenated", "make_bags", "MetricsReport"])
def test_every_protocol_and_copying_keep_the_contents(case):
    value, protocols = fitted(case), range(pickle.HIGHEST_PROTOCOL + 1)
    loaded = [pickle.loads(pickle.dumps(value, protocol)) for protocol in protocols]
    for other in (*loaded, copy.deepcopy(value)):
        assert objects.outputs(other) == objects.outputs(value)


def test_rows_go_on_sharing_their_bags_entry():
    y = bag_targets(np.arange(10_000) % 3, [0.0, 1.0, 0.0])
    data = pickle.dumps(y)
    assert len(data) < 3 * len(y) and len(set(map(id, pickle.loads(data)))) == 3


def test_a_stream_goes_on_after_loading():
    estimator = copy.deepcopy(fitted("DAClassifier-OnlineLinear"))
    loaded = pickle.loads(pickle.dumps(estimator))
    for each in (estimator, loaded):
        each.partial_fit(np.array(ROWS), ["no", "yes"] * 10)
    assert_allclose(loaded.predict_proba(ROWS), estimator.predict_proba(ROWS), rtol=0, atol=0)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_the_version_is_in_the_state_and_not_on_the_estimator(is_fitted):
    estimator = fitted(LINEAR) if is_fitted else BagLikelihoodClassifier()
    names = set(vars(estimator))
    assert estimator.__getstate__()["_format_version"] == _storage.FORMAT_VERSION
    assert set(vars(estimator)) == names == set(vars(pickle.loads(pickle.dumps(estimator))))


@pytest.mark.parametrize("library", ["pickle", "joblib", "skops.io"])
@pytest.mark.parametrize("case", [LINEAR, "bare-Linear", "MetricsReport"])
def test_a_newer_format_is_refused(case, library, monkeypatch, tmp_path):
    module, path = pytest.importorskip(library), tmp_path / "model"
    newer = _storage.FORMAT_VERSION + 1
    with monkeypatch.context() as patch, path.open("wb") as file:
        patch.setattr(_storage, "FORMAT_VERSION", newer)
        module.dump(fitted(case), file)
    options = {"trusted": module.get_untrusted_types(file=path)} if "skops" in library else {}
    message = rf"newer sklearn_llp, in format version {newer}.*Upgrade"
    with path.open("rb") as file, pytest.raises(ValueError, match=message):
        module.load(file, **options)


def test_a_newer_format_is_refused_before_its_classes_are_looked_up(monkeypatch):
    estimator, future = copy.copy(fitted(LINEAR)), types.ModuleType("a_later_module")
    future.Novel = type("Novel", (), {"__module__": future.__name__})
    estimator.model = estimator._fitted = future.Novel()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, future.__name__, future)
        patch.setattr(_storage, "FORMAT_VERSION", _storage.FORMAT_VERSION + 1)
        data = pickle.dumps(estimator)
    with pytest.raises(ValueError, match="newer sklearn_llp"):
        pickle.loads(data)


def test_a_class_from_a_later_release_is_refused(monkeypatch):
    data = pickle.dumps(Linear())
    monkeypatch.delitem(_storage.CLASSES, "Linear")
    with pytest.raises(ValueError, match="This Linear was stored by a newer sklearn_llp"):
        pickle.loads(data)


def test_older_state_goes_through_each_migration_in_turn(monkeypatch):
    data, now = pickle.dumps(UsersModel()), _storage.FORMAT_VERSION
    migrations = {
        (now + 1, Linear): lambda state: state["steps"].append("second"),
        (now, Linear): lambda state: state.update(steps=["first"]),
        (now, Network): dict.clear,
        (now - 1, Linear): dict.clear,
    }
    monkeypatch.setattr(_storage, "FORMAT_VERSION", now + 2)
    monkeypatch.setattr(_storage, "MIGRATIONS", migrations)
    loaded = pickle.loads(data)
    assert (loaded.steps, loaded.strength) == (["first", "second"], 3.0)
    assert pickle.loads(pickle.dumps(loaded)).steps == loaded.steps


class UsersModel(Linear):
    def __init__(self, strength=3.0):
        super().__init__(l2=strength)
        self.strength = strength


def test_a_users_subclass_is_stored_by_its_path_and_gains_new_parameters():
    model = UsersModel(5.0)
    del model.max_iter
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded) is UsersModel and vars(loaded) == vars(UsersModel(5.0))
    assert "UsersModel" not in _storage.CLASSES


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(_storage, "CLASSES", {})


def test_a_class_may_move_be_renamed_and_gain_fields(registry):
    @dataclass(frozen=True)
    class Before(Stored):
        __module__ = "sklearn_llp.here"
        size: int

    data = pickle.dumps(Before(3))
    _storage.CLASSES.clear()

    @dataclass(frozen=True)
    class After(Stored, name="Before"):
        __module__ = "sklearn_llp.there"
        size: int
        scale: float = 2.0
        notes: list = field(default_factory=list)

    assert pickle.loads(data) == After(3)


def test_cached_properties_are_not_stored(registry):
    class Cached(Stored):
        __module__ = "sklearn_llp.here"
        engine = cached_property(lambda self: object())

    value = Cached()
    assert pickle.loads(pickle.dumps(value)).engine is not value.engine
    assert vars(pickle.loads(pickle.dumps(value))) == {}


def test_two_classes_cannot_share_a_name():
    with pytest.raises(TypeError, match="already stored as Linear"):
        type("Linear", (Stored,), {"__module__": "sklearn_llp.elsewhere"})
