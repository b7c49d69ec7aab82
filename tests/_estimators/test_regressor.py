"""The regressor, against scikit-learn's own and against simulated truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.metrics import r2_score

from sklearn_llp import BagLikelihoodRegressor, combine_targets, total_targets
from sklearn_llp.models import BoostedTrees, Linear, Network, OnlineLinear, Smooth

FAMILIES = ["gaussian", "poisson"]
COEF = np.array([0.6, -0.3])


class Simulated:
    """Rows in bags of unequal sizes, with a known rate and a known random intercept."""

    def __init__(self, family, n_rows=3000, n_bags=300, effect=0.0, seed=0):
        rng = np.random.default_rng(seed)
        self.X = rng.normal(size=(n_rows, 2))
        extra = rng.choice(n_bags, n_rows - n_bags, p=rng.dirichlet(np.ones(n_bags)))
        self.ids = rng.permutation(np.append(np.arange(n_bags), extra))
        self.exposure = rng.uniform(0.2, 3, n_rows)
        shifts = effect * rng.normal(size=n_bags)[self.ids]
        if family == "gaussian":
            self.rates = 5 + self.X @ COEF
            self.inside = self.rates + shifts
            self.values = rng.normal(self.exposure * self.inside, 0.5 * np.sqrt(self.exposure))
        else:
            self.rates = np.exp(self.X @ COEF)
            self.inside = self.rates * np.exp(shifts - effect**2 / 2)
            self.values = rng.poisson(self.exposure * self.inside).astype(float)
        self.totals = np.bincount(self.ids, self.values)
        self.y = total_targets(self.ids, self.totals, self.exposure)


def test_plain_values_give_ridge_and_poisson_regression():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 4)) * [1, 2, 0.5, 1], rng.integers(0, 3, 300)
    values = 7 * rng.poisson(np.exp(1 + X[:, :2] @ COEF)) + rng.random(300)
    references = Ridge(40.0), PoissonRegressor(alpha=40 / weights.sum(), tol=1e-10, max_iter=999)
    for family, reference in zip(FAMILIES, references, strict=True):
        ours = BagLikelihoodRegressor(Linear(40.0), family).fit(X, values, sample_weight=weights)
        reference.fit(X, values, sample_weight=weights)
        assert_allclose(ours.coef_, reference.coef_, atol=1e-4)
        assert_allclose(ours.intercept_, reference.intercept_, atol=1e-4)
        assert ours.l2_ == 40
        assert ours.score(X, values) == pytest.approx(r2_score(values, ours.predict(X)))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("effect", [0, 0.4])
def test_the_variances_are_recovered(family, effect):
    data = Simulated(family, 10_000, 3000, effect)
    fitted = BagLikelihoodRegressor(family=family).fit(data.X, data.y)
    assert_allclose(fitted.coef_, COEF, atol=0.08)
    assert fitted.bag_effect_ == pytest.approx(effect, rel=0.15)
    assert fitted.dispersion_ == pytest.approx(0.25 if family == "gaussian" else 1, rel=0.3)
    again = clone(fitted).set_params(model__l2=fitted.feature_l2_).fit(data.X, data.y)
    assert_allclose(again.coef_, fitted.coef_, atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "model",
    [
        Linear(),
        Smooth(("linear", "curves")),
        OnlineLinear(),
        BoostedTrees(5),
        Network(hidden=8, epochs=10),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_model_learns_the_rows_in_any_unit(family, model):
    if isinstance(model, BoostedTrees | Network):
        pytest.importorskip("tensorflow" if isinstance(model, Network) else "lightgbm")
    data, regressor = Simulated(family, effect=0.1), BagLikelihoodRegressor(model, family)
    rates = regressor.fit(data.X, data.y).predict(data.X)
    assert r2_score(data.rates, rates) > 0.85
    origin, exposure = 1e9 * (family == "gaussian"), 365 * data.exposure
    totals = 1e4 * data.totals + origin * np.bincount(data.ids, exposure) / 365
    moved = regressor.fit(data.X, total_targets(data.ids, totals, exposure)).predict(data.X)
    assert_allclose((365 * moved - origin) / 1e4, rates, atol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_crossed_reports_are_fitted_and_met(family):
    data = Simulated(family)
    days = np.random.default_rng(1).integers(50, size=len(data.ids))
    by_day = np.bincount(days, data.values)
    y = combine_targets(data.y, total_targets(days, by_day, data.exposure))
    fitted = BagLikelihoodRegressor(family=family).fit(data.X, y)
    assert_allclose(fitted.coef_, COEF, atol=0.08)
    amounts = fitted.posterior_mean(data.X, y)
    assert_allclose(np.bincount(days, amounts), by_day, atol=1e-5)
    assert_allclose(np.bincount(data.ids, amounts), data.totals, atol=1e-5)
