"""The one entry for supervision, in every form that `fit`, `score` and the metrics take."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives.overlap import discounted
from sklearn_llp._targets.answer_entries import holds_answers
from sklearn_llp._targets.counts import read_counts
from sklearn_llp._targets.cut_bags import whole_bags
from sklearn_llp._targets.entries import is_bag_targets, read_targets
from sklearn_llp._targets.lazy import LazyTargets
from sklearn_llp._targets.report import ReportRows, match_classes, read_grouping
from sklearn_llp._validation.classes import check_class_count, place_classes
from sklearn_llp._validation.columns import as_column, as_weights, check_length, show
from sklearn_llp._validation.labels import USE_TARGETS, read_labels, refuse_ids, warn_if_ids


class Supervision(NamedTuple):
    """The bags, the class of each column of their counts, and the rows kept (None for all).

    Where reports overlap, a row is kept once for each of its bags.
    """

    bags: Bags
    classes: np.ndarray
    rows: np.ndarray | None


def read_supervision(
    y: Any,
    proportions: Any = None,
    bag_ids: Any = None,
    sample_weight: Any = None,
    *,
    n_rows: int,
    classes: Any = None,
    purpose: Literal["fit", "score"] = "fit",
    needs_counts: str | None = "This function",
    stated: np.ndarray | None = None,
    needs_names: bool = False,
    is_later_batch: bool = False,
    merged: dict[str, Any] | None = None,
) -> Supervision:
    """Read ids with proportions, bag targets or plain labels, for `n_rows` rows.

    Rows of weight zero and rows of tolerated cut bags are dropped. Without `classes`, the classes
    come back sorted. With them, the counts follow their order, and unnamed proportions are taken
    to be in that order too, or in the `stated` one, unless `needs_names` refuses them. To score,
    labels that are not among the classes are appended. Where Dask has merged each bag into one
    row, `merged` has the fields of `Grouping` that describe its rows.
    `needs_counts` names a caller that takes only counts. One that takes any targets passes None.
    """
    check_arguments(y, proportions, bag_ids)
    given, name = (y, "y") if bag_ids is None else (bag_ids, "bag_ids")
    if classes is not None:
        classes = classes if isinstance(classes, np.ndarray) else np.array(list(classes))
        classes = as_column(classes, "classes")

    if is_bag_targets(given):
        refuse_extras(given, proportions, sample_weight)
        check_length(name, len(given), n_rows)
        rows = answers_by_row(read_targets(given, name), sample_weight, purpose)
        if rows.report.observed.gives_totals:
            raise ValueError(
                f"{name} holds totals or means of a number, but this needs shares or counts of "
                "classes, from bag_targets. For totals, use BagLikelihoodRegressor and its score."
            )
        rows = _in_stated_order(rows, stated, needs_names)
        supervision = from_rows(rows, whole_bags(rows, to_fit=purpose == "fit"), classes, purpose)
        if needs_counts is not None:
            require_counts(supervision.bags, needs_counts)
        return supervision
    if proportions is not None:
        grouping = read_grouping(given, sample_weight, "sample_weight", n_rows=n_rows)
        grouping = replace(grouping, **merged or {})
        rows = read_counts(
            grouping, proportions, known_classes=classes, is_later_batch=is_later_batch
        )
        rows = _in_stated_order(rows, stated, needs_names)
        return from_rows(rows, rows.report.sizes > 0, classes, purpose)
    return _from_labels(y, sample_weight, n_rows, classes, purpose)


def check_arguments(y: Any, proportions: Any, bag_ids: Any) -> None:
    """Refuse a call that gives too little or too much, without reading any values."""
    if y is None and bag_ids is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. Pass bag ids and "
            "proportions, bag_targets(bag_ids, proportions), or labels."
        )
    if y is not None and bag_ids is not None and y is not bag_ids:
        raise ValueError(
            "Both y and bag_ids were given, and one would be ignored. Pass the bag ids once, as in "
            "fit(X, bag_ids, proportions). To add known labels, use bag_targets(..., labels=...)."
        )
    are_targets = is_bag_targets(bag_ids) or isinstance(bag_ids, LazyTargets)
    if bag_ids is not None and proportions is None and not are_targets:
        raise ValueError(f"bag_ids was given without proportions. {USE_TARGETS}")


def require_one_report(bags: Bags, who: str) -> None:
    if bags.reports is not None:
        raise ValueError(
            f"{who} needs each row to be in one bag, but these targets combine reports that "
            "overlap. Pass one of the reports. BagLikelihoodClassifier, PropMatchClassifier and "
            "bag_log_loss take them all."
        )


def require_counts(bags: Bags, who: str) -> None:
    require_one_report(bags, who)
    if not bags.observed.gives_counts:
        raise ValueError(
            f"{who} needs each bag's counts of its own rows, which these targets do not give. Fit "
            "BagLikelihoodClassifier, and judge it by bag_log_loss or bag_likelihood_scorer. For "
            "flipped labels, NoisyLabelClassifier takes them with noise_rates given."
        )


def refuse_extras(targets: Any, proportions: Any, sample_weight: Any) -> None:
    if proportions is not None:
        raise ValueError("Bag targets already hold their proportions. Leave proportions out.")
    if sample_weight is not None and not holds_answers(targets):
        raise ValueError(
            "sample_weight cannot be used with bag targets, since it changes the bags' sizes. "
            "Pass it as bag_targets(..., multiplicity=...)."
        )


def answers_by_row(rows: ReportRows, sample_weight: Any = None, purpose: str = "fit") -> ReportRows:
    """Give each row of annotation targets a bag of its own, so that it acts as a label does."""
    report, index = rows.report, rows.index
    if not report.observed.has_annotators or rows.rows is not None:
        return rows
    weights = as_weights(sample_weight, "sample_weight", len(index))
    if weights is None and np.bincount(index).max() == 1:
        return rows
    weights = report.weights[index] * (1 if weights is None else _as_copies(weights, purpose))
    observed, ones = report.observed.map(lambda values: values[index]), np.ones(len(index))
    report = replace(report, observed=observed, sizes=ones, weights=weights, n_rows=ones)
    return ReportRows(report, np.arange(len(index)), None)


def _as_copies(weights: np.ndarray, purpose: str) -> np.ndarray:
    """Scale labels' weights to a mean of one, if they are relative."""
    total, n_rows = weights.sum(), int(np.count_nonzero(weights))
    is_relative = purpose == "fit" and are_normalised(total, n_rows)
    return weights / (total / n_rows) if is_relative else weights


def _in_stated_order(rows: ReportRows, stated: np.ndarray | None, needs_names: bool) -> ReportRows:
    """Name the classes of a report that does not, so that its positive class is that of `fit`."""
    if rows.report.classes is None and needs_names:
        raise ValueError(
            "classes is not sorted, and the proportions name no class, so they could be in its "
            "order or in the sorted order. Say which, with bag_targets(bag_ids, proportions, "
            "classes=...)."
        )
    if rows.report.classes is not None or stated is None:
        return rows
    check_class_count(rows.report.observed.n_classes, stated, "proportions")
    return replace(rows, report=replace(rows.report, classes=stated))


def from_rows(
    rows: ReportRows, keep: np.ndarray, classes: np.ndarray | None, purpose: str
) -> Supervision:
    report, index, multiplicity = rows.report, rows.index, rows.multiplicity
    keep = keep & (report.weights > 0)
    if not keep.any():
        raise ValueError("Every row has a multiplicity of zero. At least one must be positive.")
    kept = None
    if multiplicity is not None or not keep.all():
        kept = _positions(keep[index] if multiplicity is None else keep[index] & (multiplicity > 0))
        index = (np.cumsum(keep) - 1)[_take(index, kept)]
    multiplicity = _unless_all(1, _take(multiplicity, kept))
    observed = report.observed.map(lambda values: np.asfortranarray(values[keep])).simplified()
    sizes, weights = report.sizes[keep], _unless_all(1, report.weights[keep])
    alone = len(sizes) == len(index) and multiplicity is None and observed.is_exact
    are_labels = alone and bool((observed.counts.max(axis=1) == 1).all())

    if classes is not None:
        extend = are_labels and purpose == "score"
        observed, classes = match_classes(observed, report.classes, classes, extend=extend)
    else:
        classes = np.arange(observed.n_classes) if report.classes is None else report.classes.copy()
    overlaps = False
    if rows.rows is not None:
        kept = _take(rows.rows, kept)
        overlaps = np.bincount(kept).max() > 1
    if are_labels and not overlaps:
        codes = observed.counts.argmax(axis=1)[index]
        bags = Bags.from_labels(codes, len(classes), _take(weights, index))
    else:
        bags = Bags(index, observed, sizes, multiplicity, weights, ids=report.all_ids[keep])
    if overlaps:
        bags = discounted(replace(bags, reports=_take(rows.reports, keep)), kept)
    return Supervision(bags, classes, kept)


def _from_labels(
    y: Any, sample_weight: Any, n_rows: int, classes: np.ndarray | None, purpose: str
) -> Supervision:
    values, codes = read_labels(y)
    check_length("y", len(codes), n_rows)
    weights = as_weights(sample_weight, "sample_weight", n_rows)
    kept = None if weights is None else _positions(weights > 0)
    codes, weights = _take(codes, kept), _take(weights, kept)
    weights = None if weights is None else _as_copies(weights, purpose)
    rows_in_class = np.bincount(codes, minlength=len(values))
    numbers, classes = number_classes(values, rows_in_class, classes, purpose)
    return Supervision(Bags.from_labels(numbers[codes], len(classes), weights), classes, kept)


def are_normalised(total_weight: float, n_rows: int) -> bool:
    """Tell whether labels' weights are relative, as when they sum to 1, to 1 a class or to 100."""
    return n_rows >= 10 and total_weight <= n_rows / 10 + 1e-6


def number_classes(
    values: np.ndarray, rows_in_class: np.ndarray, classes: np.ndarray | None, purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give each distinct label's class number, and the classes, which may be known already."""
    present = rows_in_class > 0
    if classes is not None:
        refuse_ids(values[present], rows_in_class[present], classes)
        return place_classes(values, present, classes, extend=purpose == "score")
    if purpose == "fit" and present.sum() < 2:
        raise ValueError(
            f"y has only one class, {show(values[present][0])}, but at least two classes are "
            "needed."
        )
    warn_if_ids(rows_in_class[present])
    return np.cumsum(present) - 1, values[present]


def _positions(mask: np.ndarray) -> np.ndarray | None:
    return None if mask.all() else np.flatnonzero(mask)


def _take(values: Any, positions: np.ndarray | None) -> Any:
    return values if values is None or positions is None else values[positions]


def _unless_all(default: float, values: np.ndarray | None) -> np.ndarray | None:
    return None if values is None or (values == default).all() else values
