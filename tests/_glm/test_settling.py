"""The rounds of empirical Bayes come to rest."""

import numpy as np
import pytest
from bag_helpers import shares
from numpy.testing import assert_array_equal

from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp._glm import empirical_bayes


@pytest.mark.parametrize("seed", range(6, 12))
def test_an_effect_on_the_edge_of_showing_does_not_come_and_go(seed, monkeypatch):
    rng, ids = np.random.default_rng(seed), np.arange(1200) // 60
    weights = 1.3 * rng.normal(size=(20, 2)) / np.sqrt(20)
    X = rng.normal(size=(1200, 20)) + 0.5 * rng.normal(size=(20, 20))[ids]
    logits = X @ weights + 0.4 / 1.414 * rng.normal(size=(20, 2))[ids]
    labels = np.argmax(logits + rng.gumbel(size=(1200, 2)), axis=1)
    proportions, coefs = shares(ids, labels), []
    for most_rounds in (30, 31):
        monkeypatch.setattr(empirical_bayes, "_MOST_ROUNDS", most_rounds)
        coefs.append(BagLikelihoodClassifier().fit(X, ids, proportions).coef_)
    assert_array_equal(*coefs)
