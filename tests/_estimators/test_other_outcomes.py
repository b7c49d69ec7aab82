"""An outcome that is no class needs an observation, a likelihood and an estimator, and no more."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.metrics import r2_score

from sklearn_llp._bags.observation import Observation
from sklearn_llp._bags.table import Bags
from sklearn_llp._estimators.base import BagEstimator
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp.models import Network, OnlineLinear, _pilot
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._mixed import MixedFit


@dataclass(frozen=True, eq=False)
class Sums(Observation):
    totals: np.ndarray
    n_classes = 1

    def sums(self, sizes):
        return self.totals[:, None]


class UnitNormal(Likelihood):
    """Each row is normal about its raw output, with a variance of one."""

    @property
    def family(self):
        return self

    def labelled(self, means, weights):
        ones = np.ones(len(means))
        return Bags(np.arange(len(means)), Sums(means[:, 0]), ones, None, weights, True)

    def start(self, bags):
        return np.array([bags.by_weight(bags.observed.totals).sum() / bags.total_size])

    def start_from_sums(self, sums, size):
        return sums / size

    def mean(self, raw):
        return raw

    def evaluate(self, raw, bags):
        errors = (bags.total(raw[:, 0]) - bags.observed.totals) / bags.sizes
        return bags.sizes * errors**2 / 2, bags.spread(errors)[:, None]

    def curvature(self, raw, bags):
        return bags.xp.ones_like(raw)

    def sensitivity(self, raw, bags):
        return np.ones_like(raw), bags.sizes[:, None]

    def posterior(self, raw, bags):
        return raw - self.evaluate(raw, bags)[1]


class SumRegressor(BagEstimator):
    def __init__(self, model=None, *, random_state=None, verbose=0):
        self.model, self.random_state, self.verbose = model, random_state, verbose

    def fit(self, X, ids, sums):
        return self._fit(X, ids, sums)

    def predict(self, X):
        return self._logit_scale * self._logits(X)[:, 0]

    def _read_training_data(self, X, supervision, earlier):
        ids, sums = supervision
        bags = Bags(ids, Sums(sums), np.bincount(ids).astype(float))
        return InMemoryData(self._check_X(X, reset=not earlier), bags), {}

    def _plain_likelihood(self, bags, learnt):
        return UnitNormal()

    def _task(self, bags, likelihood, learnt):
        return Task.of_likelihood(likelihood, likelihood, may_start=True)


@dataclass
class FittedLine(Fitted):
    coef: np.ndarray

    def logits(self, X):
        return X @ self.coef[:-1, None] + self.coef[-1]


class LeastSquares(Model):
    """Takes single rows' values alone, as a user's own regressor would."""

    _accepts = frozenset()

    def _fit(self, data, task, *, seed, verbose):
        assert data.bags.are_labels and isinstance(task.objective, UnitNormal)
        return line_through(data)


class PilotLine(LeastSquares):
    def _fit_mixed(self, data, task, *, seed, verbose):
        return MixedFit(line_through(data), task.likelihood, data, None, False)


def line_through(data):
    design = np.column_stack([data.bags.total(data.X), data.bags.sizes])
    return FittedLine(np.linalg.lstsq(design, data.bags.observed.totals, rcond=None)[0])


@pytest.mark.parametrize("model", [OnlineLinear(), Network(hidden=8), LeastSquares()], ids=str)
def test_models_learn_rows_from_their_sums(model, monkeypatch):
    if isinstance(model, Network):
        pytest.importorskip("tensorflow")
    monkeypatch.setattr(_pilot, "pilot_model", lambda model: PilotLine())
    monkeypatch.setattr(
        _pilot.Pilot, "logits", lambda self, *_: self.fit.fitted.logits(self.data.X)
    )
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(1600, 2)), np.arange(1600) // 4
    means = 2 + X @ [2, -1]
    fitted = SumRegressor(model).fit(X, ids, np.bincount(ids, rng.normal(means)))
    assert r2_score(means, fitted.predict(X)) > 0.97
    assert not hasattr(fitted, "classes_")
