"""Fixed scores beside the recorded labels or counts, in the form that a noise matrix is fitted to.

Bags are judged by their expected counts alone. Their full likelihood would read the extra spread
of natural bags as label noise, which also makes counts vary more.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array, NumPy
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.count_noise import class_noise


@dataclass(frozen=True, eq=False)
class Scored:
    """G distinct scores, and B bags of them. Classes are on the first axis, which is faster."""

    #: A logit for each class, (C, G), and how many rows have it, (G,).
    scores: Array
    copies: Array
    #: The bags' counts times their weights, (C, B).
    counts: Array
    #: The rows of each bag that have each score, (B, G). None if each score is a bag of labels.
    members: sparse.csr_array | None = None
    sizes: Array = None
    #: Added to both counts and their expectations, so that they vary as counts with noise do.
    shift: Array | float = 0.0

    @classmethod
    def of(cls, logits: Array, bags: Bags) -> Self:
        """Merge the rows of two classes whose scores are nearly the same, which makes fits fast."""
        index, bags = np.arange(bags.n_rows), allowing_for_correlation(bags, logits)
        if link.is_binary(logits):
            steps = np.round(40 * np.arcsinh(logits[:, 0])).astype(np.intp)
            is_used = np.bincount(steps - steps.min()) > 0
            index = (np.cumsum(is_used) - 1)[steps - steps.min()]
            logits = np.outer(np.sinh((np.flatnonzero(is_used) + steps.min()) / 40), [-0.5, 0.5])
        scores = np.ascontiguousarray((logits - logits.mean(axis=1, keepdims=True)).T)
        copies = np.bincount(index, bags.row_copies)
        if bags.are_labels:
            counts = [np.bincount(index, each) for each in bags.by_weight(bags.observed.counts).T]
            return cls(scores, copies, np.array(counts))
        order, edges = bags.members
        entries = bags.multiplicities[order], index[order].astype(np.int32), edges.astype(np.int32)
        members = sparse.csr_array(entries, (bags.n_bags, len(copies)))
        shift = class_noise(bags) / (1 - 1 / bags.n_classes)
        return cls(
            scores,
            copies,
            (bags.observed.counts.T + shift) * bags.bag_copies,
            members,
            bags.sizes,
            shift,
        )

    def evaluate(self, recorded: Array) -> tuple[float, Array]:
        """Give the cross-entropy of the counts, and its gradient, from each label's chance."""
        if self.members is not None:
            # A row's chances sum to one, so the first class needs no product, here or below.
            others = np.array([self.members @ each for each in recorded[1:]])
            recorded = (
                np.vstack([(self.sizes - others.sum(axis=0)).clip(min=0), others]) + self.shift
            )
        recorded = recorded + 1e-30
        shares = recorded / recorded.sum(axis=0)
        loss, gradient = -np.vdot(self.counts, np.log(shares)), -self.counts / recorded
        if self.members is not None:
            gradient = np.pad(
                [self.members.T @ each for each in gradient[1:] - gradient[0]], [(1, 0), (0, 0)]
            )
        return float(loss), gradient


def allowing_for_correlation(bags: Bags, logits: Array) -> Bags:
    """Weigh bags down by as much as a correlation between their labels widens their counts."""
    if bags.sizes.max() <= 1:
        return bags
    sizes = bags.sizes[:, None]
    expected = bags.total(link.probabilities(NumPy, logits))
    variance = expected * (1 - expected / sizes)
    excess = (bags.observed.counts - expected) ** 2 - variance - class_noise(bags)[:, None]
    pairs = np.maximum(sizes - 1, 0)
    correlation = bags.by_weight(excess).sum() / (bags.by_weight(pairs * variance).sum() + 1e-30)
    return replace(bags, weights=bags.bag_copies / (1 + np.clip(correlation, 0, 1) * pairs[:, 0]))
