"""Fitting the noise matrix to fixed scores.

Where a class is all but certain, its labels are still wrong at its noise rate. So the chance of a
label levels off short of 0 and 1 as the score grows, and the heights of those plateaus are the
rates. They are fitted by the likelihood of softmax(scale · score + offsets) @ T.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.noisy import Forward

#: The log-likelihood that each rate must gain.
_PRICE = 2.0
#: A gain over no noise that clean labels hardly ever give by chance.
_CLEAR_GAIN = 8.0
#: The most that a wrong label's chance may be, over the right one's.
_HIGHEST_ODDS = 0.98
_STARTING_RATES = (0.05, 0.3)
_NEGLIGIBLE = 1e-4
#: The share of rows whose classes may lack a plateau, with two classes and with more.
_MINORITY_OF_TWO, _MINORITY = 0.15, 0.5


@dataclass(frozen=True, eq=False)
class MatrixFit:
    """A noise matrix, the scores' calibration under it, and the negative log-likelihood."""

    matrix: Array
    scale: float
    offsets: Array
    loss: float
    price: float = 0.0
    #: How much lower the loss is than that of no noise.
    gain: float = 0.0

    @property
    def cost(self) -> float:
        return self.loss + self.price

    @property
    def is_doubtful(self) -> bool:
        """Whether the rates are unequal enough to move the boundary, on narrow evidence."""
        return bool(np.ptp(np.diag(self.matrix)) > 0.1 and self.gain < _CLEAR_GAIN)

    def calibrated(self, logits: Array) -> Array:
        return self.scale * logits + self.offsets


def fit_matrix(logits: Array, bags: Bags) -> tuple[MatrixFit, Array | None]:
    """Give the best of no noise, one rate, and a whole matrix, charging for each rate.

    If no noise wins only narrowly against high rates, also give their matrix, as a hint.
    """
    logits, bags = _condensed(logits, bags)
    wrong = 1 - np.eye(bags.n_classes)
    entries = np.eye(wrong.size)[wrong.ravel() > 0]
    clean = _fit(logits, bags, entries[:0], _start(0.0, bags))
    starts = (_start(rate, bags) for rate in _STARTING_RATES)
    one_rate = min(
        (_fit(logits, bags, wrong.reshape(1, -1), start) for start in starts),
        key=lambda fit: fit.loss,
    )
    whole = _fit(logits, bags, entries, one_rate)
    whole, candidates = _priced(whole), [clean]
    if _is_minority(_unsupported(one_rate, logits, bags), one_rate, logits, bags):
        candidates.append(replace(one_rate, price=_PRICE))
    candidates += _supported_part(whole, entries, logits, bags)
    best = min(candidates, key=lambda fit: fit.cost)
    matrix = np.where(best.matrix > _NEGLIGIBLE, best.matrix, 0)
    is_near_miss = best is clean and whole.loss < clean.loss - whole.price / 4
    hint = whole.matrix if is_near_miss and np.diag(whole.matrix).min() < 0.9 else None
    matrix /= matrix.sum(axis=1, keepdims=True)
    return replace(best, matrix=matrix, gain=clean.loss - best.loss), hint


def pins_rates(fit: MatrixFit, logits: Array, bags: Bags) -> bool:
    """Say whether every class has a plateau, and much higher rates fit clearly worse."""
    logits, bags = _condensed(logits, bags)
    if not _has_plateau(fit, logits, bags)[bags.prior > 0].all():
        return False
    noisier = replace(fit, matrix=0.7 * fit.matrix + 0.3 / bags.n_classes)
    return _fit(logits, bags, np.zeros((0, fit.matrix.size)), noisier).loss > fit.loss + _PRICE


def _has_plateau(fit: MatrixFit, logits: Array, bags: Bags) -> Array:
    """Say for each class whether enough rows are nearly certain to be of it."""
    proba = link.probabilities(NumPy, fit.calibrated(logits))
    certain = bags.by_row_weight(proba > 0.9).sum(axis=0)
    return certain >= np.maximum(10, 0.03 * bags.by_row_weight(proba).sum(axis=0))


def _unsupported(fit: MatrixFit, logits: Array, bags: Bags) -> Array:
    """Mark high rates that are read off no plateau: classes that merely overlap give them."""
    return ~_has_plateau(fit, logits, bags) & (np.diag(fit.matrix) <= 0.9)


def _is_minority(classes: Array, fit: MatrixFit, logits: Array, bags: Bags) -> bool:
    """Say whether the marked classes have so few rows that the others' rates stand without them."""
    totals = bags.by_row_weight(link.probabilities(NumPy, fit.calibrated(logits))).sum(axis=0)
    most = _MINORITY_OF_TWO if bags.n_classes == 2 else _MINORITY
    return bool(totals[classes].sum() < most * bags.total_size)


def _supported_part(fit: MatrixFit, entries: Array, logits: Array, bags: Bags) -> list[MatrixFit]:
    """Refit a whole matrix with its unsupported rates at zero. Give none if they are too many."""
    dropped = np.zeros(bags.n_classes, bool)
    while (unsupported := _unsupported(fit, logits, bags)).any():
        dropped |= unsupported
        if not _is_minority(dropped, fit, logits, bags):
            return []
        start = replace(fit, matrix=np.where(dropped[:, None], np.eye(bags.n_classes), fit.matrix))
        fit = _fit(logits, bags, entries[~np.repeat(dropped, bags.n_classes - 1)], start)
    return [_priced(fit)]


def _priced(fit: MatrixFit) -> MatrixFit:
    n_rates = int(np.sum(fit.matrix > _NEGLIGIBLE)) - len(fit.matrix)
    return replace(fit, price=_PRICE * max(2, n_rates))


def _start(rate: float, bags: Bags) -> MatrixFit:
    n_classes = bags.n_classes
    matrix = np.where(np.eye(n_classes), 1 - rate, rate / (n_classes - 1))
    return MatrixFit(matrix, 1 / (1 - 2 * rate), np.zeros(bags.n_outputs), np.inf)


def _fit(logits: Array, bags: Bags, patterns: Array, start: MatrixFit) -> MatrixFit:
    """Maximise the likelihood over the calibration, and over one value for each pattern.

    A pattern, (C·C,), marks entries of T that share their odds against their row's diagonal.
    Entries in no pattern keep the odds that they start with.
    """
    n_classes, n_outputs, total = bags.n_classes, bags.n_outputs, bags.total_bags
    # Centred scores keep the scale and the offsets apart.
    centre = bags.by_row_weight(logits).sum(axis=0) / bags.total_size
    logits = logits - centre
    first_odds = (start.matrix / np.diag(start.matrix)[:, None]).ravel()
    fixed_odds = first_odds * (1 - patterns.sum(axis=0))

    def unpack(point: Array) -> tuple[float, Array, Array, Array]:
        odds = (fixed_odds + point[1 + n_outputs :] @ patterns).reshape(n_classes, -1)
        totals = odds.sum(axis=1, keepdims=True)
        return np.exp(point[0]), point[1 : 1 + n_outputs], odds / totals, totals

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        scale, offsets, matrix, totals = unpack(point)
        losses, by_logits, proba, by_noisy = Forward(matrix).evaluate_with_factors(
            scale * logits + offsets, bags
        )
        by_logits, by_matrix = bags.by_row_weight(by_logits), proba.T @ bags.by_row_weight(by_noisy)
        by_odds = (by_matrix - np.sum(by_matrix * matrix, axis=1, keepdims=True)) / totals
        # A standard normal prior on the log of the scale keeps the curve from becoming a step.
        by_scale = scale * np.sum(by_logits * logits) + point[0]
        gradient = np.concatenate([[by_scale], by_logits.sum(axis=0), patterns @ by_odds.ravel()])
        return (bags.by_weight(losses).sum() + point[0] ** 2 / 2) / total, gradient / total

    odds = patterns @ first_odds / patterns.sum(axis=1)
    result = minimize(
        loss_and_gradient,
        np.concatenate([[np.log(start.scale)], start.calibrated(centre), odds]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-3, 4)] + [(None, None)] * n_outputs + [(1e-6, _HIGHEST_ODDS)] * len(patterns),
        options={"maxiter": 100, "ftol": 1e-4 / total, "gtol": 1e-7, "maxcor": 20},
    )
    scale, offsets, matrix, _ = unpack(result.x)
    return MatrixFit(matrix, scale, offsets - scale * centre, result.fun * total)


def _condensed(logits: Array, bags: Bags) -> tuple[Array, Bags]:
    """Merge labels of two classes whose scores are nearly the same, which makes fits instant."""
    if not (bags.are_labels and link.is_binary(logits)):
        return logits, bags
    steps = np.round(100 * np.arcsinh(logits[:, 0]))
    keys, members = np.unique(2 * steps + bags.observed.counts[:, 1], return_inverse=True)
    weights = np.bincount(members, bags.weights).astype(float)
    merged = Bags.from_labels((keys % 2).astype(np.intp), 2, weights)
    return np.sinh(keys // 2 / 100)[:, None], merged
