"""The table of a fit's terms, with joint tests."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from sklearn_llp._arrays import Array
from sklearn_llp._inference.columns import Column
from sklearn_llp._inference.covariance import Covariance, gram, problem_of, student_interval
from sklearn_llp._inference.forest import draw_forest
from sklearn_llp._inference.mode import Mode
from sklearn_llp._inference.nuisance import LOG_EFFECT
from sklearn_llp._statistics.intervals import Estimate, as_estimate
from sklearn_llp._statistics.printing import PrintsAsTables, Table, figure
from sklearn_llp._storage import Stored


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored, PrintsAsTables):
    """The result of an estimator's ``summary``. It prints and displays as tables.

    Attributes
    ----------
    terms : list of str
        The name of each line: "intercept", a column's name, or ``column[level]``.
    classes : list, or None for a regressor
        The class of each line. Its log-odds are against the estimator's first class.
    estimates : Estimate
        Its ``value``, ``standard_error``, ``low`` and ``high`` have an entry for each line. The
        values are the fitted, penalised coefficients. A level's is its difference from the
        reference level, and a curve's is its mean slope.
    z, p_values : ndarray of shape (n_lines,)
        Each estimate over its standard error, and the two-sided p-value.
    references : dict
        The reference level of each categorical column.
    joint_tests : dict
        For each categorical column and each curve, a dict with the Wald statistic ``chi2``, its
        ``df``, the column's ``effective_df`` and the ``p_value``.
    bag_effect : Estimate
        The random intercept's standard deviation. The interval is NaN unless that was fitted, is
        above zero and belongs to a classifier.
    effective_df, log_likelihood : float
        Those of the fit. With overlapping reports, the likelihood is a weighted sum of theirs.
    n_rows, n_bags : float
        The size of the data.
    confidence : float
        The intervals' level.
    title, ratio_name : str
        What was fitted, and what the estimates' exponentials are, or None.
    notes : list of str
        How to read the table.
    """

    terms: list[str]
    classes: list[Any] | None
    estimates: Estimate
    z: Array
    p_values: Array
    references: dict[str, str]
    joint_tests: dict[str, dict[str, float]]
    bag_effect: Estimate
    effective_df: float
    log_likelihood: float
    n_rows: float
    n_bags: float
    confidence: float
    title: str
    ratio_name: str | None
    notes: list[str]

    @classmethod
    def _of(
        cls,
        mode: Mode,
        covariance: Covariance,
        columns: list[Column],
        *,
        classes: Array | None,
        confidence: float,
        title: str,
        ratio_name: str | None,
    ) -> Self:
        terms = ["intercept", *(line for column in columns for line in column.lines)]
        contrasts, n_outputs = _contrasts(columns, mode), mode.coef.shape[1]
        against_first = np.eye(n_outputs)[:, 1:] - np.eye(n_outputs, 1) if n_outputs > 1 else [[1]]
        values = (contrasts @ mode.params @ against_first).T.ravel()
        errors = covariance.errors(mode, contrasts, np.array(against_first)).T.ravel()
        freedom, bags = covariance.residual_freedom, mode.data.bags
        tested = [each for each in columns if each.is_curve or each.reference is not None]
        fitted = replace(mode, objective_of=lambda likelihood: likelihood.for_inference())
        loss = problem_of(fitted, mode.data).evaluate(mode.params).loss
        return cls(
            terms * mode.free_logits.shape[1],
            None if classes is None else np.repeat(classes[1:], len(terms)).tolist(),
            student_interval(values, errors, confidence, freedom),
            values / errors,
            2 * special.stdtr(min(freedom, 1e12), -np.abs(values / errors)),
            {each.name: each.reference for each in columns if each.reference is not None},
            {each.name: _wald_test(each, mode, covariance) for each in tested},
            _bag_effect(mode, covariance, confidence),
            float(covariance.effective_freedom.sum()),
            float(bags.by_weight(mode.likelihood.saturated(bags)).sum() - loss),
            len(mode.copies) if (mode.copies % 1).any() else float(mode.copies.sum()),
            covariance.n_bags,
            confidence,
            title,
            ratio_name,
            _notes(mode, covariance, columns, classes),
        )

    def to_frame(self) -> Any:
        """Give the table of terms.

        Returns
        -------
        pandas.DataFrame
            Its columns are ``estimate``, ``standard_error``, ``z``, ``p_value``, ``low`` and
            ``high``. It is indexed by term, or with more than two classes by class and term.
        """
        import pandas as pd

        index = pd.Index(self.terms, name="term")
        if self._has_many_classes:
            index = pd.MultiIndex.from_arrays([self.classes, self.terms], names=["class", "term"])
        return pd.DataFrame(self._columns, index)

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot of the terms but the intercept, as odds or rate ratios if they are.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default it is a new figure.

        Returns
        -------
        matplotlib Axes
            Where it was drawn.
        """
        classes = list(dict.fromkeys(self.classes or [None]))
        fields = [self.estimates.value, self.estimates.low, self.estimates.high]
        lines = np.reshape(fields, (3, len(classes), -1)).swapaxes(1, 2)[:, 1:]
        if not lines.size:
            raise ValueError("This fit has only an intercept, so there are no terms to plot.")
        names, what = (
            self.terms[1 : lines.shape[1] + 1],
            (self.ratio_name or "estimate").capitalize(),
        )
        ratios = self.ratio_name is not None
        return draw_forest(ax, names, lines, classes, what, self.confidence, null=0, ratios=ratios)

    @property
    def _has_many_classes(self) -> bool:
        return len(set(self.classes or ())) > 1

    @property
    def _columns(self) -> dict[str, Array]:
        own = self.estimates
        first = {"estimate": own.value, "standard_error": own.standard_error}
        return first | {"z": self.z, "p_value": self.p_values, "low": own.low, "high": own.high}

    def _blocks(self) -> list[str | Table]:
        effect = f"{self.bag_effect.value:.3g}"
        if np.isfinite(self.bag_effect.low):
            effect += f" ({self.bag_effect.low:.3g} to {self.bag_effect.high:.3g})"
        facts = [
            [self.title, ""],
            ["Rows", f"{self.n_rows:,.0f}"],
            ["Bags", f"{self.n_bags:,.0f}"],
            ["Random intercept's standard deviation", effect],
            ["Effective degrees of freedom", f"{self.effective_df:.1f}"],
            ["Log-likelihood", f"{self.log_likelihood:.1f}"],
        ]
        labels = self.classes or [None] * len(self.terms)
        blocks: list[str | Table] = [facts]
        for label in dict.fromkeys(labels):
            lines = [line for line, each in enumerate(labels) if each == label]
            blocks.append(self._table(f"class {label}" if self.classes else "term", lines))
        if self.joint_tests:
            body = [
                [name, f"{chi2:.1f}", f"{df:g}", f"{effective:.1f}", _p_value(p_value)]
                for name, test in self.joint_tests.items()
                for chi2, df, effective, p_value in [test.values()]
            ]
            blocks.append([["joint test", "chi2", "df", "effective df", "p"], *body])
        return [*blocks, " ".join(self.notes)]

    def _table(self, heading: str, lines: list[int]) -> Table:
        tail = 50 * (1 - self.confidence)
        table = [[heading, "estimate", "std. error", "z", "p", f"{tail:g}%", f"{100 - tail:g}%"]]
        table[0] += [self.ratio_name] if self.ratio_name else []
        for line in lines:
            value, error, z, p_value, low, high = (each[line] for each in self._columns.values())
            row = [self.terms[line], figure(value, 4), figure(error, 3), f"{z:.2f}"]
            row += [_p_value(p_value), figure(low, 3), figure(high, 3)]
            if self.ratio_name:
                with np.errstate(over="ignore"):
                    ratios = [figure(each, 3) for each in np.exp([value, low, high])]
                row.append("" if line == lines[0] else "{} ({} to {})".format(*ratios))
            table.append(row)
        return table


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _contrasts(columns: list[Column], mode: Mode) -> Array:
    """Give each line's factors on the parameters. Terms of no column stay at their means."""
    contrasts = np.zeros((1 + sum(len(each.lines) for each in columns), len(mode.params)))
    contrasts[0, -1], start = 1, 1
    for column in columns:
        contrasts[0, column.terms] = column.origin - mode.mean[column.terms]
        contrasts[start : start + len(column.lines), column.terms] = column.contrasts
        start += len(column.lines)
    contrasts[0, :-1] *= mode.data.feature_stats.is_varying  # a constant is part of the intercept
    return contrasts


def _wald_test(column: Column, mode: Mode, covariance: Covariance) -> dict[str, float]:
    """Test that a column has no effect. A curve's test keeps only as many directions as the curve
    has effective degrees of freedom, since the penalty fixes the rest (Wood 2013).
    """
    own, n_free = column.contrasts, mode.free_logits.shape[1]
    effective = covariance.effective_freedom[column.terms].sum()
    rank = len(own) * n_free
    if column.is_curve:
        weights, mean = mode.data.once.bags.row_copies, mode.mean[column.terms]
        squares, axes = np.linalg.eigh(gram(mode.data.X[:, column.terms], weights, mean))
        own, rank = (axes * np.sqrt(squares.clip(min=0))).T, max(int(np.ceil(effective)), n_free)
    contrasts = np.zeros((len(own), len(mode.params)))
    contrasts[:, column.terms] = own
    values = (contrasts @ mode.params @ mode.free_logits).ravel()
    root = covariance.loadings(contrasts, np.eye(n_free)).reshape(len(values), -1)
    root = root[:, :-1]  # a column that has no effect has none to shrink
    axes, deviations, _ = np.linalg.svd(root, full_matrices=False)
    chi2 = float(np.sum((values @ axes[:, :rank] / deviations[:rank]) ** 2))
    p_value = float(special.fdtrc(rank, min(covariance.residual_freedom, 1e9), chi2 / rank))
    return {"chi2": chi2, "df": rank, "effective_df": float(effective), "p_value": p_value}


def _bag_effect(mode: Mode, covariance: Covariance, confidence: float) -> Estimate:
    deviation = mode.likelihood.bag_effect
    if not mode.nuisance or mode.nuisance[-1].is_noise_rate:
        return Estimate(deviation, np.nan, np.nan, np.nan)
    error = LOG_EFFECT * np.linalg.norm(covariance.root[-1])
    logs = student_interval(np.log(deviation), error, confidence, covariance.residual_freedom)
    return as_estimate(deviation, np.exp(logs.low), np.exp(logs.high), deviation * error)


def _notes(mode: Mode, covariance: Covariance, columns: list[Column], classes: Any) -> list[str]:
    notes = ["The estimates are the fitted, penalised coefficients, which predictions use."]
    if not mode.l2.any():
        notes = ["The estimates are the fitted coefficients, which have no penalty."]
    if classes is not None:
        notes.append(f"They are log-odds against class {classes[0]}.")
    if np.isfinite(covariance.residual_freedom):
        notes.append(
            "Standard errors are the sandwich over bags, and p-values are from Student's t with "
            f"{covariance.residual_freedom:,.0f} degrees of freedom."
        )
    if any(each.is_noise_rate for each in mode.nuisance):
        notes.append("The errors allow for the noise rates having been fitted.")
    if references := [f"{each.name} = {each.reference}" for each in columns if each.reference]:
        notes.append(f"Reference levels: {', '.join(references)}.")
    if curves := [each.name for each in columns if each.is_curve]:
        notes.append(f"These are curves, each shown by its mean slope: {', '.join(curves)}.")
    if dates := [each.name for each in columns if each.is_date]:
        notes.append(f"These are dates, whose slopes are per year: {', '.join(dates)}.")
    if mode.likelihood.bag_effect:
        notes.append(
            "The effects are averaged over the random intercept, and take it to be unrelated to "
            "the bags' make-up. No interval here allows for aggregation bias."
        )
    return notes
