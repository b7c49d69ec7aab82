"""Fitting flipped labels to fixed scores, and telling flips from overlap.

Where a class is all but certain, its labels are still wrong at its noise rate. So the chance of a
label levels off short of 0 and 1 as the score grows, and those levels are the rates. Such rows are
the anchor points of Liu and Tao (2016).

People also confuse a row with the classes that it resembles. So in general a row of true class i,
whose classes have the probabilities p, is labelled j in proportion to odds[i, j] · p_j^β. With a
resemblance β of zero, that is a noise matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import Likelihood, likelihood_of
from sklearn_llp._objectives.calibration import Calibrated, Noise, fit_with_scores
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.effect_size import allowing_for_effect

#: A difference in log-likelihood that tells two fits apart.
MIN_GAIN = 2.0
#: A gain that clean labels hardly ever give by chance, and the plateau that is enough beside it.
#: Large bags need it: without it, a million flipped rows in bags of 32 lose five points.
_CLEAR_GAIN, SHORT_PLATEAU = 8.0, 0.3
#: The probability from which a row's class is all but certain, the rate at which such rows clearly
#: lie on a plateau, and the least sum of the shares of all flips and of all rows that are on one.
_CERTAIN, _PLAIN_RATE, _ANCHORED = 0.9, 0.05, 0.5
#: The prior: how far the log-odds of errors stray from their mean, and the cost of that mean.
_SPREAD, _COST_OF_ODDS = 2.0, 2.0
#: The bounds on a wrong label's chance, over the right one's, and the rate that a fit starts from.
_LOWEST_ODDS, _HIGHEST_ODDS, _STARTING_RATE = 1e-6, 0.98, 0.2
_NEGLIGIBLE = 1e-4

#: From each row's chance of each label, (C, n), to the loss and its gradient.
RecordedLoss: TypeAlias = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True, eq=False)
class Flips:
    """The odds of each label for each true class, beside the rows' probabilities, (C, n)."""

    odds: Array
    proba: Array
    resemblance: float = 0.0
    #: The negative log posterior.
    loss: float = np.inf
    #: Whether the first scores alone fitted clearly worse than with the others.
    is_stacked: bool = False

    @property
    def matrix(self) -> Array:
        """The noise matrix, if there is no resemblance."""
        odds = np.where(self.odds > _NEGLIGIBLE, self.odds, 0)
        return odds / odds.sum(axis=1, keepdims=True)

    def factors(self) -> tuple[Array, Array]:
        """Give p^β, and each true class's normaliser."""
        if not self.resemblance:
            return np.ones_like(self.proba), self.odds.sum(axis=1, keepdims=True)
        pulls = self.proba**self.resemblance
        return pulls, self.odds @ pulls

    def posterior(self, labels: Array) -> Array:
        """Give the true classes' probabilities, (n, C), given the rows' labels."""
        joint = self.proba * self.odds[:, labels] / self.factors()[1]
        return (joint / joint.sum(axis=0)).T

    def has_plateau(self, copies: Array, least: float = _ANCHORED) -> bool:
        """Say whether this noise shows on certain rows, where overlap could not pass for it."""
        pulls, totals = self.factors()
        flips = copies * self.proba * (1 - pulls / totals)
        is_certain, rows = self.proba > _CERTAIN, copies * self.proba
        is_noisy = np.minimum(flips.sum(axis=1) / rows.sum(axis=1) / _PLAIN_RATE, 1)
        # A plateau is convincing if it holds many of the flips, or many of the rows.
        of_flips = flips[is_certain].sum() / flips.sum()
        of_rows = is_noisy @ np.sum(rows * is_certain, axis=1) / copies.sum()
        return bool(of_flips + of_rows > least)

    def is_anchored(self, clean: "Flips", copies: Array) -> bool:
        """Do `has_plateau`, but ask less of a model that fits the noise well, and needs no help."""
        is_clear = self.loss < clean.loss - _CLEAR_GAIN and not self.is_stacked
        return self.has_plateau(copies, SHORT_PLATEAU if is_clear else _ANCHORED)

    def has_anchors(self, copies: Array) -> bool:
        """Say whether every common class has enough certain rows to show any flips."""
        sizes = self.proba @ copies
        return bool(np.all((self.certain_shares(copies) > 1 / 4) | (sizes < sizes.max() / 50)))

    def certain_shares(self, copies: Array) -> Array:
        """Give the share of each class's rows that are all but certain."""
        return (self.proba * (self.proba > _CERTAIN)) @ copies / (self.proba @ copies)


class FlipsProblem:
    """Scores, each (n, C), beside the bags. The first are logits of the recorded classes."""

    def __init__(self, scores: Sequence[Array], bags: Bags) -> None:
        self._scores, self._bags, self.copies = scores, bags, bags.row_copies
        self._of_recorded: RecordedLoss
        if bags.are_labels:
            counts = np.ascontiguousarray(bags.by_weight(bags.soft_labels).T)
            self._of_recorded = partial(_label_loss, counts=counts)
        else:
            likelihood = with_effect(likelihood_of(bags.observed), _effect(scores[0], bags))
            likelihood = likelihood.for_training().prepare(bags)
            self._of_recorded = partial(_bag_loss, likelihood=likelihood, bags=bags)

    def without_noise(self) -> Flips:
        def loss(proba: Array, params: Array) -> tuple[float, Array, Array]:
            value, gradient = self._of_recorded(proba)
            return value, proba * gradient, params

        fit = self._fit(Noise(loss, np.zeros(0), np.zeros(0)), self._scores)
        return Flips(np.eye(len(fit.proba)), fit.proba, 0.0, fit.loss)

    def with_noise(self, resemblance: float = 0.0, own_scores: Array | None = None) -> Flips:
        """Fit the noise. `own_scores` take the place of the first scores."""
        width = self._bags.n_classes
        start = np.full(width * (width - 1), _STARTING_RATE / (1 - _STARTING_RATE) / (width - 1))
        loads = start * self.copies.sum() / width / 2
        bounds = np.log(_LOWEST_ODDS), np.log(_HIGHEST_ODDS)
        noise = Noise(partial(self.loss, resemblance=resemblance), np.log(start), loads, bounds)
        own, others = self._scores[0] if own_scores is None else own_scores, self._scores[1:]
        fit, is_needed = self._fit(noise, [own]), False
        if others:
            # They can draw a part of a plateau themselves, so they count only if they are needed.
            stacked = self._fit(noise, [own, *others])
            is_needed = stacked.loss < fit.loss - MIN_GAIN
            fit = stacked if is_needed else fit._replace(loss=min(fit.loss, stacked.loss))
        return Flips(_odds(fit.params, width), fit.proba, resemblance, fit.loss, is_needed)

    def loss(self, proba: Array, logs: Array, resemblance: float) -> tuple[float, Array, Array]:
        """Do the work of `Noise.loss`, for the logarithms of the odds of errors."""
        odds, is_wrong = _odds(logs, len(proba)), ~np.eye(len(proba), dtype=bool)
        pulls, totals = Flips(odds, proba, resemblance).factors()
        shares = proba / totals
        recorded = pulls * (odds.T @ shares)
        loss, by_recorded = self._of_recorded(recorded)
        pulled = by_recorded * pulls
        by_log_proba = shares * (odds @ pulled)
        by_totals = -by_log_proba / totals
        by_logs = (odds * (shares @ pulled.T + by_totals @ pulls.T))[is_wrong]
        if resemblance:
            by_log_proba += resemblance * (by_recorded * recorded + pulls * (odds.T @ by_totals))
        strays, costs = (logs - logs.mean()) / _SPREAD, _COST_OF_ODDS * odds[is_wrong] / len(odds)
        loss += strays @ strays / 2 + costs.sum()
        return loss, by_log_proba, by_logs + costs + strays / _SPREAD

    def _fit(self, noise: Noise, scores: Sequence[Array]) -> Calibrated:
        return fit_with_scores(noise, scores, self.copies, self._bags.positive_prior)


class BinnedFlipsProblem(FlipsProblem):
    """The same for one score of two classes and exact counts, at the cost of its few hundred bins.

    Bags are judged by their expected counts, which is nearly all that large ones tell.
    """

    def __init__(self, logits: Array, bags: Bags) -> None:
        steps = np.round(40 * np.arcsinh(logits[:, 0].clip(-50, 50))).astype(np.intp)
        bins = steps - steps.min()
        levels = np.sinh(np.arange(steps.min(), steps.max() + 1) / 40)
        self._scores, self._bags = [np.outer(levels, [0, 1])], bags
        self.copies = np.bincount(bins, bags.row_copies)
        counts = bags.by_weight(bags.observed.counts).T
        if bags.are_labels:
            counts = np.array([np.bincount(bins, each) for each in counts])
            self._of_recorded = partial(_label_loss, counts=counts)
            return
        effect = _effect(np.outer(logits, [0, 1]), bags)
        counts = counts / (1 + effect**2 * bags.sizes * bags.prior.prod())
        shares = bags.multiplicities / bags.spread(bags.sizes)
        members = sparse.csr_array((shares, (bags.index, bins)))

        def loss(recorded: Array) -> tuple[float, Array]:
            value, gradient = _label_loss((members @ recorded.T).T, counts)
            return value, (members.T @ gradient.T).T

        self._of_recorded = loss


def _effect(scores: Array, bags: Bags) -> float:
    """Flips make counts vary more, so the spread of natural bags must not be left to them."""
    logits = InMemoryData(link.logits_of(scores), bags)
    return allowing_for_effect(likelihood_of(bags.observed), logits)


def _odds(logs: Array, width: int) -> Array:
    odds = np.eye(width)
    odds[~np.eye(width, dtype=bool)] = np.exp(logs)
    return odds


def _label_loss(recorded: Array, counts: Array) -> tuple[float, Array]:
    return -float(np.vdot(counts, np.log(recorded))), -counts / recorded


def _bag_loss(recorded: Array, likelihood: Likelihood, bags: Bags) -> tuple[float, Array]:
    loss, gradient = likelihood(link.logits_of(np.log(recorded.T)), bags)
    return float(loss), link.with_both_classes(NumPy, gradient).T / recorded
