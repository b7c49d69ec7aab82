"""Searches with metadata routing, interruptions, warnings, and scikit-learn's own defaults."""

import numpy as np
import pytest
import sklearn
from bag_helpers import linear_data, shares
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_llp import (
    BagLikelihoodClassifier,
    BagLikelihoodRegressor,
    NoisyLabelClassifier,
    bag_targets,
    combine_targets,
    pool_targets,
    total_targets,
)
from sklearn_llp.datasets import flip_labels
from sklearn_llp.metrics import bag_scorer
from sklearn_llp.model_selection import BagGridSearchCV, BagKFold, BagRandomizedSearchCV
from sklearn_llp.models import Linear

X, LABELS = linear_data(1200, strength=3)
IDS, WEIGHTS = np.arange(1200) // 4, 1.0 + np.arange(1200) % 3
COUNTS = np.bincount(IDS, LABELS)
GRID = {"model__l2": [1e7, 1]}


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.mark.parametrize("cv", [None, 4])
def test_routed_groups_reach_a_nested_search(cv):
    groups = np.arange(120) // 10

    def whole_groups(estimator, X, y):
        return float(np.all(np.unique(X, return_counts=True)[1] == 10))

    search = BagGridSearchCV(LogisticRegression(), {"C": [1]}, cv=cv, scoring=whole_groups)
    options = {"cv": BagKFold(2), "params": {"groups": groups}, "return_estimator": True}
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(search, groups[:, None], np.arange(120) % 2, **options)
    assert [each.best_score_ for each in result["estimator"]] == [1, 1]


def test_a_nested_search_is_never_scored_without_its_proportions():
    search = BagGridSearchCV(BagLikelihoodClassifier(), {"model__l2": [1]}, cv=2)
    options = {"cv": KFold(2), "params": {"proportions": COUNTS[IDS] / 4}}
    with sklearn.config_context(enable_metadata_routing=True):
        # scikit-learn 1.6 names set_fit_request here, whichever request is missing.
        with pytest.raises(UnsetMetadataPassedError, match="proportions"):
            cross_validate(search, X, IDS, **options)
        routed = cross_validate(search.set_score_request(proportions=True), X, IDS, **options)
    expected = cross_validate(search, X, bag_targets(IDS, counts=COUNTS), cv=KFold(2))
    assert routed["test_score"] == pytest.approx(expected["test_score"])


def test_the_price_of_a_noise_rate_ignores_the_scale_of_weights():
    search = BagGridSearchCV(NoisyLabelClassifier(Linear(1)), {"noise_rates": [0, 0.2]}, cv=2)
    search.fit(X, flip_labels(LABELS, 0.2, random_state=0), sample_weight=WEIGHTS / WEIGHTS.sum())
    assert search.best_params_ == {"noise_rates": 0.2}


def test_routed_proportions_reach_a_search_at_the_end_of_a_pipeline():
    search = BagRandomizedSearchCV(BagLikelihoodClassifier(), GRID, n_iter=2, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(StandardScaler(), search).fit(X, IDS, proportions=shares(IDS, LABELS))
    assert search.best_params_ == {"model__l2": 1}


@pytest.mark.parametrize("scoring", [None, "accuracy", ["roc_auc", "accuracy"]], ids=str)
def test_score_takes_weights(routing, scoring):
    model = BagLikelihoodClassifier()
    model = model.set_fit_request(sample_weight=True) if routing else model
    refit = "accuracy" if isinstance(scoring, list) else True
    search = BagGridSearchCV(model, {"model__l2": [1]}, cv=2, scoring=scoring, refit=refit)
    search.fit(X, LABELS, sample_weight=WEIGHTS)
    expected = accuracy_score(LABELS, search.predict(X), sample_weight=WEIGHTS)
    if scoring is None:
        expected = -log_loss(LABELS, search.predict_proba(X), sample_weight=WEIGHTS)
    assert search.score(X, LABELS, sample_weight=WEIGHTS) == pytest.approx(expected)


def test_an_interrupted_refit_leaves_the_search_as_it_was():
    def look(rows):
        assert (search.cv, search.scoring) == (2, None)
        if len(rows) == len(X):
            raise KeyboardInterrupt
        return rows

    pipeline = make_pipeline(FunctionTransformer(look), BagLikelihoodClassifier(Linear(1)))
    search = BagGridSearchCV(pipeline, {}, cv=2)
    search.fit(X[:400], IDS[:400], COUNTS[:100] / 4)
    before = dict(vars(search))
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, IDS, COUNTS / 4)
    assert vars(search).keys() == before.keys()
    assert all(getattr(search, name) is value for name, value in before.items())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("search", [GridSearchCV, BagGridSearchCV])
def test_losing_noise_rates_do_not_warn(search):
    pipeline = make_pipeline(NoisyLabelClassifier(Linear(1)))
    grid = {"noisylabelclassifier__noise_rates": [{0: 0.8}, 0.0]}
    assert search(pipeline, grid, cv=2).fit(X, LABELS).best_index_ == 1


@pytest.mark.parametrize(
    ("estimator", "name"),
    [(BagLikelihoodClassifier(), "proportions"), (BagLikelihoodRegressor(), "means")],
)
def test_our_splitters_stop_a_stock_search_that_has_the_ids_as_y(estimator, name):
    with pytest.raises(ValueError, match=r"same bag ids as groups.*BagGridSearchCV"):
        GridSearchCV(estimator, GRID, cv=BagKFold()).fit(
            X, IDS, groups=IDS, **{name: COUNTS[IDS] / 4}
        )


@pytest.mark.parametrize("offset", [0, 150, 10_000])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_regressor_never_scores_against_the_ids(offset, shuffle):
    values = np.rint(offset + 10 * X[:, 0] + 30 * X[:, 1] ** 2)
    means = (np.bincount(IDS, values) / 4)[IDS]
    for train, test in KFold(3, shuffle=shuffle, random_state=0 if shuffle else None).split(X):
        fitted = BagLikelihoodRegressor(Linear(1)).fit(X[train], IDS[train], means[train])
        with pytest.raises(ValueError, match=r"looks like the bag ids.*total_targets"):
            fitted.score(X[test], IDS[test])
        poor = r2_score(values[test], fitted.predict(-X[test]))
        assert fitted.score(-X[test], values[test]) == pytest.approx(poor) and poor < 0


def test_a_regressor_scores_folds_of_one_bag():
    ids = np.argsort(np.argsort(X[:, 0])) // 100
    y = total_targets(ids, np.bincount(ids, X[:, 0]))
    search = GridSearchCV(BagLikelihoodRegressor(), {"model__l2": [1e7, 1e-3]}, cv=BagKFold(12))
    assert search.fit(X[:, :1], y).best_index_ == 1
    assert search.best_score_ == pytest.approx(1, abs=0.01)


OTHER_TARGETS = {
    "pooled": lambda: pool_targets(IDS, COUNTS > 0),
    "withheld": lambda: bag_targets(IDS, counts=np.where(COUNTS < 2, np.nan, COUNTS), max_counts=1),
    "sampled": lambda: bag_targets(IDS, COUNTS / 4, population=8),
    "nested": lambda: combine_targets(
        bag_targets(IDS, counts=COUNTS), bag_targets(IDS // 5, shares(IDS // 5, LABELS))
    ),
}


@pytest.mark.parametrize("kind", OTHER_TARGETS)
def test_a_stock_search_scores_every_kind_of_target(kind):
    y = OTHER_TARGETS[kind]()
    search = GridSearchCV(BagLikelihoodClassifier(), GRID, cv=2).fit(X, y)
    assert search.best_params_ == {"model__l2": 1}
    if kind != "sampled":  # these counts are the rows' own, so they overstate a sample's signal
        truth = search.score(X, LABELS)
        assert search.score(X, y) == pytest.approx(truth, abs=0.06)
        assert bag_scorer("accuracy")(search, X, y) == pytest.approx(truth, abs=0.06)


@pytest.mark.filterwarnings("ignore::sklearn_llp.exceptions.BagWarning")
@pytest.mark.parametrize(("n_bags", "is_refused"), [(4, True), (7, True), (13, False), (47, False)])
def test_a_stock_search_on_sorted_bags_scores_every_fold_or_raises(n_bags, is_refused):
    ids = np.arange(len(X)) * n_bags // len(X)
    y = bag_targets(ids, shares(ids, LABELS))
    search = GridSearchCV(BagLikelihoodClassifier(bag_effect=0), {"model__l2": [1]})
    if is_refused:
        with pytest.raises(ValueError, match="BagKFold"):
            search.fit(X, y)
    else:
        assert np.isfinite(search.fit(X, y).best_score_)
