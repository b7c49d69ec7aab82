"""Estimators survive being stored, now and from every earlier format."""

import copy
import json
import pickle
import subprocess
import sys
import types
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_llp import BagLikelihoodClassifier, _storage
from sklearn_llp.models import Network
from stored import cases

TESTS = Path(__file__).parents[1]
STORED = sorted((TESTS / "stored").glob("v*/*.pkl"))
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
    return all(map(find_spec, cases.NEEDS.get(cases.model_of(case), [])))


def skip_unless_installed(case):
    if not is_installed(case):
        pytest.skip(f"{cases.model_of(case)} needs an extra")


@cache
def fitted(case):
    skip_unless_installed(case)
    return cases.fit(case)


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
    ends = {"OnlineLinear": 6, "BoostedTrees": 4}.get(cases.model_of(case), 0)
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


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_committed_models_keep_their_outputs(path):
    skip_unless_installed(path.stem)
    estimator = pickle.loads(path.read_bytes())
    expected = json.loads(path.with_suffix(".json").read_text())
    actual = cases.outputs(path.stem, estimator, expected["rows"])
    assert actual["predict"] == expected["predict"]
    # Networks compute in float32, whose rounding depends on the processor.
    tolerance = 1e-4 if cases.model_of(path.stem) == "Network" else 1e-9
    for method in ("predict_proba", "decision_function"):
        assert_allclose(actual[method], expected[method], rtol=0, atol=tolerance)
    # These fail on a parameter or a field that was added without a migration.
    clone(estimator)
    for name in estimator._fitted.exposes:
        getattr(estimator, name)
    if cases.model_of(path.stem) == "OnlineLinear":
        steps, n_classes = estimator.n_steps_, len(estimator.classes_)
        estimator.partial_fit(np.array(ROWS), estimator.classes_[np.arange(20) % n_classes])
        assert estimator.n_steps_ > steps


def test_every_case_of_the_present_format_is_committed():
    present = [path.stem for path in STORED if path.parent.name == f"v{_storage.FORMAT_VERSION}"]
    assert set(cases.CASES) <= set(present), "run: python -m tests.stored.write"
    assert set(_storage.MIGRATIONS) == set(range(1, _storage.FORMAT_VERSION))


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
def test_a_newer_format_is_refused(library, monkeypatch, tmp_path):
    module, path = pytest.importorskip(library), tmp_path / "model"
    newer = _storage.FORMAT_VERSION + 1
    with monkeypatch.context() as patch, path.open("wb") as file:
        patch.setattr(_storage, "FORMAT_VERSION", newer)
        module.dump(fitted(LINEAR), file)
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


def test_older_state_goes_through_each_migration_in_turn(monkeypatch):
    data, now = pickle.dumps(fitted(LINEAR)), _storage.FORMAT_VERSION
    migrations = {
        now: lambda cls, state: {**state, "steps": [cls.__name__]},
        now + 1: lambda cls, state: {**state, "steps": [*state["steps"], "second"]},
    }
    monkeypatch.setattr(_storage, "FORMAT_VERSION", now + 2)
    monkeypatch.setattr(_storage, "MIGRATIONS", migrations)
    loaded = pickle.loads(data)
    assert loaded.steps == ["BagLikelihoodClassifier", "second"]
    assert pickle.loads(pickle.dumps(loaded)).steps == loaded.steps
