"""DAClassifier's probabilities, which its own guesses would make far too sure."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from sklearn_llp import DAClassifier, bag_targets
from sklearn_llp.models import Linear, OnlineLinear


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.UninformativeBagsWarning")
@pytest.mark.parametrize("model", [Linear(), OnlineLinear(epochs=5)], ids=repr)
@pytest.mark.parametrize(("n_bags", "n_features"), [(4, 5), (30, 10)])
def test_few_bags_are_no_worse_than_a_coin_on_new_rows(model, n_bags, n_features):
    ids = np.arange(40 * n_bags) // 40
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(len(ids) + 2000, n_features))
        labels = X[:, :2].sum(axis=1) > rng.logistic(size=len(X))
        y = bag_targets(ids, counts=np.bincount(ids, labels[: len(ids)]))
        fitted = DAClassifier(model).fit(X[: len(ids)], y)
        assert log_loss(labels[-2000:], fitted.predict_proba(X[-2000:])) < np.log(2) + 0.04
