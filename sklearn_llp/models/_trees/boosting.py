"""Gradient boosting of any objective, with steps sized by the curvature that they meet.

A bag of k rows tells its overall rate as well as k labels would, but tells its rows apart only as
well as one label. So the loss has k times the curvature in one direction that it has in the rest,
and no fixed learning rate suits both. Here the overall rate has a Newton step of its own. The trees
fit what is left, with each row's curvature divided by k. That is about right for a likelihood on
random bags. For other objectives and natural bags, the change in the gradient shows by what factor
it is wrong.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import as_uniforms
from sklearn_llp._bags.table import Bags
from sklearn_llp._training.batches import pick_one
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.intercept import LONGEST_STEP, best_offset
from sklearn_llp._training.task import Task

_TINY = 1e-30
_MIN_CURVATURE_RATIO = 0.2


@dataclass(frozen=True, eq=False)
class _Point:
    """The objective at some logits, as it will be once they are all moved by `offset`, (K,)."""

    logits: Array
    loss: float
    gradient: Array
    curvature: Array
    offset: Array


class Boosting:
    """One run of boosting.

    LightGBM only grows the trees. The logits are kept here, where each tree's values are scaled
    and shifted, and `model_string` writes those changes into its leaves.
    """

    def __init__(
        self,
        booster: Any,
        start: Array,
        bags: Bags,
        task: Task,
        learning_rate: float,
        hashes: Array,
    ) -> None:
        self._booster = booster
        self._exact_bags = bags
        self._all_bags = self._bags = bags.in_fast_precision
        self._objective, self._learning_rate = task.objective.prepare(bags), learning_rate
        self._one_row_a_bag, self._longest_step = (
            task.one_row_a_bag,
            LONGEST_STEP * task.likelihood.unit,
        )
        self._hashes, self._n_rounds, self._total_size = hashes, 0, bags.total_size
        self._shares = bags.spread(task.likelihood.information_shares(bags))[:, None]
        self._point = self._evaluate(start)
        self._raw = np.zeros_like(start)
        # The curvature along recent steps, over what was expected of it.
        self._curvature_ratio = 1.0
        self._scales: list[float] = []
        self._shifts: list[Array] = []

    @property
    def loss(self) -> float:
        """The objective for each training row."""
        return self._point.loss / self._total_size

    def grow(self) -> tuple[float, Array] | None:
        """Add a tree for each logit. Give their scale and shifts, or None if nothing was split."""
        self._n_rounds += 1
        if self._one_row_a_bag:
            uniforms = as_uniforms(self._hashes + np.uint64(self._n_rounds))
            self._bags = pick_one(self._all_bags, uniforms)
            self._point = self._evaluate(self._point.logits)
        point = self._point
        hessian = point.curvature * self._shares
        if self._booster.update(fobj=lambda *_: (_flat(point.gradient), _flat(hessian))):
            return None

        raw = raw_scores(self._booster.eval_train)
        direction, self._raw = raw - self._raw, raw
        mean = _dots(point.curvature, direction) / (point.curvature.sum(axis=0) + _TINY)
        direction -= mean
        scale = self._move(direction, _dots(hessian * direction, direction).sum())
        self._scales.append(scale)
        self._shifts.append(point.offset - scale * mean)
        return scale, self._shifts[-1]

    def finish(self) -> Array:
        """Make the shift of all logits, (K,), that the rounds' half steps left, and give it."""
        logits = InMemoryData(self._point.logits, self._exact_bags)
        offset, _ = best_offset(self._objective, logits, np.zeros_like(self._point.offset))
        self._point = self._evaluate(logits.X + offset)
        return offset

    def model_string(self) -> str:
        """Give LightGBM's text for the trees, whose raw score is what was added to the start."""
        changes = [
            (scale, shift)
            for scale, shifts in zip(self._scales, self._shifts, strict=True)
            for shift in shifts
        ]
        # LightGBM keeps its first round even if nothing was split.
        n_blank = self._booster.current_iteration() - len(self._scales)
        text = self._booster.model_to_string(start_iteration=n_blank)
        head, *trees = re.split(r"(?m)^(?=Tree=\d+$)", text)
        edited = [_rescaled(tree, *change) for tree, change in zip(trees, changes, strict=True)]
        # The sizes, in characters, are an optional index.
        return re.sub(r"(?m)^tree_sizes=.*\n", "", head) + "".join(edited)

    def _move(self, direction: Array, expected_curvature: float) -> float:
        """Go a share of the way to the minimum along `direction`, and give the step's length."""
        start = self._point
        slope = _dots(start.gradient, direction).sum()
        longest = self._longest_step / max(direction.max(), -direction.min(), _TINY)
        for _ in range(4):
            scale = min(self._learning_rate / self._curvature_ratio, longest)
            self._point = self._evaluate(start.logits + (scale * direction + start.offset))
            new_slope = _dots(self._point.gradient, direction).sum()
            measured = (new_slope - slope) / max(scale * expected_curvature, _TINY)
            if slope >= 0 or new_slope <= slope * (1 - min(3 * self._learning_rate, 1.5)):
                change = max(measured, _MIN_CURVATURE_RATIO) - self._curvature_ratio
                self._curvature_ratio += 0.3 * change
                break
            self._curvature_ratio = max(measured, 2 * self._curvature_ratio)
        return float(scale)

    def _evaluate(self, logits: Array) -> _Point:
        bags = self._bags
        loss, gradient = self._objective(logits.astype(bags.sizes.dtype, copy=False), bags)
        curvature = bags.by_row_weight(self._objective.curvature(logits, bags) + 1e-12)
        newton = -gradient.sum(axis=0) / curvature.sum(axis=0)
        # Half a step is safe although the curvature leaves out terms between classes.
        offset = np.clip(newton / 2, -self._longest_step, self._longest_step)
        return _Point(logits, float(loss), gradient + curvature * newton, curvature, offset)


def raw_scores(evaluate: Any) -> Array:
    """Give the sum of the trees, (n, K), which LightGBM shows only to a metric."""
    seen = []

    def metric(scores: Array, _: Any) -> tuple[str, float, bool]:
        seen.append(np.array(scores.reshape(len(scores), -1), order="F"))
        return "", 0.0, False

    evaluate(metric)
    return seen[0]


def _dots(left: Array, right: Array) -> Array:
    # Not BLAS, whose idle threads would fight LightGBM's for the cores.
    return np.einsum("ik,ik->k", left, right)


def _flat(values: Array) -> Array:
    return values.astype(np.float32, order="F").ravel(order="F")


def _rescaled(tree: str, scale: float, shift: float) -> str:
    def rewrite(match: re.Match[str]) -> str:
        values = scale * np.array(match[2].split(), dtype=float) + shift
        return match[1] + " ".join(map(repr, values.tolist()))

    return re.sub(r"(?m)^((?:leaf|internal)_value=)(.*)$", rewrite, tree)
