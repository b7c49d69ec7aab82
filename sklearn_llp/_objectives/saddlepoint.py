"""The saddlepoint, or tilt: the offset λ that makes a bag's expected counts the observed ones.

λ minimises the convex function Σ_i logsumexp(z_i + λ) − λ·c + ½s²‖λ‖², where s² is the variance
of any noise on the counts. The approximation built on it is that of Daniels (1954).
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from sklearn_llp._arrays import Array, NumPy, State
from sklearn_llp._bags.table import Bags
from sklearn_llp._memory import MOST_CLASSES_IN_BAG, check_at_most, check_memory
from sklearn_llp._objectives import link
from sklearn_llp._objectives.count_noise import count_noise

#: An offset that rules a class out. Unlike infinity, it can be multiplied by a count of zero.
RULED_OUT = -1e30
_TINY = 1e-30
_MAX_STEPS = 200

#: The terms of the function above that hold the counts. From offsets, (B, C), it gives their
#: value, (B,), and their first and second derivatives, (B, C).
CountTerms: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]


class Tilt(NamedTuple):
    """The solution for each bag. For two classes, all shapes lose their class axes."""

    offsets: Array  # λ, (B, C)
    proba: Array  # q, the probabilities at z + λ, (n, C)
    hessian: Array  # the covariance of the counts under q, plus the noise's, (B, C, C)


def tilt_binary(
    logits: Array, counts: Array, bags: Bags, odds: Array | None = None, slack: float = 0.0
) -> Tilt:
    """Solve Σσ(z + λ) + s²λ = c by Newton's method, inside a shrinking bracket.

    `logits`, (n,), and `counts`, (B,), are those of each bag's rarer class. A caller that has the
    `odds` of logits that are already `link.bounded` can save their cost. A `slack` allows a
    rougher answer, as a share of one plus the count.
    """
    if odds is None:
        logits = link.bounded(bags.xp, logits)
        odds = bags.xp.exp(logits)
    xp, sizes, noise = bags.xp, bags.sizes, count_noise(bags)
    exact = noise <= 0
    empty = exact & (counts <= 0)
    tolerance = _tolerance(bags, counts) + slack * (1 + xp.abs(counts))

    def log_odds(count: Array) -> Array:
        return xp.log(xp.maximum(count, _TINY) / xp.maximum(sizes - count, _TINY))

    def moments(offsets: Array) -> State:
        # One exponential for each bag, where a sigmoid would take one for each row.
        tilted = odds * bags.spread(xp.exp(offsets))
        proba = tilted / (1 + tilted)
        return proba, bags.total(proba), bags.total(proba * (1 - proba)) + noise

    def excess(offsets: Array, expected: Array) -> Array:
        return expected + noise * offsets - counts

    def unfinished(offsets: Array, _low: Array, _high: Array, *at: Array) -> Array:
        return xp.any(xp.abs(excess(offsets, at[1])) > tolerance)

    def step(offsets: Array, low: Array, high: Array, *at: Array) -> State:
        _, expected, variance = at
        surplus = excess(offsets, expected)
        low = xp.where(surplus < 0, offsets, low)
        high = xp.where(surplus > 0, offsets, high)
        # The count's log-odds is nearly linear in λ, so Newton's method is faster on it.
        on_odds = (log_odds(expected) - goal) * expected * (1 - expected / sizes)
        newton = offsets - xp.where(exact, on_odds, surplus) / xp.maximum(variance, _TINY)
        # A longer step than bisection's could bounce between the bracket's ends for ever.
        trusted = (low < newton) & (newton < high) & (xp.abs(newton - offsets) < (high - low) / 2)
        guarded = xp.where(trusted & (variance > _TINY), newton, (low + high) / 2)
        offsets = xp.where(xp.abs(surplus) > tolerance, guarded, offsets)
        return offsets, low, high, *moments(offsets)

    goal = log_odds(counts)
    some_noise = xp.where(exact, xp.ones_like(noise), noise)
    low = xp.where(exact, goal - xp.max(logits), (counts - sizes) / some_noise) - 1
    high = xp.where(exact, goal - xp.min(logits), counts / some_noise) + 1
    high = xp.minimum(high, 1.3 * link.logit_limit(xp, logits))
    start = xp.where(empty, RULED_OUT + xp.zeros_like(low), xp.clip(xp.zeros_like(low), low, high))
    state = xp.while_loop(unfinished, step, (start, low, high, *moments(start)), _MAX_STEPS)
    return Tilt(state[0], state[3], state[5])


def observed_terms(bags: Bags) -> CountTerms:
    """Hold the expected counts to the observed ones, as loosely as their noise allows."""
    xp, noise = bags.xp, count_noise(bags)[:, None]

    def terms(offsets: Array) -> tuple[Array, Array, Array]:
        value = xp.sum(offsets * (noise * offsets / 2 - bags.observed.counts), axis=1)
        return value, noise * offsets - bags.observed.counts, noise * xp.ones_like(offsets)

    return terms


def possible_classes(bags: Bags) -> Array:
    """Mark the classes that a bag may hold, (B, C), with ones."""
    return bags.xp.cast(
        (bags.observed.counts > 0) | (count_noise(bags)[:, None] > 0), bags.observed.counts
    )


def tilt_multiclass(logits: Array, bags: Bags, count_terms: CountTerms) -> tuple[Tilt, Array]:
    """Minimise by Newton's method, damped to a trust radius. Also give the minima, (B,)."""
    xp = bags.xp
    if xp is NumPy:
        remedy = "Merge rare classes, or use PropMatchClassifier."
        check_at_most(bags.n_classes, MOST_CLASSES_IN_BAG, "classes that a bag may hold", remedy)
        task = f"Matching the counts of bags that may hold {bags.n_classes:,} classes"
        check_memory(10 * bags.n_bags * bags.n_classes**2, task, remedy)
    identity = xp.cast(np.eye(bags.n_classes), logits)
    logits = logits + bags.spread(RULED_OUT * (1 - possible_classes(bags)))
    tolerance = _tolerance(bags, bags.sizes)

    def expand(offsets: Array) -> State:
        proba, normalisers = link.softmax(xp, logits + bags.spread(offsets))
        expected = bags.total(proba)
        value, slope, curvature = count_terms(offsets)
        outer = xp.segment_outer(bags.by_multiplicity(proba), proba, bags.index, bags.n_bags)
        hessian = identity * (expected + curvature)[:, :, None] - outer
        return offsets, bags.total(normalisers) + value, expected + slope, hessian, proba

    def unfinished(_radius: Array, *at: Array) -> Array:
        return xp.any(xp.max(xp.abs(at[2]), axis=1) > tolerance)

    def step(radius: Array, *at: Array) -> State:
        offsets, value, gradient, hessian, proba = at
        error = xp.max(xp.abs(gradient), axis=1)
        damping = error / radius + tolerance
        trial = expand(offsets - xp.solve(hessian + identity * damping[:, None, None], gradient))
        rounding = 100 * xp.eps(logits) * (xp.abs(value) + bags.sizes * scale)
        better = (trial[1] <= value + rounding) & (error > tolerance)
        return (
            xp.where(better, xp.minimum(radius * 3, 1e6), xp.maximum(radius / 8, 1e-6)),
            xp.where(better[:, None], trial[0], offsets),
            xp.where(better, trial[1], value),
            xp.where(better[:, None], trial[2], gradient),
            xp.where(better[:, None, None], trial[3], hessian),
            xp.where(bags.spread(xp.cast(better, value))[:, None] > 0, trial[4], proba),
        )

    # One step of iterative scaling starts it: cheap, and exact if a bag's rows are alike.
    proba, normalisers = link.softmax(xp, logits)
    scale = 1 + xp.max(xp.abs(normalisers))
    pseudocount = count_noise(bags)[:, None] + 0.01
    start = xp.log(
        (xp.maximum(bags.observed.counts, 0.0) + pseudocount) / (bags.total(proba) + pseudocount)
    )
    state = (4 * xp.ones_like(bags.sizes), *expand(start))
    _, offsets, minima, _, hessian, proba = xp.while_loop(unfinished, step, state, _MAX_STEPS)
    return Tilt(offsets, proba, hessian), minima


def by_covariance(by_matrices: Array, proba: Array, bags: Bags) -> Array:
    """Turn a gradient by the counts' covariance, (B, C, C), into one by the rows' logits."""
    xp = bags.xp
    diagonals = xp.sum(by_matrices * xp.cast(np.eye(bags.n_classes), proba), axis=2)
    by_proba = bags.spread(diagonals) - 2 * xp.segment_matmul(proba, by_matrices, bags.index)
    return link.pull_back(xp, proba, proba * by_proba)


def _tolerance(bags: Bags, counts: Array) -> Array:
    """Give the error in a count that ends the search: half of the type's digits."""
    return bags.xp.eps(counts) ** 0.5 * (1 + bags.xp.abs(counts))
