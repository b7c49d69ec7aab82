"""Each group's mean outcome, and the difference between two groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._inference.aggregation_bias import bias_root
from sklearn_llp._inference.covariance import Covariance, student_interval
from sklearn_llp._inference.forest import draw_forest
from sklearn_llp._inference.group_totals import Groups, checked_totals, group_totals
from sklearn_llp._inference.mode import Mode
from sklearn_llp._statistics.checked_totals import CheckedRows
from sklearn_llp._statistics.intervals import Estimate, as_estimate
from sklearn_llp._statistics.printing import PrintsAsTables, Table, figure, label
from sklearn_llp._storage import Stored
from sklearn_llp._validation.columns import locate, show, show_some
from sklearn_llp._validation.frames import as_objects


class Outputs(NamedTuple):
    """The raw outputs whose means are wanted, and their classes."""

    outputs: list[int]
    classes: list[Any] | None = None
    #: Whether the class is the first of two, which has no logit.
    is_complement: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class GroupMeans(Stored, PrintsAsTables):
    """The result of an estimator's ``group_means``. It prints and displays as a table.

    Attributes
    ----------
    groups : ndarray of shape (n_groups,)
        The values of `by`, in their own order. Without `by`, there is one group, "all".
    classes : list, or None for a regressor
        The classes whose shares are given.
    value, low, high, standard_error : ndarray of shape (n_groups,) or (n_groups, n_classes)
        Each group's mean or share, with its interval. The second shape is for several classes.
    sizes : ndarray of shape (n_groups,)
        The number of rows in each group, counting weights.
    confidence : float
        The intervals' level.
    aggregation_bias : float
        The allowance that the intervals hold. It is zero if there is no random intercept.
    """

    groups: Array
    classes: list[Any] | None
    value: Array
    low: Array
    high: Array
    standard_error: Array
    sizes: Array
    confidence: float
    aggregation_bias: float
    #: The totals' covariance, for each class: a root of the parameters' part, and the rest.
    _roots: Array
    _within: list[Any]
    _freedom: float

    @classmethod
    def _of(
        cls,
        mode: Mode,
        covariance: Covariance,
        groups: Groups,
        names: Array,
        shown: Outputs,
        *,
        confidence: float,
        aggregation_bias: float,
        checked: CheckedRows | None,
    ) -> Self:
        outputs, classes, is_complement = shown
        bias, sizes = bias_root(mode, covariance, aggregation_bias), groups.sizes
        root = np.hstack([covariance.root, bias])
        if checked is None:
            totals = group_totals(mode, groups, outputs)
        else:
            totals = checked_totals(checked, groups, outputs, len(root))
        roots, within = (
            np.stack([each.gradients @ root for each in totals]),
            [e.within for e in totals],
        )
        variances = np.sum(roots**2, axis=2) + [each.diagonal() for each in within]
        values = np.array([each.values for each in totals]) / sizes
        values, freedom = 1 - values if is_complement else values, covariance.residual_freedom
        own = student_interval(values, np.sqrt(variances.clip(min=0)) / sizes, confidence, freedom)
        ends = np.clip([own.low, own.high], *((0, 1) if classes else (-np.inf, np.inf)))
        value, low, high, error = (_by_group(each) for each in (values, *ends, own.standard_error))
        allowance = float(aggregation_bias) if bias.size else 0.0
        fields = value, low, high, error, sizes, confidence, allowance
        return cls(names, classes, *fields, roots, within, freedom)

    def difference(self, first: Any, second: Any) -> Estimate:
        """Give the first group's mean less the second's.

        The interval allows for the correlation of their errors. Groups that share bags err in
        opposite directions, so it is usually wider than their own intervals suggest.

        Parameters
        ----------
        first, second : object
            Two of ``groups``.

        Returns
        -------
        Estimate
            Its ``value``, ``low``, ``high`` and ``standard_error`` are numbers, or for several
            classes arrays.
        """
        contrast = np.zeros(len(self.groups))
        for name, sign in (first, 1), (second, -1):
            (position,) = locate(as_objects([name]), self.groups)
            if position < 0:
                raise ValueError(
                    f"{show(name)} is not among the groups, {show_some(self.groups, limit=20)}."
                )
            contrast[position] += sign
        factors = contrast / self.sizes
        variances = np.sum((factors @ self._roots) ** 2, axis=1)
        variances += [factors @ (each @ factors) for each in self._within]
        value = contrast @ self.value
        error = np.sqrt(variances.clip(min=0)).reshape(np.shape(value))
        own, limit = student_interval(value, error, self.confidence, self._freedom), self._limit
        return as_estimate(value, np.fmax(own.low, -limit), np.fmin(own.high, limit), error)

    @property
    def _limit(self) -> float:
        return np.inf if self.classes is None else 1.0

    def to_frame(self) -> Any:
        """Give the table of groups.

        Returns
        -------
        pandas.DataFrame
            Its columns are ``value``, ``low`` and ``high``. It is indexed by group, or for several
            classes by group and class.
        """
        import pandas as pd

        index = pd.Index(list(self.groups), name="group", tupleize_cols=False)
        if self.value.ndim > 1:
            index = pd.MultiIndex.from_product([index, self.classes], names=["group", "class"])
        names = ("value", "low", "high")
        return pd.DataFrame({name: getattr(self, name).ravel() for name in names}, index)

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot of the groups.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.

        Returns
        -------
        matplotlib Axes
            Where it was drawn.
        """
        fields = np.reshape([self.value, self.low, self.high], (3, len(self.groups), -1))
        what = "Mean" if self.classes is None else "Share"
        what += f" of class {self.classes[0]}" if self.classes and self.value.ndim == 1 else ""
        return draw_forest(
            ax, [*map(label, self.groups)], fields, self.classes, what, self.confidence
        )

    def _blocks(self) -> list[str | Table]:
        title = f"Each group's {'share' if self.classes else 'mean'} among these rows, with "
        title += f"{100 * self.confidence:g}% intervals."
        if self.aggregation_bias:
            title += f" They allow for an aggregation bias of {self.aggregation_bias:g}."
        blocks: list[str | Table] = [title]
        fields = np.stack([self.value, self.standard_error, self.low, self.high], axis=-1)
        for column, shown in enumerate(self.classes or [None]):
            heading = f"class {shown}" if self.classes else "group"
            numbers = fields if fields.ndim == 2 else fields[:, column]
            body = [
                [label(name), f"{size:,.0f}", *(figure(each, 4) for each in row)]
                for name, size, row in zip(self.groups, self.sizes, numbers, strict=True)
            ]
            blocks.append([[heading, "rows", "value", "std. error", "low", "high"], *body])
        return blocks


def _by_group(by_class: Array) -> Array:
    return by_class[0] if len(by_class) == 1 else by_class.T
