"""Choosing among a cell's fits, by held-out bags alone."""

from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.study.grid import SUPERVISED, Fit, Panel
from benchmarks.study.journal import Results


class Scores:
    """A panel's chosen fits: one for each method, bag size and seed."""

    def __init__(self, panel: Panel, results: Results) -> None:
        self.panel, self._results = panel, results
        self._candidates: dict[tuple[str, int, int], list[Fit]] = defaultdict(list)
        for fit in panel.fits():
            self._candidates[fit.method, fit.bag_size, fit.seed].append(fit)

    def chosen(self, method: str, bag_size: int, seed: int = 0) -> Fit:
        fits = self._candidates[method, bag_size, seed]
        if len(fits) == 1:
            return fits[0]
        return min(fits, key=lambda fit: self._results[fit]["held_out_loss"])

    def result(self, method: str, bag_size: int, seed: int = 0) -> dict[str, Any]:
        return self._results[self.chosen(method, bag_size, seed)]

    def accuracy(self, method: str, bag_size: int) -> float:
        """Give the test accuracy in %, averaged over the seeds."""
        results = [self.result(method, bag_size, seed) for seed in range(self.panel.seeds)]
        return 100 * float(np.mean([result["accuracy"] for result in results]))

    @property
    def supervised(self) -> float:
        return self.accuracy(SUPERVISED, 1)
