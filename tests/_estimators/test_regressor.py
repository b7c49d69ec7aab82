"""The regressor, against scikit-learn's own and against simulated truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    bag_targets,
    combine_targets,
    diagnostics,
    total_targets,
)
from sklearn_llp._estimators.regressor import FAMILIES as LIKELIHOODS
from sklearn_llp._targets.totals import read_totals
from sklearn_llp.exceptions import BagWarning
from sklearn_llp.model_selection import BagGridSearchCV, BagKFold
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
    if isinstance(model, Network):  # it is slow, and sees only standard units as the others do
        return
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


@parametrize_with_checks([BagLikelihoodRegressor(), BagLikelihoodRegressor(family="poisson")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("family", "own"), [("gaussian", Ridge()), ("poisson", PoissonRegressor(alpha=0))]
)
def test_the_users_regressor_learns_in_the_outcomes_own_unit(family, own):
    data = Simulated(family, effect=0.1)
    y = total_targets(data.ids, 100 * data.totals, data.exposure)
    fitted = BagLikelihoodRegressor(make_pipeline(StandardScaler(), own), family).fit(data.X, y)
    assert r2_score(100 * data.rates, fitted.predict(data.X)) > 0.97
    assert_allclose(fitted.estimator_.predict(data.X), fitted.predict(data.X))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stream_learns_the_rows_and_the_variances(family):
    regressor = BagLikelihoodRegressor(OnlineLinear(), family)
    for seed in range(15):
        data = Simulated(family, 1500, 300, effect=0.3, seed=seed)
        regressor.partial_fit(data.X, total_targets(data.ids, 50 * data.totals, data.exposure))
    assert r2_score(50 * data.rates, regressor.predict(data.X)) > 0.97
    assert regressor.bag_effect_ == pytest.approx(15 if family == "gaussian" else 0.3, rel=0.25)


def test_a_sorted_stream_gets_a_warning():
    values = np.linspace(0, 50, 500)
    with pytest.warns(BagWarning, match="Shuffle"):
        BagLikelihoodRegressor(OnlineLinear(shuffle=False)).partial_fit(values[:, None], values)


@pytest.mark.parametrize("family", FAMILIES)
def test_collapsed_rows_and_means_give_the_same_fit(family):
    data = Simulated(family, 600, 100, effect=0.3)
    copies = np.random.default_rng(0).integers(0, 4, 600)
    totals, sizes = (np.bincount(data.ids, copies * x) for x in (data.values, data.exposure))
    rows = np.repeat(np.arange(600), copies)
    means = dict(zip(np.flatnonzero(sizes), totals[sizes > 0] / sizes[sizes > 0], strict=True))
    expanded = total_targets(data.ids[rows], means=means, exposure=data.exposure[rows])
    collapsed = total_targets(data.ids, totals, data.exposure, multiplicity=copies)
    first = BagLikelihoodRegressor(family=family).fit(data.X[rows], expanded)
    second = BagLikelihoodRegressor(family=family).fit(data.X, collapsed)
    assert_allclose(first.coef_, second.coef_, atol=1e-3)
    amounts = second.posterior_mean(data.X, collapsed)
    assert_allclose(amounts[rows], second.posterior_mean(data.X[rows], expanded), atol=1e-9)
    assert_allclose(np.bincount(data.ids, copies * amounts), totals, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_noisy_totals_leave_the_fit_unbiased_and_are_shrunk(family):
    data = Simulated(family, 12_000, 3000)
    noisy = data.totals + np.random.default_rng(1).laplace(0, 4 / 2**0.5, 3000)
    y = total_targets(data.ids, noisy, data.exposure, noise=4)
    fitted = BagLikelihoodRegressor(family=family).fit(data.X, y)
    assert_allclose(fitted.coef_, COEF, atol=0.08)
    assert fitted.predict(data.X).mean() == pytest.approx(data.rates.mean(), rel=0.03)
    errors = np.bincount(data.ids, fitted.posterior_mean(data.X, y)) - data.totals
    assert errors.std() < 0.8 * np.std(noisy - data.totals)


@pytest.mark.parametrize("noise", [0, 0.5, 30])
@pytest.mark.parametrize("effect", [0, 0.7])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_is_that_of_the_loss(family, effect, noise):
    data, rng = Simulated(family, 30, 6), np.random.default_rng(0)
    y = total_targets(data.ids, rng.normal(data.totals, noise), data.exposure, noise=noise)
    likelihood, bags = LIKELIHOODS[family](1.7, effect), read_totals(y, n_rows=30).bags
    raw, direction = rng.normal(size=(2, 30, 1))
    ends = [likelihood(raw + step * direction, bags)[0] for step in (-1e-5, 1e-5)]
    slope = np.vdot(likelihood(raw, bags)[1], direction)
    assert slope == pytest.approx(np.diff(ends)[0] / 2e-5, rel=1e-5)


def test_known_rows_correct_totals_whose_slope_has_the_wrong_sign():
    rng, ids = np.random.default_rng(0), np.arange(6000) // 30
    make_up = rng.normal(size=200)[ids]
    X = (make_up + rng.normal(size=6000))[:, None]
    values = X[:, 0] - 2 * make_up + rng.normal(size=6000)
    totals, known = np.bincount(ids, values), np.where(rng.random(6000) < 0.1, values, np.nan)
    alone = BagLikelihoodRegressor().fit(X, total_targets(ids, totals))
    y = total_targets(ids, totals, values=known)
    with_survey = BagLikelihoodRegressor().fit(X, y)
    assert alone.coef_[0] < -0.8
    # Across all rows the slope is zero, and that is what predicts a row of a new bag.
    assert abs(with_survey.coef_[0]) < 0.15
    amounts = with_survey.posterior_mean(X, y)
    assert_allclose(amounts[known == known], known[known == known])
    assert_allclose(np.bincount(ids, amounts), totals)


@pytest.mark.parametrize("family", FAMILIES)
def test_shrunk_rates_beat_the_observed_and_the_predicted_ones(family):
    data = Simulated(family, 4000, 1500, effect=0.3)
    rates = BagLikelihoodRegressor(family=family).fit(data.X, data.y).bag_rates(data.X, data.y)
    truth = np.bincount(data.ids, data.exposure * data.inside) / rates.size
    errors = rates.to_frame().sub(truth, axis=0).pow(2).mean()
    assert errors["shrunk"] < 0.85 * min(errors["observed"], errors["predicted"])
    assert np.std((rates.shrunk - truth) / rates.standard_error) == pytest.approx(1, abs=0.2)


def test_the_score_of_random_bags_is_that_of_their_rows():
    rng, ids = np.random.default_rng(0), np.arange(20_000) // 5
    X = rng.normal(size=(20_000, 2))
    values = rng.normal(X @ COEF)
    fitted = BagLikelihoodRegressor().fit(X, values)
    on_bags = fitted.score(X, ids, np.bincount(ids, values) / 5)
    assert on_bags == pytest.approx(r2_score(values, fitted.predict(X)), abs=0.03)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_search_takes_the_direct_call_and_a_pipeline(scoring):
    data = Simulated("gaussian", 600, 100)
    pipeline = make_pipeline(StandardScaler(), BagLikelihoodRegressor(Linear()))
    grid = {"baglikelihoodregressor__model__l2": [1e4, 1.0]}
    means = np.bincount(data.ids, data.rates) / np.bincount(data.ids)
    search = BagGridSearchCV(pipeline, grid, cv=2, scoring=scoring).fit(data.X, data.ids, means)
    assert list(search.best_params_.values()) == [1.0]
    for y in (data.y, data.rates):
        assert cross_val_score(pipeline, data.X, y, cv=BagKFold(2)).min() > 0.5


def test_a_mistyped_total_is_named_and_does_no_harm():
    data = Simulated("gaussian", effect=0.2)
    bag = np.bincount(data.ids).argmax()
    y = total_targets(
        data.ids, data.totals * np.where(np.arange(300) == bag, 100, 1), data.exposure
    )
    with pytest.warns(BagWarning, match=f"total that is wildly.* bag {bag} "):
        fitted = BagLikelihoodRegressor().fit(data.X, y)
    assert r2_score(data.rates, fitted.predict(data.X)) > 0.95
    assert diagnostics.bag_residuals(fitted, data.X, y).z.argmax() == bag


@pytest.mark.parametrize("family", FAMILIES)
def test_the_diagnostics_hold_their_level(family):
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots
    data = Simulated(family, effect=0.2)
    fitted = BagLikelihoodRegressor(Smooth("linear"), family).fit(data.X, data.y)
    pipeline = make_pipeline(fitted)
    assert diagnostics.bag_residuals(pipeline, data.X, data.y).z.std() == pytest.approx(1, abs=0.1)
    means = diagnostics.ProportionDisplay.from_estimator(pipeline, data.X, data.y, ax=ax())
    assert 0.02 < means.is_outside.mean() < 0.09
    assert means.ax_.get_xlabel() == "Predicted mean"
    curve = diagnostics.EffectsDisplay.from_estimator(pipeline, ax=ax()).effects[0]
    assert np.polyfit(curve.values, curve.effect[:, 0], 1)[0] == pytest.approx(0.6, abs=0.1)
    with pytest.raises(ValueError, match="is for classifiers"):
        diagnostics.BagRocCurveDisplay.from_estimator(fitted, data.X, data.y)


@pytest.mark.parametrize("family", FAMILIES)
def test_dask_gives_the_fit_in_memory(family):
    da = pytest.importorskip("dask.array")
    data = Simulated(family, 400, 60, effect=0.3)
    X, ids, values = (da.from_array(x, (200, 2)[: x.ndim]) for x in (data.X, data.ids, data.values))
    means = data.totals / np.bincount(data.ids)
    calls = [((ids, means), (data.ids, means)), ((data.y,), (data.y,)), ((values,), (data.values,))]
    for lazy, plain in calls[family == "poisson" :][:2]:
        ours = BagLikelihoodRegressor(family=family).fit(X, *lazy)
        theirs = BagLikelihoodRegressor(family=family).fit(data.X, *plain)
        assert_allclose(ours.predict(X).compute(), theirs.predict(data.X), rtol=5e-3)
        assert ours.score(X, *lazy) == pytest.approx(ours.score(data.X, *plain))


ROWS, IDS = np.arange(6.0)[:, None], list("aabbcc")
POISSON, TOTALS = BagLikelihoodRegressor(family="poisson"), total_targets(IDS, [3, 4, 5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: POISSON.fit(ROWS, total_targets(IDS, [1, -2, 3])), "negative.*bag 'b'"),
        (lambda: POISSON.fit(ROWS, -ROWS[:, 0]), "negative.*a row's value"),
        (lambda: POISSON.fit(ROWS, IDS, [0, 0, 0]), "Every total is zero"),
        (lambda: POISSON.fit(ROWS, IDS), "pass the means too"),
        (lambda: POISSON.fit(ROWS, TOTALS, [1, 2, 3]), "leave means"),
        (lambda: POISSON.fit(ROWS[::2], TOTALS[::2]), "cut 3 of 3 bags"),
        (lambda: POISSON.fit(ROWS, bag_targets(IDS, counts=[0, 1, 2])), "for a classifier"),
        (lambda: BagLikelihoodRegressor(family="gamma").fit(ROWS, TOTALS), "family"),
        (lambda: BagLikelihoodRegressor(KNeighborsRegressor()).fit(ROWS, TOTALS), "sample_weight"),
        (lambda: total_targets(IDS, [1, 2, 3], [1, 1, 0, 0, 1, 1]), "exposure of bag 'b' is zero"),
        (lambda: total_targets(IDS, [1, 2, 3], [1, 1, 1]), "one for each of the 6 rows"),
        (lambda: total_targets(IDS, [1, 2, 3], -np.ones(6)), "not its logarithm"),
        (lambda: total_targets(IDS, [1, 2, 3], means=[1, 2, 3]), "both were given"),
        (lambda: total_targets(IDS), "neither was given"),
        (lambda: total_targets(IDS, [1, np.nan, 3]), "missing"),
        (lambda: total_targets(IDS, [1, 2, 3], noise=-1), "0 or more"),
        (lambda: total_targets(IDS, [9, 2, 3], values=[1, 2, *[None] * 4]), "contradict bag 'a'"),
        (lambda: combine_targets(TOTALS, total_targets([0, 1] * 3, [9, 9])), "12 and 18"),
        (lambda: combine_targets(TOTALS, bag_targets(IDS, counts=[0, 1, 2])), "cannot be mixed"),
        (lambda: BagLikelihoodClassifier().fit(ROWS, TOTALS), "BagLikelihoodRegressor"),
        (lambda: BagLikelihoodClassifier().fit(ROWS, IDS, [52, 61, 70]), "BagLikelihoodRegressor"),
        (lambda: BagLikelihoodClassifier().fit(ROWS, ROWS[:, 0] / 7), "BagLikelihoodRegressor"),
        (lambda: bag_targets(IDS, counts=[52, 61, 70]), "BagLikelihoodRegressor"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_missing_mean_is_not_told_to_become_zero():
    with pytest.raises(ValueError, match="Give it a value, or leave the bag's rows out"):
        total_targets(["a", "a", "b", "b"], means={"a": 3.5, "b": np.nan})
