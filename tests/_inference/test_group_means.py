"""group_means, against enumeration, closed forms and simulation."""

import itertools

import numpy as np
import pytest
from bag_helpers import linear_data
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    NoisyLabelClassifier,
    annotation_targets,
    bag_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp._inference.group_totals import group_totals
from sklearn_llp._inference.groups import Groups

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def totals_of(fitted, X, y, codes):
    mode = fitted._mode("group_means", X, y, None, None, None)[0]
    return group_totals(mode, Groups(codes, mode.copies, codes.max() + 1), [0])[0]


@pytest.mark.parametrize(("kind", "effect"), [("counts", 0), ("pools", 0), ("pools", 0.5)])
def test_the_rows_own_part_matches_enumeration(kind, effect):
    X, labels = linear_data(200, n_features=1, strength=1.0)
    ids, counts = np.arange(200) // 4, labels.reshape(-1, 4).sum(axis=1)
    codes = np.random.default_rng(0).integers(3, size=200) + 3 * (ids % 2)
    y = bag_targets(ids, counts=counts) if kind == "counts" else pool_targets(ids, counts > 1)
    fitted = BagLikelihoodClassifier(bag_effect=effect).fit(X, y)

    outcomes = np.array(list(itertools.product([0, 1], repeat=4)))
    shifts, weights = np.polynomial.hermite_e.hermegauss(15)
    # The logits inside a bag are steeper than the averaged ones, by about this factor.
    logits = fitted.decision_function(X).reshape(-1, 4) * np.sqrt(1 + 0.346 * effect**2)
    means, covariance = np.zeros(6), np.zeros((6, 6))
    for own, count, groups in zip(logits, counts, codes.reshape(-1, 4), strict=True):
        proba = expit(own + effect * shifts[:, None])[:, None]
        chances = weights @ np.prod(np.where(outcomes, proba, 1 - proba), axis=2)
        sums = outcomes.sum(axis=1)
        chances *= sums == count if kind == "counts" else (sums > 0) == (count > 1)
        by_group = outcomes @ np.eye(6)[groups]
        means += np.average(by_group, axis=0, weights=chances)
        covariance += np.cov(by_group.T, aweights=chances, ddof=0)
    totals = totals_of(fitted, X, y, codes)
    assert_allclose(totals.values, means, rtol=0.005 if effect else 1e-6)
    assert_allclose(totals.within.toarray(), covariance, rtol=0.06 if effect else 1e-3)


def test_gaussian_rows_share_their_bags_total():
    rng = np.random.default_rng(0)
    X, ids = rng.integers(2, size=(600, 1)), np.arange(600) // 6
    y = total_targets(ids, np.bincount(ids, 500 * X[:, 0] + 300 * rng.normal(size=600)))
    fitted = BagLikelihoodRegressor(bag_effect=0).fit(X, y)
    inside = np.bincount(ids, X[:, 0])
    spread = np.sum(inside * (1 - inside / 6))
    slope_error = fitted.summary(X, y).estimates.standard_error[1]
    variance = fitted.dispersion_ * spread + (slope_error * spread) ** 2
    means = fitted.group_means(X, y, by=X[:, 0])
    assert means.standard_error[1] == pytest.approx(np.sqrt(variance) / inside.sum())
    assert means.value[1] == pytest.approx(fitted.posterior_mean(X, y)[X[:, 0] == 1].mean())
    # The two groups' totals add up to a known one, so their errors are opposed.
    assert means.difference(1, 0).standard_error == pytest.approx(means.standard_error.sum())


def test_prevalence_needs_no_features():
    positive = np.arange(400) < 90
    y = pool_targets(np.arange(2000) // 5, positive)
    fitted = BagLikelihoodClassifier().fit(None, y)
    rate, means = 1 - (1 - 90 / 400) ** (1 / 5), fitted.group_means(None, y)
    assert means.value[0] == pytest.approx(rate, rel=0.01)
    assert 90 / 2000 < means.low[0] < rate < means.high[0] < 0.055
    # The intercept is the population's log-odds, whose error follows by the delta method.
    error = np.sqrt(90 / 310 / 400) / 5 / rate
    assert fitted.summary(None, y).estimates.standard_error[0] == pytest.approx(error, rel=0.01)


def test_trusted_labels_set_the_error_of_a_true_share():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(1500, 1)), 1 * (rng.random(1500) < 0.4)
    answers = labels ^ (rng.random(1500) < 0.25)
    trusted = np.where(np.arange(1500) < 100, labels, np.nan)
    y = annotation_targets(answers[:, None], trusted=trusted)
    means = NoisyLabelClassifier().fit(X, y).group_means(X, y)
    # Double sampling: the trusted rows measure what an answer leaves unknown of a label.
    unexplained = labels.var() * (1 - np.corrcoef(labels, answers)[0, 1] ** 2)
    error = np.sqrt(unexplained * (1 / 100 - 1 / 1500))
    assert means.standard_error[0] == pytest.approx(error, rel=0.25)


def test_groups_need_not_be_features():
    rng = np.random.default_rng(0)
    ids, X = np.arange(6000) // 20, rng.normal(size=(6000, 1))
    is_young = rng.random(6000) < rng.random(300)[ids]
    labels = rng.random(6000) < expit(X[:, 0] + 1.5 * is_young - 1)
    y = bag_targets(ids, counts=np.bincount(ids, labels))
    by = np.where(is_young, "young", "old")
    means = BagLikelihoodClassifier().fit(X, y).group_means(X, y, by=by, aggregation_bias=0)
    gap = means.difference("young", "old")
    assert gap.low < labels[is_young].mean() - labels[~is_young].mean() < gap.high < gap.low + 0.2


def test_intervals_cover_on_pools():
    rng, hits, ids = np.random.default_rng(0), [], np.arange(1200) // 4
    for _ in range(60):
        X = np.column_stack([rng.normal(size=1200), rng.integers(2, size=1200)])
        labels = rng.random(1200) < expit(X @ [1, -0.8] - 1.5)
        y = pool_targets(ids, np.bincount(ids, labels) > 0)
        fitted = BagLikelihoodClassifier(bag_effect=0).fit(X, y)
        means = fitted.group_means(X, y, by=X[:, 1], confidence=0.7)
        true = [labels[X[:, 1] == each].mean() for each in (0, 1)]
        hits.append((means.low < true) & (true < means.high))
    assert 0.55 < np.mean(hits) < 0.85


def test_the_allowance_covers_a_contextual_effect():
    rng = np.random.default_rng(0)
    ids, shares = np.arange(20_000) // 50, rng.uniform(0.1, 0.9, 400)
    X = 1 * (rng.random((20_000, 1)) < shares[ids, None])
    shifts = 0.6 * rng.normal(size=400) + 0.8 * (shares - 0.5)
    labels = rng.random(20_000) < expit(shifts[ids])
    y = bag_targets(ids, counts=np.bincount(ids, labels))
    fitted = BagLikelihoodClassifier().fit(X, y)
    true = labels[X[:, 0] == 1].mean() - labels[X[:, 0] == 0].mean()
    assert fitted.group_means(X, y, by=X[:, 0], aggregation_bias=0).difference(1, 0).low > true
    assert fitted.group_means(X, y, by=X[:, 0]).difference(1, 0).low < true


def test_classes_groups_and_their_order():
    X, codes = linear_data(900, n_features=1, n_classes=3, strength=1.0)
    size = pd.Categorical(
        np.resize(["small", "large", "small", "large", None], 900), ["small", "none", "large"]
    )
    X, ids = pd.DataFrame({"x": X[:, 0], "size": size}), np.arange(900) // 3
    counts = np.eye(3)[codes].reshape(-1, 3, 3).sum(axis=1)
    y = bag_targets(ids, counts=counts, classes=["a", "b", "c"])
    fitted = BagLikelihoodClassifier().fit(X, y)
    means = fitted.group_means(X, y, by="size")
    frame = means.to_frame()
    assert list(frame) == ["value", "low", "high"] and frame.index[3] == ("large", "a")
    posterior = pd.DataFrame(fitted.posterior_proba(X, y)).groupby(size, observed=True).mean()
    assert_allclose(means.value, posterior)
    one = fitted.group_means(X, y, by=size, pos_label="b").difference("small", "large")
    assert one.low == pytest.approx(means.difference("small", "large").low[1])
    whole = fitted.group_means(X, y)
    assert_allclose([whole.low[0], whole.high[0]], [counts.mean(axis=0) / 3] * 2, atol=1e-4)
    assert "class c" in repr(means)
    ax = means.plot(pytest.importorskip("matplotlib.figure").Figure().subplots())
    assert_allclose(ax.lines[2].get_xdata(), means.value[:, 2])

    for by, message in [("sise", "not a column"), (ids[1:], "900"), (X["size"][::-1], "reindex")]:
        with pytest.raises(ValueError, match=message):
            fitted.group_means(X, y, by=by)
    with pytest.raises(ValueError, match="'small', 'large'"):
        means.difference("small", "medium")
    with pytest.raises(ValueError, match="pos_label"):
        fitted.group_means(X, y, pos_label="d")


def test_a_survey_shares_totals_out_by_the_slopes_within_bags():
    errors = []
    for rng in map(np.random.default_rng, range(5)):
        ids, make_up = np.arange(10_000) // 50, rng.beta(2, 2, 200).repeat(50)
        group = 1.0 * (rng.random(10_000) < make_up)
        labels = 1 * (0.5 * group + 3 * (make_up - 0.5) > rng.logistic(size=10_000))
        asked = np.where(rng.random(10_000) < 0.1, labels, np.nan)
        X, y = group[:, None], bag_targets(ids, counts=np.bincount(ids, labels), labels=asked)
        gap = BagLikelihoodClassifier().fit(X, y).group_means(X, y, by=group).difference(1, 0)
        errors.append(gap.value - labels[group == 1].mean() + labels[group == 0].mean())
    # Each has a standard error of 0.03. The survey's own slope would give an error of 0.09.
    assert abs(np.mean(errors)) < 0.035
