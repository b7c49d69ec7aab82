"""summary and coef_intervals, against statsmodels and simulation."""

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    bag_targets,
    combine_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp.exceptions import UninformativeBagsWarning
from sklearn_llp.models import Linear, OnlineLinear, Smooth

pd = pytest.importorskip("pandas")
sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LEVELS = ["low", "middle", "high"]


def table(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    school = pd.Categorical(rng.choice(LEVELS, n_rows, p=[0.2, 0.5, 0.3]), LEVELS)
    X = pd.DataFrame({"age": rng.uniform(20, 80, n_rows), "school": school})
    return X, (0.02 * X["age"] + 0.4 * X["school"].cat.codes - 1.5).to_numpy(), rng


def plain_case(family):
    X, z, rng = table()
    if family == "binomial":
        return BagLikelihoodClassifier(), X, 1 * (rng.random(len(z)) < expit(z)), "Binomial"
    y = rng.poisson(np.exp(z)) if family == "poisson" else 1e4 * (z + rng.normal(size=len(z)))
    return BagLikelihoodRegressor(family=family), X, y, family.capitalize()


@pytest.mark.parametrize("family", ["binomial", "gaussian", "poisson"])
def test_plain_outcomes_agree_with_statsmodels(family):
    estimator, X, y, name = plain_case(family)
    glm = smf.glm("y ~ age + school", X.assign(y=y), family=getattr(sm.families, name)()).fit()
    order = ["Intercept", "age", "school[T.middle]", "school[T.high]"]
    expected = np.column_stack([glm.params, glm.bse, glm.tvalues, glm.pvalues, glm.conf_int()])
    expected = pd.DataFrame(expected, glm.params.index).loc[order].to_numpy()

    penalised = estimator.fit(X, y).summary(X, y).to_frame()
    assert np.abs((penalised["estimate"] - expected[:, 0]) / expected[:, 1]).max() < 0.35
    assert_allclose(penalised["standard_error"], expected[:, 1], rtol=0.03)

    summary = estimator.set_params(model=Linear(l2=0, tol=1e-7)).fit(X, y).summary(X, y)
    frame = summary.to_frame()
    assert list(frame.index) == ["intercept", "age", "school[middle]", "school[high]"]
    assert list(frame) == ["estimate", "standard_error", "z", "p_value", "low", "high"]
    assert_allclose(frame, expected, rtol=0.004, atol=1e-6)
    assert summary.references == {"school": "low"}
    assert summary.log_likelihood == pytest.approx(glm.llf, abs=0.02)
    assert summary.effective_df == pytest.approx(4, abs=0.01)
    wald = glm.wald_test_terms(scalar=True).table.loc["school"]
    assert summary.joint_tests["school"]["chi2"] == pytest.approx(wald["statistic"], rel=0.004)
    assert summary.joint_tests["school"]["df"] == 2


def test_three_classes_agree_with_statsmodels():
    X, labels = linear_data(1500, n_features=2, n_classes=3, strength=1.0)
    fitted = BagLikelihoodClassifier(Linear(l2=0, tol=1e-7)).fit(X, labels)
    frame = fitted.summary(sparse.csr_array(X), labels).to_frame()
    expected = sm.MNLogit(labels, sm.add_constant(X)).fit(disp=False)
    assert frame.index[3] == (2, "intercept")
    assert_allclose(frame["estimate"], expected.params.T.ravel(), atol=1e-4)
    assert_allclose(frame["standard_error"], expected.bse.T.ravel(), rtol=0.002)


def test_coef_intervals_are_the_same_numbers():
    X, labels = linear_data(1200, n_features=2, strength=1.0)
    y = bag_targets(np.arange(1200) // 6, counts=labels.reshape(-1, 6).sum(axis=1))
    fitted = BagLikelihoodClassifier().fit(X + 5, y)
    result, lines = fitted.coef_intervals(X + 5, y), fitted.summary(X + 5, y).estimates
    assert_allclose(lines.value, np.append(fitted.intercept_, fitted.coef_))
    for field in ("value", "low", "high", "standard_error"):
        both = np.append(getattr(result.intercept, field), getattr(result.coef, field))
        assert_allclose(both, getattr(lines, field))
    assert_allclose(np.sqrt(np.diag(result.covariance)), np.roll(lines.standard_error, -1))


def test_fractional_weights_are_sampling_weights():
    X, labels = linear_data(2000, n_features=2, strength=1.0)
    rng = np.random.default_rng(0)
    weights = rng.uniform(100, 900, 2000) * (1 + labels)
    fitted = BagLikelihoodClassifier().fit(X, labels, sample_weight=weights)
    summary = fitted.summary(X, labels, sample_weight=weights)
    design, proba = sm.add_constant(X), fitted.predict_proba(X)[:, 1]
    bread = np.linalg.inv(design.T * weights * proba * (1 - proba) @ design)
    sandwich = bread @ (design.T * (weights * (labels - proba)) ** 2 @ design) @ bread
    assert_allclose(summary.estimates.standard_error, np.sqrt(np.diag(sandwich)), rtol=0.04)
    assert summary.n_rows == 2000
    rounded = fitted.summary(X, labels, sample_weight=weights.round())
    assert_allclose(rounded.estimates.standard_error, np.sqrt(np.diag(sandwich)), rtol=0.04)


def test_whole_weights_are_copies():
    X, labels = linear_data(300, n_features=2, strength=1.0)
    copies = np.random.default_rng(0).integers(1, 4, 300)
    fitted = BagLikelihoodClassifier().fit(X, labels, sample_weight=copies)
    repeated = fitted.summary(X.repeat(copies, axis=0), labels.repeat(copies))
    assert_allclose(fitted.summary(X, labels, sample_weight=copies).z, repeated.z, rtol=1e-4)


@pytest.mark.parametrize("model", [Linear(l2=2000.0), OnlineLinear(epochs=1)])
def test_a_fit_that_is_held_back_gets_wide_intervals(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    labels = rng.random(2000) < expit(X @ [1.0, -1.0])
    coef = BagLikelihoodClassifier(model).fit(X, labels).coef_intervals(X, labels).coef
    assert np.all((coef.low < [1, -1]) & (coef.high > [1, -1]))


def test_curves_are_tested_and_dates_are_in_years():
    X, _, rng = table(3000)
    years = rng.uniform(0, 4, 3000)
    X = X.assign(day=pd.Timestamp("2020") + pd.to_timedelta(365.25 * years, "D"))
    labels = rng.random(3000) < expit(np.cos((X["age"] - 50) / 8) + 0.5 * years - 1)
    fitted = BagLikelihoodClassifier(Smooth(("linear", "curves"))).fit(X, labels)
    summary = fitted.summary(X, labels)
    frame, tests = summary.to_frame(), summary.joint_tests
    # The wave has no slope, and only its joint test finds it.
    assert frame.loc["age", "p_value"] > 0.01 and tests["age"]["p_value"] < 1e-10
    assert tests["age"]["effective_df"] > 3 and tests["school"]["p_value"] > 0.01
    oracle = sm.Logit(labels, sm.add_constant(np.c_[years, np.cos((X["age"] - 50) / 8)])).fit(
        disp=0
    )
    assert frame.loc["day", "estimate"] == pytest.approx(oracle.params.iloc[1], abs=0.02)
    assert "school = low" in repr(summary) and "<table>" in summary._repr_html_()

    figure = pytest.importorskip("matplotlib.figure").Figure()
    from sklearn_llp.diagnostics import EffectsDisplay

    _, day, school = EffectsDisplay.from_estimator(fitted, ["day", "school"], ax=figure.gca()).axes_
    assert str(day.lines[-1].get_xdata()[0]).startswith("2020-01")
    assert [each.get_text() for each in school.get_xticklabels()] == LEVELS
    forest = summary.plot(figure.add_subplot())
    assert_allclose(forest.lines[-1].get_xdata(), np.exp(frame["estimate"].iloc[1:]))
    assert [each.get_text() for each in forest.get_yticklabels()] == list(frame.index[1:])


def test_the_last_step_of_a_pipeline_takes_the_steps_names():
    X, labels = linear_data(200, n_features=2, strength=0.5)
    X = pd.DataFrame(X, columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler(), BagLikelihoodClassifier()).fit(X, labels)
    rows, names = pipeline[:-1].transform(X), pipeline[:-1].get_feature_names_out()
    assert pipeline[-1].summary(rows, labels, feature_names=names).terms == ["intercept", "a", "b"]
    with pytest.raises(ValueError, match="each of the 2 columns"):
        pipeline[-1].summary(rows, labels, feature_names=["a"])


def test_a_report_given_twice_tells_no_more():
    X, labels = linear_data(1200, n_features=2, strength=1.0)
    once = bag_targets(np.arange(1200) // 6, counts=labels.reshape(-1, 6).sum(axis=1))
    first, second = (
        BagLikelihoodClassifier(bag_effect=0).fit(X, y).summary(X, y).estimates.standard_error
        for y in (once, combine_targets(once, once))
    )
    assert_allclose(first, second, rtol=0.15)


def test_pools_with_exact_retests_tell_what_labels_do():
    X, labels = linear_data(1000, n_features=2, strength=1.0)
    labels, pools = labels & (np.arange(1000) % 3 == 0), np.arange(1000) // 5
    positive, retests = np.bincount(pools, labels) > 0, np.full(1000, None)
    retested = positive[pools]
    retests[retested] = pool_targets(np.flatnonzero(retested), labels[retested] > 0)
    first, second = (
        BagLikelihoodClassifier(Linear(1.0)).fit(X, y).summary(X, y)
        for y in (labels, combine_targets(pool_targets(pools, positive), retests))
    )
    assert_allclose(first.z, second.z, rtol=0.01)
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=0.01)


def test_totals_agree_with_weighted_least_squares():
    X, z, rng = table()
    X, ids = X[["age"]].to_numpy(), np.sort(rng.integers(400, size=2000))
    ids = np.unique(ids, return_inverse=True)[1]
    sizes, totals = np.bincount(ids), np.bincount(ids, 1e3 * (z + rng.normal(size=2000)))
    y = total_targets(ids, totals)
    summary = BagLikelihoodRegressor(Linear(l2=0), bag_effect=0).fit(X, y).summary(X, y)
    means = sm.add_constant(np.bincount(ids, X[:, 0]) / sizes)
    expected = sm.WLS(totals / sizes, means, sizes).fit(cov_type="HC1")
    assert_allclose(summary.estimates.value, expected.params, rtol=0.01)
    assert_allclose(summary.estimates.standard_error, expected.bse, rtol=0.02)


def test_a_survey_beside_totals_has_the_surveys_errors_where_context_matters():
    rng = np.random.default_rng(0)
    ids, context = np.arange(6000) // 40, rng.normal(size=150)
    X = (context[ids] + rng.normal(size=6000))[:, None]
    labels = 1 * (rng.random(6000) < expit(0.5 * X[:, 0] + context[ids]))
    known = np.where(np.arange(6000) % 20 == 0, labels, np.nan)
    y = bag_targets(ids, counts=np.bincount(ids, labels), labels=known)
    fitted = BagLikelihoodClassifier().fit(X, y)
    alone = sm.Logit(labels[::20], sm.add_constant(X[::20])).fit(disp=False)
    lines = fitted.summary(X, y).estimates
    assert lines.value[1] == pytest.approx(fitted.coef_[0, 0])
    assert lines.standard_error[1] == pytest.approx(alone.bse[1], rel=0.3)


@pytest.mark.parametrize("model", [Linear(), Smooth(["linear"])], ids=repr)
def test_known_values_beside_totals_have_their_own_errors_where_context_matters(model):
    rng, ids = np.random.default_rng(0), np.arange(1500) // 15
    context = rng.normal(size=100)[ids]
    X = (context + rng.normal(size=1500))[:, None]
    values = 1000 * (X[:, 0] - 3 * context + rng.normal(size=1500))
    known = np.where(np.arange(1500) % 15 == 0, values, np.nan)
    y = total_targets(ids, np.bincount(ids, values), values=known)
    lines = BagLikelihoodRegressor(model).fit(X, y).summary(X, y).estimates
    alone = sm.OLS(values[::15], sm.add_constant(X[::15])).fit()
    assert lines.standard_error[1] == pytest.approx(alone.bse[1], rel=0.3)


def test_a_constant_column_leaves_the_other_lines_alone():
    X, labels = linear_data(300, n_features=2, strength=1.0)
    plain = BagLikelihoodClassifier(Linear(1.0)).fit(X, labels).summary(X, labels)
    X = np.column_stack([X, np.full(300, 7.0)])
    with pytest.warns(UninformativeBagsWarning, match="constant"):
        summary = BagLikelihoodClassifier(Linear(1.0)).fit(X, labels).summary(X, labels)
    assert_allclose(summary.z, [*plain.z, 0], atol=1e-3)


def test_what_has_no_posterior_is_refused():
    X, labels = linear_data(60, n_features=2)
    forest = BagLikelihoodClassifier(RandomForestClassifier(3)).fit(X, labels)
    for method in (forest.summary, forest.group_means):
        with pytest.raises(ValueError, match=r"model=Linear\(\)"):
            method(X, labels)
    wide = sparse.random(60, 2500, 0.01, "csr", random_state=0)
    with pytest.raises(ValueError, match="up to 2,000 coefficients"):
        BagLikelihoodClassifier(Linear(1.0)).fit(wide, labels).summary(wide, labels)
