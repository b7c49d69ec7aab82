"""A later release may retune any constant, so a stored model must predict through none."""

import json
import pickle
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.naive_bayes import GaussianNB

from sklearn_llp import NoisyLabelClassifier
from sklearn_llp.models import _classifier
from sklearn_llp.models._smooth import design, graph, images
from stored import cases, fits
from stored.test_committed_files import each_file, load

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

ROWS = np.random.default_rng(3).normal(size=(10, 3))


def scaled(value, factor):
    """Change each number in a constant. Whole numbers stay whole and positive."""
    if isinstance(value, dict):
        return {key: scaled(item, factor) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(scaled(item, factor) for item in value)
    if type(value) is int:
        return max(1, int(value * factor))
    is_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value * factor if is_array or isinstance(value, float) else value


def retune(monkeypatch, factor):
    for path, module in list(sys.modules.items()):
        if path.startswith("sklearn_llp.") and not path.startswith("sklearn_llp._storage"):
            for name, value in list(vars(module).items()):
                if name.isupper():
                    monkeypatch.setattr(module, name, scaled(value, factor))


@each_file(lambda case: case in fits.FITS or case.startswith("BagLikelihoodClassifier"))
def test_committed_models_ignore_every_constant(path, monkeypatch):
    expected, fit = json.loads(path.with_suffix(".json").read_text()), fits.FITS.get(path.stem)
    needs = fit.needs if fit else cases.NEEDS.get(cases.model_of(path.stem), [])
    if not all(map(find_spec, needs)):
        pytest.skip(f"{path.stem} needs an extra")
    if "tensorflow" in needs:  # these are imported only when a network is built
        pytest.importorskip("sklearn_llp.models._network.architectures")
        pytest.importorskip("sklearn_llp.models._network.tensorflow_backend")
    rows = np.array(expected["rows"])
    X = fit.inputs(rows) if fit else cases.as_input(path.stem, rows)
    retune(monkeypatch, 0.5)
    method = "predict_proba" if "predict_proba" in expected else "predict"
    assert_allclose(getattr(load(path), method)(X), expected[method], rtol=0, atol=1e-4)


def assert_outlives_its_constant(fit, X, monkeypatch):
    """Fit under a changed constant, and load under the present one."""
    estimator = fit()
    expected, data = estimator.decision_function(X), pickle.dumps(estimator)
    monkeypatch.undo()
    assert_allclose(pickle.loads(data).decision_function(X), expected, rtol=0, atol=1e-6)
    assert np.abs(fit().decision_function(X) - expected).max() > 1e-3, "the change did nothing"


@pytest.mark.parametrize(
    ("module", "constant", "value", "case"),
    [
        (graph, "_N_LINKS", 5, "graph-table"),
        (images, "_N_CELLS", 3, "images-grey"),
        (images, "_N_ANGLES", 12, "images-grey"),
        (images, "_N_PIXELS", 7, "images-grey"),
    ],
)
def test_a_fit_stores_its_terms_settings(module, constant, value, case, monkeypatch):
    monkeypatch.setattr(module, constant, value)
    assert_outlives_its_constant(lambda: fits.fit(case), fits.FITS[case].inputs(ROWS), monkeypatch)


def test_a_fit_stores_how_sure_a_classifier_may_be(monkeypatch):
    rows = cases.training_rows()
    estimator = NoisyLabelClassifier(GaussianNB(), noise_rates=0.1)
    monkeypatch.setattr(_classifier, "_SUREST", 0.5)
    assert_outlives_its_constant(lambda: estimator.fit(rows, rows[:, 0] > 0), ROWS, monkeypatch)


def test_a_design_stores_whether_its_terms_are_sparse(monkeypatch):
    rows = fits.words(cases.training_rows())
    stored = pickle.dumps(design.Design.of(rows, {}, np.ones(rows.shape[0])))
    monkeypatch.setattr(design, "FEW_COLUMNS", 1000)
    assert pickle.loads(stored).keeps_zeros
    assert not design.Design.of(rows, {}, np.ones(rows.shape[0])).keeps_zeros


def test_a_network_stores_its_layers_sizes(monkeypatch):
    pytest.importorskip("tensorflow")
    from sklearn_llp.models._network.architectures import BODIES, SIZES

    assert SIZES.keys() == BODIES.keys()
    monkeypatch.setitem(SIZES, "small_convnet", {"filters": (3, 5)})
    case = "network-small_convnet"
    assert_outlives_its_constant(lambda: fits.fit(case), fits.FITS[case].inputs(ROWS), monkeypatch)
