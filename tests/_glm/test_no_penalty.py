"""Linear(l2=0), where the engine has no prior to lean on."""

import numpy as np
import pytest
from bag_helpers import linear_data, shares
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_llp import BagLikelihoodClassifier, bag_targets, combine_targets
from sklearn_llp._glm.information import MatrixFree
from sklearn_llp._glm.problem import Problem
from sklearn_llp._objectives.likelihood import CountLikelihood
from sklearn_llp._targets.supervision import read_supervision
from sklearn_llp._training.data import InMemoryData
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Linear

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_constant_column_changes_nothing(container):
    X, labels = linear_data(1000, n_features=4)
    bags, wider = make_bags(labels, 10, random_state=0), np.c_[X, np.full(1000, 0.1)]
    plain, fitted = (
        BagLikelihoodClassifier(Linear(l2=0)).fit(container(each), *bags) for each in (X, wider)
    )
    assert_allclose(fitted.coef_, np.c_[plain.coef_, 0], atol=1e-6)


def test_overlapping_reports_with_an_effect():
    rng = np.random.default_rng(0)
    X, groupings = rng.normal(size=(1600, 2)), (np.arange(1600) // 40, np.arange(1600) % 40)
    labels = 1 * (X[:, 0] + rng.normal(size=40)[groupings[0]] > rng.logistic(size=1600))
    y = combine_targets(*(bag_targets(ids, shares(ids, labels)) for ids in groupings))
    none, slight = (BagLikelihoodClassifier(Linear(l2=l2)).fit(X, y) for l2 in (0, 1e-8))
    assert none.bag_effect_ > 0
    assert_allclose(none.coef_, slight.coef_, atol=1e-3)


def test_each_column_has_one_degree_of_freedom_without_matrices():
    X, labels = linear_data(400, n_features=6)
    bags = read_supervision(labels, n_rows=400).bags
    problem = Problem.of(InMemoryData(X, bags), CountLikelihood())
    freedom = MatrixFree(problem, np.zeros((7, 1))).degrees_of_freedom(np.zeros(6))
    assert_allclose(freedom, 1, atol=0.02)
