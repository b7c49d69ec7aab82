"""The files of every format, as their release wrote them, load whole."""

import inspect
import json
import lzma
import pickle
import pickletools
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from packaging.version import parse as parse_version
from sklearn.base import clone

from sklearn_llp import BagLikelihoodClassifier, _storage, bag_targets, models
from sklearn_llp.metrics import bag_log_loss
from stored import cases, fits, objects

FOLDER = Path(__file__).parent
FILES = sorted(path for path in FOLDER.glob("v*/*") if path.suffix != ".json")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def each_file(keep):
    paths = [path for path in FILES if keep(path.stem)]
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}-{path.name}"
    )


def load(path):
    # These hold other packages' objects, in forms that their older versions cannot read.
    holds_sklearn = path.stem in ("make_scorer", "effect-classifier", "rates-classifier")
    if holds_sklearn and parse_version(sklearn.__version__) < parse_version("1.9"):
        pytest.skip("scikit-learn 1.9 stored an object of its own in this file")
    if path.name == "targets-concatenated.joblib" and parse_version(np.__version__).major < 2:
        pytest.skip("joblib stored this array of objects under NumPy 2")
    if path.suffix == ".skops":
        skops = pytest.importorskip("skops.io")
        return skops.load(path, trusted=skops.get_untrusted_types(file=path))
    return joblib.load(path) if path.suffix == ".joblib" else pickle.loads(pickled(path))


def pickled(path):
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def assert_holds(actual, expected, tolerance=1e-9):
    """Compare JSON data. A later release may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value, tolerance)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_holds(*pair, tolerance)
    else:
        assert actual == pytest.approx(expected, abs=tolerance, nan_ok=True)


@each_file(lambda case: case not in objects.OBJECTS and case not in fits.FITS)
def test_estimators_keep_their_outputs(path):
    if not all(map(find_spec, cases.NEEDS.get(cases.model_of(path.stem), []))):
        pytest.skip(f"{path.stem} needs an extra")
    estimator = load(path)
    expected = json.loads(path.with_suffix(".json").read_text())
    actual = cases.outputs(path.stem, estimator, expected.pop("rows"))
    assert actual["predict"] == expected.pop("predict")
    # Networks compute in float32, whose rounding depends on the processor.
    tolerance = 1e-4 if cases.model_of(path.stem) == "Network" else 1e-9
    for method, values in expected.items():
        assert_allclose(actual[method], values, rtol=0, atol=tolerance)
    # These fail on a field that was added with neither a default nor a migration.
    clone(estimator)
    for name in estimator._fitted.exposes:
        getattr(estimator, name)
    if cases.model_of(path.stem) == "OnlineLinear":
        steps, n_classes = estimator.n_steps_, len(estimator.classes_)
        estimator.partial_fit(objects.X[:20], estimator.classes_[np.arange(20) % n_classes])
        assert estimator.n_steps_ > steps


@each_file(lambda case: case in fits.FITS)
def test_special_fits_keep_their_outputs(path):
    if not all(map(find_spec, fits.FITS[path.stem].needs)):
        pytest.skip(f"{path.stem} needs an extra")
    expected = json.loads(path.with_suffix(".json").read_text())
    actual = fits.outputs(path.stem, load(path), expected.pop("rows"))
    scores = expected.get("decision_function", expected["predict"])
    assert np.ptp(scores) > 0.01, "a constant would hide any change"
    # Networks and the terms of images are computed in float32.
    is_float32 = path.stem.startswith(("network", "images"))
    # The posterior is the result of a search, which stops at a tolerance.
    method = "posterior_mean" if "posterior_mean" in expected else "posterior_proba"
    assert_allclose(actual[method], expected.pop(method), rtol=0, atol=1e-4 if is_float32 else 1e-6)
    assert_holds(actual, expected, 1e-4 if is_float32 else 1e-9)


@each_file(lambda case: case == "unsorted-OnlineLinear")
def test_a_stream_remembers_the_order_of_its_classes(path):
    unnamed, named = load(path), load(path)
    ids, shares = np.arange(8) // 4, [[0.5, 0.25, 0.25], [0, 0.5, 0.5]]
    stated = named._stated_classes
    assert stated.tolist() != named.classes_.tolist()
    unnamed.partial_fit(objects.X[:8], ids, shares)
    named.partial_fit(objects.X[:8], bag_targets(ids, shares, classes=stated))
    assert_allclose(unnamed.coef_, named.coef_)


@each_file(lambda case: case in objects.OBJECTS)
def test_other_objects_keep_their_contents(path):
    value, expected = load(path), json.loads(path.with_suffix(".json").read_text())
    assert_holds(objects.outputs(value), expected)
    assert_holds(objects.outputs(pickle.loads(pickle.dumps(value))), expected)
    assert repr(value)
    if path.stem.startswith("search"):
        assert np.isfinite(clone(value).fit(objects.X, objects.targets()).best_score_)


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
@each_file(lambda case: case.startswith("targets"))
def test_bag_targets_act_as_fresh_ones_do(path):
    loaded, fresh = load(path), objects.OBJECTS[path.stem]()
    # Entries of answers now equal each other by their votes. Those of release 0.1 stay apart.
    like = np.arange(len(fresh)) if path.stem == "targets-annotations" else fresh
    assert (loaded[:, None] == loaded).tolist() == (like[:, None] == like).tolist()
    X, results = objects.X[: len(fresh)], []
    for y in (loaded, fresh):
        proba = BagLikelihoodClassifier(models.Linear(l2=1.0)).fit(X, y).predict_proba(X)
        results.append([*proba.ravel(), bag_log_loss(y, proba)])
    assert_allclose(*results, rtol=1e-9)


def test_format_1_loads_before_the_package_is_imported():
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    command = [sys.executable, "-c", code, FOLDER / "v1" / "targets-plain.pkl"]
    subprocess.run(command, check=True, cwd=FOLDER.parents[1])


def test_every_case_of_the_present_format_is_committed():
    present = {path.stem for path in FILES if path.parent.name == f"v{_storage.FORMAT_VERSION}"}
    assert {*cases.CASES, *fits.FITS, *objects.OBJECTS} <= present, (
        "run: python -m tests.stored.write"
    )


def test_every_concrete_stored_class_is_in_some_file():
    # These are made anew for each call.
    names = {"WrappedClassifier", "WrappedRegressor"}
    for path in FILES:
        if path.suffix in (".pkl", ".xz"):
            names |= {
                each for _, each, _ in pickletools.genops(pickled(path)) if isinstance(each, str)
            }
    only_bases = {"Display", "PredictionsDisplay", "_BagSearch", "_BagSplitter"}
    concrete = {name for name, cls in _storage.CLASSES.items() if not inspect.isabstract(cls)}
    assert concrete - only_bases - names == set(), "add a case: see doc/storing.rst"


def test_every_named_network_is_in_some_file():
    pytest.importorskip("tensorflow")
    from sklearn_llp.models._network.architectures import BODIES

    assert {f"network-{name}" for name in BODIES} <= {path.stem for path in FILES}


def test_every_public_model_has_a_case():
    assert set(models.__all__) <= set(map(cases.model_of, cases.CASES))
