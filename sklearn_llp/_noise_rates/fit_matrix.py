"""Fitting the noise to fixed scores.

Where a class is all but certain, its labels are still wrong at its noise rate. So the chance of a
label levels off short of 0 and 1 as the score grows, and those levels are the rates.

People also confuse a row with the classes that it resembles. So in general a row of true class i,
whose classes have the probabilities p, is labelled j in proportion to odds[i, j] · p_j^β. With a
resemblance β of zero, that is a noise matrix.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from sklearn_llp._arrays import Array
from sklearn_llp._noise_rates.scored import Scored

#: The log-likelihood that each rate must gain.
PRICE = 1.0
#: A difference in log-likelihood that tells two fits apart.
MIN_LOG_LIKELIHOOD_GAP = 2.0
#: A gain in log-likelihood over no noise that clean labels hardly ever give by chance.
SIGNIFICANT_GAIN = 8.0
#: The prior: how far the log-odds of errors stray from their mean, and the cost of that mean.
_SPREAD, _COST_OF_ODDS = 2.0, 2.0
#: That of simulated labellers who see each row through noise.
RESEMBLANCE = 0.2
#: The most that a wrong label's chance may be, over the right one's.
_HIGHEST_ODDS = 0.98
_STARTING_RATES = (0.05, 0.3)
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class NoiseFit:
    """Odds of each label for each true class, and the scores' calibration under them."""

    odds: Array
    scale: float
    offsets: Array
    resemblance: float = 0.0
    #: The negative log-likelihood with the priors, and the price of the rates.
    loss: float = np.inf
    price: float = 0.0
    #: How much lower the loss is than that of no noise.
    gain: float = 0.0

    @classmethod
    def at_rate(cls, rate: float, n_classes: int, resemblance: float = 0.0) -> "NoiseFit":
        odds = np.where(np.eye(n_classes), 1.0, rate / (1 - rate) / (n_classes - 1))
        return cls(odds, 1 / (1 - 2 * rate), np.zeros(n_classes), resemblance)

    @property
    def cost(self) -> float:
        return self.loss + self.price

    @property
    def matrix(self) -> Array:
        """The noise matrix, if there is no resemblance."""
        odds = np.where(self.odds > _NEGLIGIBLE, self.odds, 0)
        return odds / odds.sum(axis=1, keepdims=True)

    def factors(self, scores: Array) -> tuple[Array, Array, Array]:
        """Give p, p^β and each true class's normaliser, from scores (C, G)."""
        proba = np.maximum(softmax(self.scale * scores + self.offsets[:, None], axis=0), 1e-100)
        pulls = proba**self.resemblance if self.resemblance else np.ones_like(proba)
        return proba, pulls, self.odds @ pulls

    def error_rate(self, scored: Scored) -> float:
        proba, pulls, totals = self.factors(scored.scores)
        return 1 - float(np.average((proba * pulls / totals).sum(axis=0), weights=scored.copies))

    def posterior(self, scores: Array, labels: Array) -> Array:
        """Give the true classes' probabilities, (n, C), from scores (C, n) and the labels."""
        proba, _, totals = self.factors(scores)
        joint = proba * self.odds[:, labels] / totals
        return (joint / joint.sum(axis=0)).T


def fit_noise(scored: Scored, resemblance: float = 0.0) -> tuple[NoiseFit, NoiseFit]:
    """Give the best of no noise, one rate and unequal rates at their prices. Also give the last."""
    n_classes = len(scored.scores)
    clean = _fit(scored, NoiseFit.at_rate(0.0, n_classes), "none")
    starts = [NoiseFit.at_rate(rate, n_classes, resemblance) for rate in _STARTING_RATES]
    one_rate = min((_fit(scored, each, "one") for each in starts), key=lambda fit: fit.loss)
    # No noise is a local optimum, which would hide the rate of a single class.
    whole = _fit(scored, one_rate if one_rate.loss < clean.loss - PRICE else starts[-1], "all")
    fits = [
        replace(fit, price=n_rates * PRICE, gain=clean.loss - fit.loss)
        for n_rates, fit in ((0, clean), (1, one_rate), (n_classes, whole))
    ]
    return min(fits, key=lambda fit: fit.cost), fits[-1]


def pins_rates(fit: NoiseFit, scored: Scored) -> bool:
    """Say whether a much higher rate fits clearly worse, for the class that is the least sure."""
    proba, noisier = fit.factors(scored.scores)[0], fit.matrix
    sure = proba**10 @ scored.copies + np.where(scored.counts.sum(axis=1) > 0, 0, np.inf)
    noisier[sure.argmin()] = 0.6 * noisier[sure.argmin()] + 0.4 / len(noisier)
    start = replace(fit, odds=noisier / np.diag(noisier)[:, None])
    return (
        _fit(scored, start, "none").loss > _fit(scored, fit, "none").loss + MIN_LOG_LIKELIHOOD_GAP
    )


def _fit(scored: Scored, start: NoiseFit, free: Literal["none", "one", "all"]) -> NoiseFit:
    """Maximise the posterior of the calibration, and of none, one or all of the odds."""
    n_classes, total = len(start.odds), float(np.abs(scored.counts).sum())
    is_wrong = ~np.eye(n_classes, dtype=bool)
    # Centred scores keep the scale and the offsets apart.
    centre = scored.scores @ scored.copies / scored.copies.sum()
    scores = scored.scores - centre[:, None]
    n_free = {"none": 0, "one": 1, "all": int(is_wrong.sum())}[free]

    def unpack(point: Array) -> NoiseFit:
        odds = start.odds.copy()
        if n_free:
            odds[is_wrong] = np.exp(point[-n_free:])
        return replace(start, odds=odds, scale=np.exp(point[0]), offsets=point[1 : 1 + n_classes])

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        fit = unpack(point)
        (proba, pulls, totals), odds = fit.factors(scores), fit.odds
        shares = proba / totals
        recorded = pulls * (odds.T @ shares)
        loss, by_recorded = scored.evaluate(recorded)
        by_log_proba = shares * (odds @ (by_recorded * pulls))
        by_totals = -by_log_proba / totals
        by_log_odds = (odds * (shares @ (by_recorded * pulls).T + by_totals @ pulls.T))[is_wrong]
        if fit.resemblance:
            by_log_proba += fit.resemblance * (
                by_recorded * recorded + pulls * (odds.T @ by_totals)
            )
        by_logits = by_log_proba - proba * by_log_proba.sum(axis=0)
        # A standard normal prior on the log of the scale keeps the curve from becoming a step.
        loss += point[0] ** 2 / 2
        gradient = [[fit.scale * np.vdot(by_logits, scores) + point[0]], by_logits.sum(axis=1)]
        if n_free:
            logs = point[-n_free:]
            strays, costs = (
                (logs - logs.mean()) / _SPREAD,
                _COST_OF_ODDS * odds[is_wrong] / n_classes,
            )
            loss += strays @ strays / 2 + costs.sum()
            gradient.append(
                (by_log_odds + costs).reshape(n_free, -1).sum(axis=1) + strays / _SPREAD
            )
        return loss / total, np.concatenate(gradient) / total

    # Odds near zero have no gradient to come back by.
    logs = np.log(np.maximum(start.odds[is_wrong][:n_free], 0.02 / (n_classes - 1)))
    result = minimize(
        loss_and_gradient,
        np.concatenate([[np.log(start.scale)], start.offsets + start.scale * centre, logs]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-3, 4)] + [(None, None)] * n_classes + [(-14, np.log(_HIGHEST_ODDS))] * n_free,
        options={"maxiter": 150, "ftol": 1e-4 / total, "gtol": 1e-7, "maxcor": 20},
    )
    fit = unpack(result.x)
    return replace(fit, offsets=fit.offsets - fit.scale * centre, loss=result.fun * total)
