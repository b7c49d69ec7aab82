"""The online linear model."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._objectives.base import Objective
from sklearn_llp._parameters import check_choice, check_flag, check_number
from sklearn_llp._progress import progress
from sklearn_llp._training import batches
from sklearn_llp._training.bag_summary import BagSummary
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.features import FeatureStats
from sklearn_llp._training.holdout import MOST_BAGS, hold_out
from sklearn_llp._training.stream_order import StreamOrder
from sklearn_llp._training.task import Task
from sklearn_llp._training.validation_loss import validation_loss
from sklearn_llp._validation.feature_table import read_rows
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._linear.terms import Terms
from sklearn_llp.models._online import shrinkage
from sklearn_llp.models._online.descent import Descent, StepRule, logits_of

#: The steps of a stream that go to a task's warm-up.
_WARM_UP_STEPS = 200
#: Fewer bags than this are too few to hold some out.
_ENOUGH_BAGS = 50


@dataclass(eq=False)
class FittedOnline(Fitted):
    """Logits terms.features(X) @ coef_.T + intercept_, and what is needed to go on learning."""

    exposes = ("coef_", "intercept_", "n_iter_", "n_steps_")

    params: Array
    n_iter_: int
    descent: Descent
    features: FeatureStats
    bag_summary: BagSummary
    order: StreamOrder | None = None
    #: What the stream so far says of the factor to shrink by. See `shrinkage`.
    slopes: Array = None
    terms: Terms = field(default_factory=Terms)

    @property
    def coef_(self) -> Array:
        return self.params[:-1].T

    @property
    def intercept_(self) -> Array:
        return self.params[-1]

    @property
    def n_steps_(self) -> int:
        return self.descent.n_steps

    def logits(self, X: Any) -> Array:
        return logits_of(self.terms.features(X), self.params)

    def widened(self, positions: Array, means: Array) -> Self:
        """Move the terms to `positions`, among new ones that were at their `means` so far."""

        def spread(values: Array) -> Array:
            whole = np.zeros((len(means) + 1, values.shape[1]))
            whole[np.append(positions, -1)] = values
            return whole

        features = FeatureStats(self.features.weight, *np.array([means, 0 * means, means, means]))
        for name in ("mean", "variance", "low", "high"):
            getattr(features, name)[positions] = getattr(self.features, name)
        params, descent = spread(self.params), self.descent.map(spread)
        return replace(self, params=params, descent=descent, features=features)

    def rescaled(self, unit: float, origin: float) -> Fitted:
        params = unit * self.params
        params[-1] += origin
        return replace(self, params=params)


class OnlineLinear(Model):
    """Logits that are linear in the features, fitted by projected stochastic gradient descent.

    It gives the estimator ``partial_fit``, for data that comes a batch of whole bags at a time.
    Where all rows fit in memory, :class:`Linear` is faster and more exact. It takes the same
    input, and a later batch's new categories and words get terms of their own.
    There is no penalty: `radius` and the number of passes hold the coefficients back.
    With the adaptive schedule and `average`, ``partial_fit`` also shrinks the model towards a
    constant, as far as that would have predicted each bag better before the step on it.

    The fitted estimator has ``coef_`` and ``intercept_``, shaped as in ``LogisticRegression``,
    ``term_names_``, and the numbers of passes and steps so far, ``n_iter_`` and ``n_steps_``.

    Parameters
    ----------
    radius : float, default=None
        After each step, ``coef_`` is projected onto the ball of this radius. None means no limit.
    learning_rate : float, default=1.0
        The factor on the schedule's step.
    epochs : int or "auto", default="auto"
        The passes that ``fit`` makes; ``partial_fit`` always makes one. "auto" finds the number
        at which held-out bags are likeliest, and then trains on all bags.
    schedule : {"auto", "adaptive", "inverse_sqrt", "constant"}, default="auto"
        "adaptive" shrinks the step as gradients add up, and allows for the features' means and
        scales. The others are the papers' plain steps along a row's mean gradient, for scaled
        features: "inverse_sqrt" is ``1 / sqrt(k * t)`` at step t with bags of k rows, and
        "constant" is 1. With these, a label's ``sample_weight`` multiplies its step. "auto" is
        "inverse_sqrt" with pick-one sampling, and else "adaptive".
    batch_size : int or "auto", default="auto"
        About how many rows a step uses. It always takes whole bags, and at least one. "auto" is
        256 rows and at least 8 bags for the adaptive schedule, and one bag for the others.
    average : bool, default=True
        Whether to predict with a running average of the iterates, or with the last.
    shuffle : bool, default=True
        Whether each pass takes the bags in a random order, which does not depend on the order
        of the rows or on the bags' names. Otherwise they go in the order of their first rows,
        and ``partial_fit`` takes even a stream that is sorted by its outcome.
    fit_intercept : bool, default=True
        Whether there is an intercept. `radius` does not limit it.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.datasets import make_bags
    >>> from sklearn_llp.models import OnlineLinear
    >>> X, labels = make_classification(4000, class_sep=2, random_state=0)
    >>> classifier = BagLikelihoodClassifier(model=OnlineLinear())
    >>> for start in range(0, 4000, 400):
    ...     rows = slice(start, start + 400)
    ...     _ = classifier.partial_fit(X[rows], *make_bags(labels[rows], 8, random_state=0))
    >>> classifier.score(X, labels) > 0.9
    True
    """

    _accepts = frozenset({"any_objective", "partial_fit"})
    _is_linear = True

    def __init__(
        self,
        radius: float | None = None,
        learning_rate: float = 1.0,
        epochs: int | Literal["auto"] = "auto",
        *,
        schedule: str = "auto",
        batch_size: int | Literal["auto"] = "auto",
        average: bool = True,
        shuffle: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.radius = radius
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.schedule = schedule
        self.batch_size = batch_size
        self.average = average
        self.shuffle = shuffle
        self.fit_intercept = fit_intercept

    @classmethod
    def with_regret_bound(
        cls,
        *,
        radius: float,
        row_norm: float,
        n_rows: int,
        noise_rates: tuple[float, float] = (0.0, 0.0),
        lipschitz: float = 1.0,
    ) -> Self:
        """Give the online algorithm of Natarajan et al. (2013), with the step of Theorem 12.

        With ``NoisyLabelClassifier(method="unbiased")`` and two classes, its expected regret on
        the clean labels is at most ``L * row_norm * radius * sqrt(n_rows)``, where
        ``L = lipschitz * (1 + abs(a - b)) / (1 - a - b)`` for the noise rates a and b.

        Parameters
        ----------
        radius : float
            The largest norm of the coefficients.
        row_norm : float
            The largest norm of a row. There is no intercept, so add a constant feature for one.
        n_rows : int
            The length of the whole stream.
        noise_rates : pair of floats, default=(0.0, 0.0)
            The two classes' rates, in either order. The estimator needs them too.
        lipschitz : float, default=1.0
            The loss's steepest slope: 1 for "log" and "hinge", and 4 for "huber".

        Returns
        -------
        OnlineLinear
            It takes rows one at a time and in order, with the constant step
            ``radius / (row_norm * L * sqrt(n_rows))``.
        """
        for name, value in {"radius": radius, "row_norm": row_norm, "lipschitz": lipschitz}.items():
            check_number(name, value, above=0)
        check_number("n_rows", n_rows, at_least=1, whole=True)
        if np.shape(noise_rates) != (2,) or not (min(noise_rates) >= 0 and sum(noise_rates) < 1):
            raise ValueError(
                f"noise_rates must be a pair of rates that sum to less than 1; got {noise_rates!r}."
            )
        first, second = noise_rates
        slope = lipschitz * (1 + abs(first - second)) / (1 - first - second)
        step = float(radius / (row_norm * slope * math.sqrt(n_rows)))
        plain = {"average": False, "shuffle": False, "fit_intercept": False}
        return cls(radius, step, 1, schedule="constant", **plain)

    @property
    def _has_intercept(self) -> bool:
        return self.fit_intercept

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        return read_rows(estimator, X, reset=reset, keep_names=False)

    def _update_tags(self, tags: Tags) -> None:
        tags.input_tags.sparse = tags.input_tags.allow_nan = True

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> FittedOnline:
        self._check_parameters()
        trainer = _Trainer(self, data, task, None, np.random.default_rng(seed))
        trainer.order.is_monotone = False  # these rows are no part of a sorted stream
        epochs = trainer.choose_epochs()
        descent = trainer.new_descent()
        with progress("OnlineLinear", sum(epochs), "pass") as advance:
            for stage, n_epochs in zip(task.stages, epochs, strict=True):
                descent.start_again_from(trainer.result(descent))
                for _ in range(n_epochs):
                    trainer.make_pass(descent, stage, trainer.stream)
                    advance()
        return trainer.fitted(descent, sum(epochs), verbose)

    def _partial_fit(
        self, data: Data, task: Task, previous: Fitted | None, *, seed: int, verbose: int
    ) -> FittedOnline:
        self._check_parameters()
        if previous is not None and not isinstance(previous, FittedOnline):
            raise ValueError(
                "partial_fit cannot go on from a fit with another model. Start from a clone."
            )
        n_steps, n_passes = (previous.n_steps_, previous.n_iter_) if previous else (0, 0)
        if previous is not None:
            previous = _with_new_terms(previous, data)
        trainer = _Trainer(self, data, task, previous, np.random.default_rng([seed, n_steps]))
        descent = trainer.new_descent(previous)
        if not trainer.may_shrink:
            trainer.make_pass(descent, task.objective, trainer.stream)
            return trainer.fitted(descent, n_passes + 1, verbose)
        slopes, factor = trainer.make_validated_pass(descent, previous)
        return trainer.shrunk(trainer.fitted(descent, n_passes + 1, verbose), slopes, factor)

    def _is_warming_up(self, previous: Fitted | None) -> bool:
        if not isinstance(previous, FittedOnline):
            return True
        # `fit` starts the average again when its own warm-up is over.
        return previous.descent.n_averaged == previous.n_steps_ < _WARM_UP_STEPS

    def _check_parameters(self) -> None:
        check_number("radius", self.radius, above=0, also=(None,))
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("epochs", self.epochs, at_least=1, whole=True, also=("auto",))
        check_choice("schedule", self.schedule, ("auto", "adaptive", "inverse_sqrt", "constant"))
        check_number("batch_size", self.batch_size, at_least=1, whole=True, also=("auto",))
        for name in ("average", "shuffle", "fit_intercept"):
            check_flag(name, getattr(self, name))


def _with_new_terms(fitted: FittedOnline, batch: Data) -> FittedOnline:
    terms, positions = fitted.terms.extended(batch)
    if positions is not None:
        assert terms.fills is not None
        listed = terms.describe(batch.X.shape[1])
        means = [terms.fills[term.column] if term.kind == "number" else 0.0 for term in listed]
        fitted = fitted.widened(positions, np.array(means))
    return replace(fitted, terms=terms)


class _Trainer:
    """A model's parameters, with each "auto" settled for the data at hand."""

    def __init__(
        self,
        model: OnlineLinear,
        data: Data,
        task: Task,
        previous: FittedOnline | None,
        rng: np.random.Generator,
    ) -> None:
        schedule = model.schedule
        if schedule == "auto":
            schedule = "inverse_sqrt" if task.one_row_a_bag else "adaptive"
        self._terms = previous.terms if previous else Terms.of(data)
        data = self._terms.applied(data).in_enough_precision()
        if schedule == "adaptive":
            self._terms, data = self._terms.with_clipping(data)
        X, bags = data.X, data.bags
        self._model, self._X, self._task, self._rng = model, X, task, rng
        self.stream = (
            batches.in_content_order(X, bags, 0) if model.shuffle else batches.in_given_order(bags)
        )
        self._features = FeatureStats.of(X, bags.row_copies)
        if previous is not None:
            self._features = previous.features + self._features
        self._bag_summary = BagSummary.of(bags, previous.bag_summary if previous else None)
        self.order = StreamOrder(
            self.stream.bags, previous.order if previous else None, is_shuffled=model.shuffle
        )
        self.order.warn_of_drift()
        # A column that has never held an entry has no gradient, so steps leave it out.
        self._used: Any = slice(None)
        is_used = (self._features.low != 0) | (self._features.high != 0)
        if 0 < is_used.mean() < 0.5:
            self._used, self._X = np.append(is_used, True), X[:, is_used]
        features = self._features.of_columns(is_used) if self._X is not X else self._features
        loss_scale = task.objective.scale(self._bag_summary.mean_bags)
        loss_scale *= 4 * task.objective.row_curvature
        self._rule = StepRule(
            features, schedule, model.learning_rate, model.radius, model.fit_intercept, loss_scale
        )
        # The papers' plain schedules start from zero, and predict with their own iterates.
        is_adaptive = schedule == "adaptive"
        self._uses_prior = is_adaptive and model.fit_intercept and task.objective.shift_invariant
        self.may_shrink = (
            is_adaptive and model.average and not (task.calibrate or task.one_row_a_bag)
        )
        self._batch_rows, self._batch_bags = (256, 8) if is_adaptive else (1, 1)
        if model.batch_size != "auto":
            self._batch_rows, self._batch_bags = int(model.batch_size), 1

    def result(self, descent: Descent) -> Array:
        return descent.average if self._model.average else descent.params

    def _constant(self, summary: BagSummary) -> Array:
        logits = summary.constant(self._task.likelihood)
        return logits if self._uses_prior else np.zeros_like(logits)

    def new_descent(self, previous: FittedOnline | None = None) -> Descent:
        if previous is None:
            return Descent.from_constant(self._X.shape[1], self._constant(self._bag_summary))
        return previous.descent.map(lambda values: values[self._used].copy())

    def _with_unused(self, values: Array) -> Array:
        whole = np.zeros((len(self._features.mean) + 1, values.shape[1]))
        whole[self._used] = values
        return whole

    def fitted(self, descent: Descent, n_passes: int, verbose: int) -> FittedOnline:
        if verbose:
            print(f"[OnlineLinear] {n_passes} passes, {descent.n_steps} steps")
        descent = descent.map(self._with_unused)
        params = self.result(descent)
        features = self._features.with_rounded_ranges().blurred(self.stream.bags.row_copies.max())
        terms = self._terms.with_means(features.mean)
        return FittedOnline(
            params, n_passes, descent, features, self._bag_summary, self.order, terms=terms
        )

    def shrunk(self, fitted: FittedOnline, slopes: Array, factor: float) -> FittedOnline:
        params = factor * fitted.params
        params[-1] += (1 - factor) * self._constant(self._bag_summary)
        return replace(fitted, params=params, slopes=slopes)

    def make_validated_pass(
        self, descent: Descent, previous: FittedOnline | None
    ) -> tuple[Array, float]:
        """Predict each bag, then step on it. Give the stream's slopes, and the shrinkage."""
        (rows, bags), n_before = self.stream, descent.n_steps
        logits, steps = np.empty((bags.n_rows, descent.params.shape[1])), np.empty(bags.n_rows)

        def predict(batch: Array, X: Array) -> None:
            logits[batch], steps[batch] = logits_of(X, descent.average), descent.n_steps + 1

        self.make_pass(descent, self._task.objective, self.stream, before_step=predict)
        # The constant must not have seen these bags either, unless the model started from it.
        constant = self._constant(previous.bag_summary if previous else self._bag_summary)
        # As in the average, weights grow as the square of time.
        weights = (steps[rows] / descent.n_steps) ** 2
        likelihood, earlier = self._task.likelihood, np.zeros(2)
        if previous is not None:
            earlier = previous.slopes
            if earlier is None:
                # As after `fit`. Each earlier bag speaks for the model, lest one new bag undo it.
                earlier = np.array([-previous.bag_summary.n_bags.sum(), 0.0])
            earlier = (n_before / descent.n_steps) ** 2 * earlier
        slopes = earlier + shrinkage.slopes_of(likelihood, bags, logits[rows], constant, weights)
        trained = logits_of(self._X, descent.average)[rows], self._constant(self._bag_summary)
        factor = shrinkage.best_factor(slopes)
        return slopes, shrinkage.capped_factor(factor, earlier, likelihood, bags, *trained)

    def make_pass(
        self,
        descent: Descent,
        objective: Objective,
        stream: Subset,
        before_step: Callable[[Array, Array], None] | None = None,
    ) -> None:
        n_batches = -(-stream.bags.n_bags // self._bags_per_batch(stream.bags))
        stream = batches.one_pass(
            stream, self._rng, shuffle=self._model.shuffle, one_row_a_bag=self._task.one_row_a_bag
        )
        objective = objective.prepare(self._bag_summary.mean_bags, minibatch=True)

        def with_rows(advance: Callable[[], None]) -> Iterator[tuple[Array, Bags]]:
            for rows, bags in batches.in_batches(stream, n_batches):
                X = self._X[rows]
                if before_step is not None:
                    before_step(rows, X)
                yield X, bags
                advance()

        with progress("OnlineLinear", n_batches, "batch") as advance:
            self._rule.run(descent, objective, with_rows(advance))

    def choose_epochs(self) -> list[int]:
        """Give the number of passes for each of the task's stages."""
        bags, stages = self.stream.bags, self._task.stages
        if self._model.epochs != "auto":
            return [int(self._model.epochs)] * len(stages)
        if bags.n_bags < _ENOUGH_BAGS:
            return [20] * len(stages)
        share = min(1 / 5, MOST_BAGS / bags.total_bags)
        (fold,) = hold_out(bags, self._rng.permutation(bags.n_bags), share, most_folds=1)
        training, held_out = (bags.select_weighted(each).within(self.stream) for each in fold)
        descent, epochs = self.new_descent(), []
        for stage in stages:
            descent.start_again_from(self.result(descent))
            n_epochs, descent = self._best_pass(descent, stage, training, held_out)
            epochs.append(n_epochs)
        return epochs

    def _best_pass(
        self, descent: Descent, objective: Objective, training: Subset, held_out: Subset
    ) -> tuple[int, Descent]:
        """Double the number of passes for as long as that makes the held-out bags likelier."""
        X = self._X[held_out.rows]
        steps_per_pass = training.bags.n_bags / self._bags_per_batch(training.bags)
        losses: list[float] = []
        done = 0
        with progress("OnlineLinear, held out", unit="pass") as advance:
            while done < 128 and done * steps_per_pass < 5000:
                for _ in range(max(done, 1)):
                    self.make_pass(descent, objective, training)
                    advance()
                done = max(2 * done, 1)
                logits = InMemoryData(logits_of(X, self.result(descent)), held_out.bags)
                losses.append(validation_loss(self._task, [logits]).loss)
                if losses[-1] <= min(losses):
                    best = done, copy.deepcopy(descent)
                if len(losses) > 2 and descent.n_averaged >= 30 and _has_levelled(losses):
                    break
        return best

    def _bags_per_batch(self, bags: Bags) -> int:
        return max(self._batch_bags, round(self._batch_rows * bags.n_bags / bags.n_rows))


def _has_levelled(losses: list[float]) -> bool:
    """Say whether the last two doublings gained less than a part in a thousand."""
    before = min(losses[:-2])
    return min(losses[-2:]) > before - 1e-3 * abs(before)
