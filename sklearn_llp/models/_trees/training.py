"""Setting up runs of boosting on one table, whole or in part."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import bag_hashes, content_order, row_hashes
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._training.blurring import blurred
from sklearn_llp._training.holdout import hold_out
from sklearn_llp._training.task import Task
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp.models._pilot import Pilot
from sklearn_llp.models._smooth.model import FittedSmooth
from sklearn_llp.models._trees.boosting import Boosting
from sklearn_llp.models._trees.fitted import import_lightgbm, threads_for
from sklearn_llp.models._trees.stopping import ValidatedRun

_SAMPLE_SIZE = 500
#: The share of the smooth fit that the trees start from. All of it would leave no column with any
#: effect of its own, and so nothing to lead a tree's first split to an interaction.
_START_SHARE = 0.7
#: The trees get as many sparse columns as there are bags, within these bounds.
_SPARSE_COLUMNS = (256, 2048)


class BinnedData:
    """The coded rows, their bins and their smooth start, which all runs share."""

    def __init__(self, model: Any, pilot: Pilot, bags: Bags, task: Task, seed: int) -> None:
        self._lightgbm = import_lightgbm()
        self._bags, self._task, self._rate = bags, task, model.learning_rate
        self._pilot, self._weights, rows = pilot, bags.row_copies, pilot.data.X
        table, basis = FeatureTable.of(rows.rows), rows.basis
        self._rows, self._values = rows, (values := basis.coded(table))
        self.hashes = row_hashes(table if basis.texts else values, seed)

        posterior = pilot.fit.posterior
        self.smooth = FittedSmooth.of(basis, posterior)
        self.start = FittedSmooth.of(basis, posterior.shrunk(_START_SHARE))
        self._logits = self.start.logits(rows)

        is_tall = not sparse.issparse(values) and values.shape[0] > 2000 * values.shape[1]
        auto_leaves = int(np.clip(np.sqrt(bags.total_bags) / 4, 6, 63))
        self._params = {
            "num_leaves": auto_leaves if model.num_leaves == "auto" else model.num_leaves,
            "max_depth": model.max_depth or -1,
            "lambda_l2": model.l2,
            "feature_fraction_bynode": model.colsample_bynode,
            "extra_trees": bool(model.extra_trees),
            "max_bin": model.max_bin,
            "num_threads": threads_for(table.values, model.n_jobs),
            "objective": "none",
            "metric": "none",
            "num_class": task.likelihood.n_outputs(bags),
            "learning_rate": 1.0,
            # LightGBM's own counts of rows know nothing of multiplicity.
            "min_data_in_leaf": 0,
            "min_data_in_bin": 1,
            "min_sum_hessian_in_leaf": model.min_child_samples * self._typical_hessian(),
            "max_cat_to_onehot": 2**30,
            "seed": seed,
            "deterministic": True,
            # Left to itself, LightGBM would choose by timing both, which is not repeatable.
            "force_row_wise" if is_tall else "force_col_wise": True,
            "verbosity": -1,
        }
        self._dataset = self._lightgbm.Dataset(
            self._to_split(basis.levels, model.min_child_samples),
            feature_name=_plain_names(table.names),
            categorical_feature=sorted(basis.levels),
            params=self._params,
        ).construct()

    @property
    def can_split(self) -> bool:
        return any(map(self._dataset.feature_num_bin, range(self._values.shape[1])))

    def whole(self) -> Boosting:
        """Start a run on all the bags."""
        booster = self._lightgbm.Booster(self._params, self._dataset)
        return Boosting(booster, self._logits, self._bags, self._task, self._rate, self.hashes)

    def validated_runs(self, fraction: float) -> list[ValidatedRun]:
        """Start a run for each of as many folds as are useful."""
        bags = self._bags
        order = content_order(bag_hashes(self.hashes, bags), bags)
        folds = hold_out(bags, order, 1 / round(1 / fraction))
        return [self._validated_run(*map(bags.select_weighted, fold)) for fold in folds]

    def _validated_run(self, training: Subset, held_out: Subset) -> ValidatedRun:
        """Start a run on some bags, from a smooth fit that has not seen the others either."""
        (rows, bags), (other_rows, other_bags) = training, held_out
        start = self._pilot.refit(training)
        fits = (
            FittedSmooth.of(self._rows.basis, each) for each in (start, start.shrunk(_START_SHARE))
        )
        smooth, logits = (each.logits(self._rows) for each in fits)
        subset = self._dataset.subset(rows)
        booster = self._lightgbm.Booster(self._params, subset)
        booster.add_valid(self._dataset.subset(other_rows), "held out")
        own, others = (np.asfortranarray(logits[each]) for each in (rows, other_rows))
        run = Boosting(booster, own, bags, self._task, self._rate, self.hashes[rows])
        return ValidatedRun(run, booster, other_bags, others, np.asfortranarray(smooth[other_rows]))

    def sample(self) -> tuple[Array, Array, Array]:
        """Give a few coded rows, spread evenly over the whole weight, their words and weights."""
        order = np.argsort(self.hashes)
        running = np.cumsum(self._weights[order])
        marks = (np.arange(_SAMPLE_SIZE) + 0.5**0.5) * running[-1] / _SAMPLE_SIZE
        rows, hits = np.unique(order[np.searchsorted(running, marks)], return_counts=True)
        return self._values[rows], self._rows.basis.words(self._rows.rows[rows]), hits

    def _to_split(self, categorical: Collection[int], least: float) -> Array:
        """Give the rows to bin, of which no split point may give a single one's number away."""
        values = self._values.copy()
        if not sparse.issparse(values):
            for column in set(range(values.shape[1])) - set(categorical):
                values[:, column] = blurred(values[:, column], self._weights)
            return values
        # Rare sparse columns are left to the start, since each costs LightGBM a pass over rows.
        totals = (values != 0).T @ self._weights
        n_kept = int(np.clip(self._bags.total_bags, *_SPARSE_COLUMNS))
        is_rare = totals < least
        is_rare[np.argsort(-totals, kind="stable")[n_kept:]] = True
        values.data[is_rare[values.indices]] = 0
        values.eliminate_zeros()
        return values

    def _typical_hessian(self) -> float:
        bags = self._bags
        curvature = self._task.objective.curvature(self._logits, bags).mean(axis=1)
        hessian = curvature * bags.spread(self._task.likelihood.information_shares(bags))
        return max(float(np.average(hessian, weights=self._weights)), 1e-12)


def _plain_names(names: list[str] | None) -> list[str] | str:
    """Give the names without the characters that LightGBM mishandles, if they stay distinct."""
    plain = [re.sub(r'[\s\x00-\x1f",:\[\]{}=\\]', "_", name) or "_" for name in names or ()]
    return plain if plain and len(set(plain)) == len(plain) else "auto"
