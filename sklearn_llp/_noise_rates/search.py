"""Estimating the noise with any model: score the rows, and fit the noise to those scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.hashing import row_hashes
from sklearn_llp._bags.table import Bags
from sklearn_llp._fitting.cross_fit import cross_fit, cross_predict
from sklearn_llp._noise_rates.answers import AnswerSearch, Judged
from sklearn_llp._noise_rates.flips import MIN_GAIN, BinnedFlipsProblem, FlipsProblem
from sklearn_llp._noise_rates.rate_warnings import warn_that_no_noise_is_assumed
from sklearn_llp._noise_rates.scores import FEWEST_DISTINCT, grouped_folds, ridge_scores
from sklearn_llp._objectives import link
from sklearn_llp._objectives.annotators import fit_annotators
from sklearn_llp._objectives.answers import before_any_fit
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.noisy import forward, is_clean
from sklearn_llp._training.data import InMemoryData, PreparedRows, given_rows, take_rows
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._linear.terms import is_matrix

_FEWEST_BAGS, _N_FOLDS = 40, 3
#: The most labels, and the most rows in bags, that a noise matrix is estimated from.
_MOST_LABELS, _MOST_ROWS = 20_000, 100_000
#: The labels on which a model of all rows is compared with a more flexible one.
_CHECKED_LABELS = 4000
#: With many bags for each coefficient, a linear model fits little of the noise. Labels show their
#: plateaus so finely that they need very many.
_MANY, _VERY_MANY = 20, 200
#: The most fits under the noise, and a change in the rates that is not worth another.
_MOST_REFITS, _SETTLED = 3, 0.015


class NoiseEstimate(NamedTuple):
    """A noise matrix, and whether the data show it. If they do not, it holds no noise."""

    matrix: Array
    is_shown: bool
    #: A fit to all the labels under this matrix, if the search has made one.
    fitted: Fitted | None = None


class _Scored(NamedTuple):
    scores: Array
    bags: Bags
    #: The fit that gave the scores, if it saw all these bags.
    fitted: Fitted | None = None


@dataclass(frozen=True)
class NoiseSearch:
    """Fits of one model, by which to find the noise."""

    model: Model
    #: Trains the model on some data, under a likelihood that holds the noise.
    train: Callable[..., Fitted]
    seed: int

    def flips(self, data: InMemoryData) -> NoiseEstimate:
        """Start from no noise, and keep only noise that the data show."""
        bags, clean = data.bags, np.eye(data.bags.n_classes)
        if bags.total_bags < _FEWEST_BAGS or np.count_nonzero(bags.prior > 0) < 2:
            return NoiseEstimate(clean, False)
        is_binary = bags.n_classes == 2 and bags.observed.is_exact
        is_large = bags.n_rows > (_MOST_LABELS if bags.are_labels else _MOST_ROWS)
        if (
            is_binary
            and is_large
            and self._bags_per_coefficient(data) >= (_VERY_MANY if bags.are_labels else _MANY)
        ):
            return self._flips_of_all(data) or self._flips_of_sample(data)
        return self._flips_of_sample(data)

    def _flips_of_all(self, data: InMemoryData) -> NoiseEstimate | None:
        """Score every row by a linear model. Give None if that is too simple for the classes."""
        bags, plain = data.bags, likelihood_of(data.bags.observed)
        logits = self.train((bags.are_labels and data.sample) or data, plain).logits(data.X)
        if bags.are_labels:
            some = bags.select(np.arange(bags.n_bags) % (bags.n_bags // _CHECKED_LABELS) == 0)
            rows = take_rows(data.X, some.rows)
            groups = np.unique(row_hashes(rows, self.seed), return_inverse=True)[1]
            scores = [_as_scores(logits[some.rows]), *self._ridge_scores(rows, some.bags, groups)]
            if FlipsProblem(scores, some.bags).with_noise().is_stacked:
                return None
        problem = BinnedFlipsProblem(logits, bags)
        without, found = problem.without_noise(), problem.with_noise()
        if found.loss < without.loss - MIN_GAIN and found.is_anchored(without, problem.copies):
            return NoiseEstimate(found.matrix, True)
        return NoiseEstimate(np.eye(2), without.has_anchors(problem.copies))

    def _flips_of_sample(self, data: InMemoryData) -> NoiseEstimate:
        bags, clean = data.bags, np.eye(data.bags.n_classes)
        data, groups = self._distinct_labels(data) if bags.are_labels else (self._some(data), None)
        plain = likelihood_of(data.bags.observed)
        own = self._own_scores(data, plain, groups)
        if own is None:
            return NoiseEstimate(clean, False)
        scores = [own.scores]
        if groups is not None and "any_objective" in self.model._accepts:
            scores += self._ridge_scores(data.X, data.bags, groups)
        problem = FlipsProblem(scores, own.bags)
        without, found = problem.without_noise(), problem.with_noise()
        has_plateau = found.is_anchored(without, problem.copies)
        has_plateau &= found.loss < without.loss + MIN_GAIN
        is_slight = np.abs(found.matrix - clean).max() < _SETTLED
        # A fit under the noise ranks the rows better, and does not bend to draw the plateaus.
        is_cheap = self._bags_per_coefficient(data) >= _MANY
        for _ in range(_MOST_REFITS if is_cheap and has_plateau and not is_slight else 0):
            earlier = found.matrix
            again = self._own_scores(data, forward(earlier, plain), groups)
            assert again
            found = problem.with_noise(own_scores=again.scores)
            if np.abs(found.matrix - earlier).max() < _SETTLED:
                break
        if has_plateau and found.loss < without.loss - MIN_GAIN:
            return NoiseEstimate(found.matrix, True)
        is_whole = bags.are_labels and np.isclose(data.bags.total_bags, bags.total_bags)
        is_shown = without.has_anchors(problem.copies)
        return NoiseEstimate(clean, is_shown, own.fitted if is_whole else None)

    def annotators(self, data: InMemoryData) -> Judged:
        """Start from the annotators' agreement, then also judge them by held-out predictions."""
        answers = data.bags.observed
        found = fit_annotators(answers, data.bags.bag_copies)
        if len(answers.annotators) == 1 and not found.is_rule.all():  # a column of labels
            by_row = answers.marks[data.bags.index]
            answered = np.flatnonzero(np.diff(by_row.indptr))
            weights = None if data.bags.weights is None else data.bags.row_copies[answered]
            labels = Bags.from_labels(by_row.indices, answers.n_classes, weights)
            rows = take_rows(data.X, answered)
            flips = self.flips(InMemoryData(rows, labels))
            if np.all(answers.trusted < 0):
                if not flips.is_shown:
                    warn_that_no_noise_is_assumed()
                return Judged(replace(found, matrices=flips.matrix.clip(min=1e-9)[None]))
            if is_clean(flips.matrix):  # the scores would only mistake overlap for noise
                return Judged(before_any_fit(found, answers.marks))

        def score(likelihood: Likelihood) -> Array | None:
            train = partial(self.train, likelihood=likelihood)
            out_of_fold = cross_predict(train, data, n_folds=_N_FOLDS, seed=self.seed)
            return out_of_fold and _as_scores(out_of_fold.by_row(data.bags.n_rows))

        return AnswerSearch(data.bags, score, compares=self.model._is_linear).run(found)

    def _own_scores(
        self, data: InMemoryData, likelihood: Likelihood, groups: Array | None
    ) -> _Scored | None:
        """Score the rows, out of fold unless they are very many. Give None if they are too few."""
        bags, train = data.bags, partial(self.train, likelihood=likelihood)
        if self._bags_per_coefficient(data) >= (_MANY if groups is None else _VERY_MANY):
            fitted = train(data)
            return _Scored(_as_scores(fitted.logits(data.X)), bags, fitted)
        if groups is not None:
            codes = bags.soft_labels.argmax(axis=1)
            folds = grouped_folds(groups, codes, bags.bag_copies, _N_FOLDS)
            return _Scored(_as_scores(cross_fit(train, data, folds).by_row(bags.n_rows)), bags)
        out_of_fold = cross_predict(train, data, n_folds=_N_FOLDS, seed=self.seed)
        if out_of_fold is None:
            return None
        return _Scored(_as_scores(out_of_fold.predictions.X), out_of_fold.predictions.bags)

    def _ridge_scores(self, X: Any, bags: Bags, groups: Array) -> list[Array]:
        rows = X if isinstance(X, PreparedRows) else self.model._rows_for_pilot(X)
        return ridge_scores(rows, groups, bags.by_weight(bags.soft_labels), self.seed)

    def _bags_per_coefficient(self, data: InMemoryData) -> float:
        """Give zero for a flexible model, and for a table, which may have very many terms."""
        if not (self.model._is_linear and is_matrix(data.X)):
            return 0.0
        return data.bags.total_bags / (data.X.shape[1] * data.bags.n_outputs)

    def _distinct_labels(self, data: InMemoryData) -> tuple[InMemoryData, Array | None]:
        """Merge equal labelled rows, and keep a sample. Also number the groups of equal features.

        Neither depends on the order of the rows, or on whether copies were given as weights.
        """
        bags, hashes = data.bags, row_hashes(given_rows(data.X), self.seed)
        codes = bags.soft_labels.argmax(axis=1)
        keys = hashes + codes.astype(np.uint64)
        _, rows, members = np.unique(keys, return_index=True, return_inverse=True)
        rows, copies = rows[:_MOST_LABELS], np.bincount(members, bags.bag_copies)[:_MOST_LABELS]
        groups = np.unique(hashes[rows], return_inverse=True)[1]
        labels = Bags.from_labels(codes[rows], bags.n_classes, None if all(copies == 1) else copies)
        are_many = groups.max() >= FEWEST_DISTINCT
        return InMemoryData(take_rows(data.X, rows), labels), groups if are_many else None

    def _some(self, data: InMemoryData) -> InMemoryData:
        bags = data.bags
        n_kept = max(_MOST_ROWS * bags.n_bags // bags.n_rows, 10 * _FEWEST_BAGS)
        if n_kept >= bags.n_bags:
            return data
        return data.subset(bags.select(np.argsort(data.content_order(self.seed)) < n_kept))


def _as_scores(logits: Array) -> Array:
    """Give log-probabilities, (n, C). A class that training lacked does not swamp them."""
    return link.log_probabilities(NumPy, logits).clip(min=-20)
