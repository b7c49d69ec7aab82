"""The boosted trees model."""

from dataclasses import replace
from typing import Any, Literal

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sklearn_llp._parameters import check_flag, check_number
from sklearn_llp._progress import progress
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._validation.feature_table import read_rows
from sklearn_llp.models._base import Model
from sklearn_llp.models._pilot import Pilot
from sklearn_llp.models._smooth.model import Smooth
from sklearn_llp.models._trees import stopping
from sklearn_llp.models._trees.fitted import FittedTrees, without_ranges
from sklearn_llp.models._trees.training import BinnedData


class BoostedTrees(Model):
    """Gradient-boosted trees on top of a :class:`Smooth` fit. It needs the ``trees`` extra.

    It takes :ref:`raw tables <tables>`, arrays with NaN and sparse matrices. The number of rounds
    is chosen on held-out bags, and then the trees are grown again on all bags.

    The fitted estimator has

    - ``n_estimators_``, the number of rounds, which is zero if trees did not help;
    - ``feature_importances_``, each column's share of the mean absolute Shapley value, for the
      start and the trees together;
    - ``history_``, a dict of two lists whose entry r holds the value after r rounds: "objective",
      for each training row, and "validation_loss", for each held-out bag;
    - ``booster_``, the ``lightgbm.Booster``, whose raw score is added to the start;
    - ``categories_``, for each column None, or the categories whose positions ``booster_`` takes.

    Parameters
    ----------
    n_estimators : int, default=1000
        The most rounds. A round grows one tree for two classes, and otherwise one for each class.
    learning_rate : float, default=0.1
        The share of a Newton step that each round takes, for bags of any size.
    num_leaves : int or "auto", default="auto"
        The most leaves in a tree. "auto" is ``sqrt(n_bags) / 4``, from 6 to 63.
    max_depth : int, default=None
        The greatest depth of a tree.
    min_child_samples : int, default=20
        The fewest rows in a leaf, counting multiplicity. As in LightGBM it is judged from the
        curvature, so rows whose class is nearly certain count for less.
    l2 : float, default=5.0
        The penalty on a leaf's value. With plain labels it is LightGBM's ``lambda_l2``. A row in
        a bag of k counts 1/k as much against it.
    colsample_bynode : float, default=1.0
        The share of the columns, drawn at random, that each split may choose from.
    extra_trees : bool, default=False
        Whether to try one random threshold for each column. It helps with large bags when the
        features act smoothly, and hurts when exact values matter.
    max_bin : int, default=255
        The most bins that a column is cut into.
    validation_fraction : float or None, default=0.2
        The share of the bags to hold out, rounded to 1/2, 1/3, and so on. With few bags, up to
        five such folds are pooled. None grows all `n_estimators` rounds.
    n_iter_no_change : int or "auto", default="auto"
        The rounds to wait for the held-out bags to get more likely. "auto" is
        ``3 / learning_rate``.
    n_jobs : int, default=None
        LightGBM's threads, where -1 means all cores. None follows OpenMP's limit, as set by
        joblib, threadpoolctl or ``OMP_NUM_THREADS``, and uses one thread for a small table.

    Examples
    --------
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.models import BoostedTrees
    >>> BagLikelihoodClassifier(model=BoostedTrees(num_leaves=8))
    BagLikelihoodClassifier(model=BoostedTrees(num_leaves=8))
    """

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
        extra_trees: bool = False,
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
        self.extra_trees = extra_trees
        self.max_bin = max_bin
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        return read_rows(estimator, X, reset=reset)

    def _update_tags(self, tags: Tags) -> None:
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True

    def _prepare(self, data: Data, *, seed: int) -> Data:
        self._check_parameters()
        return Smooth()._prepare(data, seed=seed)

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedTrees:
        data = self._prepare(data, seed=seed)
        return self._fit_from(Pilot(self, data, task, seed), data, task, seed=seed, verbose=verbose)

    def _pilot_task(self, task: Task) -> Task:
        return task

    def _fit_from(
        self, pilot: Pilot, data: Data, task: Task, *, seed: int, verbose: int
    ) -> FittedTrees:
        training = BinnedData(self, pilot, data.bags, task, seed)
        n_rounds, held_out_losses = self._choose_rounds(training, task)
        run = training.whole()
        losses = [run.loss]
        with progress("BoostedTrees", n_rounds, "round") as advance:
            for _ in range(n_rounds):
                if run.grow() is not None:
                    losses.append(run.loss)
                advance(objective=run.loss)
        if verbose:
            print(f"[BoostedTrees] {len(losses) - 1} rounds, objective {losses[-1]:.5g}")
        start = training.smooth
        if len(losses) > 1:
            start = replace(training.start, intercept=training.start.intercept + run.finish())
            losses[-1] = run.loss
        fitted = FittedTrees(
            start,
            without_ranges(run.model_string()),
            self.n_jobs,
            n_estimators_=len(losses) - 1,
            history_={"objective": losses, "validation_loss": held_out_losses},
        )
        fitted.feature_importances_ = fitted.importances(*training.sample())
        return fitted

    def _choose_rounds(self, training: BinnedData, task: Task) -> tuple[int, list[float]]:
        """Give the number of rounds, and the held-out losses that it was chosen by."""
        if not training.can_split:
            return 0, []
        if self.validation_fraction is None:
            return self.n_estimators, []
        runs = training.validated_runs(self.validation_fraction)
        if not runs:
            return 0, []
        patience = self.n_iter_no_change
        losses = stopping.held_out_losses(
            runs,
            task,
            most=self.n_estimators,
            patience=round(3 / self.learning_rate) if patience == "auto" else patience,
        )
        return stopping.best_round(losses), losses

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
        check_flag("extra_trees", self.extra_trees)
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
        if self.n_jobs == 0:
            raise ValueError("n_jobs cannot be 0. Give None, a number of threads, or -1 for all.")
