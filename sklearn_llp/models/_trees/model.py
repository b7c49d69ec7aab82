"""The boosted trees model."""

from typing import Any, Literal

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.base import Objective
from sklearn_llp._parameters import check_number
from sklearn_llp.models._base import Model
from sklearn_llp.models._trees import stopping
from sklearn_llp.models._trees.fitted import FittedTrees
from sklearn_llp.models._trees.table import Table, read_table
from sklearn_llp.models._trees.training import Training


class BoostedTrees(Model):
    """Gradient-boosted trees on top of a linear fit. It needs the ``trees`` extra."""

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        learning_rate: float = 0.1,
        num_leaves: int | Literal["auto"] = "auto",
        max_depth: int | None = None,
        min_child_samples: int = 20,
        l2: float = 5.0,
        colsample_bynode: float = 1.0,
        max_bin: int = 255,
        validation_fraction: float | None = 0.2,
        n_iter_no_change: int | Literal["auto"] = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.min_child_samples = min_child_samples
        self.l2 = l2
        self.colsample_bynode = colsample_bynode
        self.max_bin = max_bin
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Table:
        return read_table(estimator, X, reset=reset)

    def _update_tags(self, tags: Tags) -> None:
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True

    def _fit(
        self, X: Table, bags: Bags, objective: Objective, *, seed: int, verbose: int
    ) -> FittedTrees:
        self._check_parameters()
        params = self._tree_parameters(bags)
        training = Training(
            X,
            bags,
            objective,
            params,
            learning_rate=self.learning_rate,
            min_child_samples=self.min_child_samples,
            seed=seed,
        )
        n_rounds, held_out_losses = self.n_estimators if training.can_split else 0, []
        if n_rounds and self.validation_fraction is not None:
            parts = stopping.split(bags, training.hashes, self.validation_fraction)
            folds = [training.fold(*pair) for pair in parts]
            if folds:
                held_out_losses = stopping.held_out_losses(
                    folds,
                    objective,
                    calibrate=not objective.gives_probabilities(bags),
                    most=n_rounds,
                    patience=30 if self.n_iter_no_change == "auto" else self.n_iter_no_change,
                )
            n_rounds = stopping.best_round(held_out_losses) if folds else 0
            del folds

        run = training.whole()
        losses = [run.loss]
        for _ in range(n_rounds):
            if run.grow() is not None:
                losses.append(run.loss)
        if verbose:
            print(f"[BoostedTrees] {len(losses) - 1} rounds of up to {params['num_leaves']} leaves")
        fitted = FittedTrees(
            training.levels,
            training.design,
            training.start,
            run.model_string(),
            params["num_threads"],
            n_estimators_=len(losses) - 1,
            history_={"objective": losses, "validation_loss": held_out_losses},
        )
        fitted.feature_importances_ = fitted.importances(*training.sample())
        return fitted

    def _check_parameters(self) -> None:
        check_number("n_estimators", self.n_estimators, at_least=1, whole=True)
        check_number("learning_rate", self.learning_rate, above=0, at_most=1)
        check_number(
            "num_leaves", self.num_leaves, at_least=2, at_most=2**17, whole=True, also=("auto",)
        )
        check_number("max_depth", self.max_depth, at_least=1, whole=True, also=(None,))
        check_number("min_child_samples", self.min_child_samples, at_least=1, whole=True)
        check_number("l2", self.l2, at_least=0)
        check_number("colsample_bynode", self.colsample_bynode, above=0, at_most=1)
        check_number("max_bin", self.max_bin, at_least=2, whole=True)
        check_number(
            "validation_fraction", self.validation_fraction, above=0, at_most=0.5, also=(None,)
        )
        check_number(
            "n_iter_no_change", self.n_iter_no_change, at_least=1, whole=True, also=("auto",)
        )
        if self.validation_fraction is None and self.n_iter_no_change != "auto":
            raise ValueError(
                "n_iter_no_change needs held-out bags, but validation_fraction is None. Set a "
                "fraction, or leave n_iter_no_change at 'auto'."
            )
        check_number("n_jobs", self.n_jobs, whole=True, also=(None,))

    def _tree_parameters(self, bags: Bags) -> dict[str, Any]:
        num_leaves = self.num_leaves
        if num_leaves == "auto":
            num_leaves = int(np.clip(np.sqrt(bags.total_bags) / 4, 6, 63))
        return {
            "num_leaves": num_leaves,
            "max_depth": self.max_depth or -1,
            "lambda_l2": self.l2,
            "feature_fraction_bynode": self.colsample_bynode,
            "max_bin": self.max_bin,
            "num_threads": 0 if self.n_jobs is None else effective_n_jobs(self.n_jobs),
        }
