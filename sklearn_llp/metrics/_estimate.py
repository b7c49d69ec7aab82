"""Any model's metrics, with intervals, from bags or noisy labels."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags
from sklearn_llp._objectives import link
from sklearn_llp._objectives.overlap import copies_of_rows
from sklearn_llp._parameters import check_flag, check_number
from sklearn_llp._statistics.intervals import (
    FEW_BAGS,
    Estimate,
    has_sampling_weights,
    warn_if_few,
)
from sklearn_llp._statistics.randomness_test import (
    Finding,
    columns_between_bags,
    counts_between_bags,
    strongest,
)
from sklearn_llp._statistics.recalibration import likely_labels
from sklearn_llp._statistics.row_means import RowMeans
from sklearn_llp._validation.noise_matrix import noise_matrix
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import NonRandomBagsWarning, UninformativeBagsWarning
from sklearn_llp.metrics._count_metrics import count_metrics
from sklearn_llp.metrics._positive_class import positive_last
from sklearn_llp.metrics._predictions import as_logits, read_predictions
from sklearn_llp.metrics._report import MetricsReport
from sklearn_llp.metrics._row_metrics import confusion_matrix, row_metrics

_FEW_ROWS = 10


def estimate_metrics(
    y: Any,
    proba: ArrayLike,
    *,
    confidence: float = 0.95,
    noise_rates: Any = None,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    assume_random_bags: bool = False,
) -> MetricsReport:
    """Estimate any model's accuracy, AUC and other metrics, without a row's true label.

    Use bags that the model was not trained on. Their sizes may differ, and their counts may be
    noisy. With plain labels, the values are those of scikit-learn. The intervals are for the
    population that the bags came from.

    Only randomly formed bags identify the metrics of rows. If the bags clearly are not random,
    those metrics are expected values given each bag's counts, their intervals span all that is
    possible, and a :class:`~sklearn_llp.exceptions.NonRandomBagsWarning` says so.

    Withheld, sampled and pooled targets, and annotators' answers, give only the three metrics of
    the likelihood. Overlapping reports give no metrics of rows, and their intervals err on the
    wide side.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Any targets, such as the result of :func:`~sklearn_llp.bag_targets`, or labels. If the
        model's targets were made with ``classes``, these need the same ``classes``.
    proba : array-like of shape (n_rows, n_classes) or (n_rows,)
        Predicted probabilities, with classes in sorted order. 1-D is for the second of two.
        Columns, or a Series, that are named after classes are matched by name.
    confidence : float, default=0.95
        The level of each interval.
    noise_rates : float, dict or array-like of shape (n_classes, n_classes), default=None
        The rates at which the labels, or the labels that were counted, were flipped: one for all
        classes, ``{true class: chance that it was flipped}``, or a matrix with true classes in
        rows. They are taken as exact. The metrics of rows are then those against true labels.
    classes : array-like of shape (n_classes,), default=None
        The classes of `proba`'s columns, for when labels in `y` lack one of them.
    sample_weight : array-like of shape (n_rows,), default=None
        How many labelled rows each row stands for. Fractional weights are :ref:`sampling weights
        <sampling_weights>`, whose scale does not matter to the intervals. Bag targets carry their
        own multiplicity.
    assume_random_bags : bool, default=False
        Whether to use the formulas for random bags on any bags. On natural ones they are biased.

    Returns
    -------
    MetricsReport
        It prints as a table, and maps these names to objects with ``value``, ``low``, ``high``
        and ``standard_error``.

        Metrics of rows
            "accuracy", "balanced_accuracy", "precision", "recall", "f1", "roc_auc", "log_loss",
            "brier_score" and "confusion_matrix". Precision, recall, F1 and AUC are for the positive
            of two classes: the second of ``bag_targets(..., classes=...)``, or else the second in
            sorted order. With more, they are macro averages of each class against the rest. An
            estimate that chance takes out of its possible range is put at the range's end.
        Metrics of counts
            "bag_log_loss"; "prior_bag_log_loss", that of giving every row the classes' overall
            shares; "likelihood_gain", the second minus the first; "count_bias", the predicted
            minus the observed share of the positive class, or of each; "count_slope", of the
            bags' observed shares on their predicted ones; and "count_dispersion", the counts'
            squared errors over those expected. The last three are ideally 0, 1 and 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_llp import bag_targets
    >>> from sklearn_llp.datasets import make_bags
    >>> from sklearn_llp.metrics import estimate_metrics
    >>> proba, draws = np.random.default_rng(0).random((2, 8000))
    >>> y = bag_targets(*make_bags(draws < proba, 8, random_state=0))
    >>> accuracy = estimate_metrics(y, proba)["accuracy"]
    >>> accuracy.low < 0.75 < accuracy.high
    True
    """
    check_number("confidence", confidence, above=0, below=1)
    check_flag("assume_random_bags", assume_random_bags)
    options: Any = {"classes": classes, "sample_weight": sample_weight, "needs_counts": None}
    (bags, names, rows), table = positive_last(y, *read_predictions(y, proba, **options))
    matrix = None if noise_rates is None else noise_matrix(noise_rates, names)
    bags, weight_of_row = at_effective_size(bags, table)
    of_counts = count_metrics(table if matrix is None else table @ matrix, bags, confidence)
    if not bags.has_disjoint_counts:
        warn_if_few(bags.total_bags, "The metrics rest")
        n_rows, n_bags = bags.total_size, bags.total_bags
        if bags.reports is not None:  # their weights are discounts, and not copies
            n_rows, n_bags = float(copies_of_rows(bags, rows).sum()), float(bags.n_bags)
        return MetricsReport({}, of_counts, names, n_rows, n_bags, confidence, None)
    finding = Finding() if assume_random_bags else departure_from_random(table, bags)
    not_random = finding.words if finding.is_clear else None
    means = expected_means(table, bags, matrix) if not_random else RowMeans(table, bags, matrix)
    cells = astuple(confusion_matrix(means, confidence))
    of_rows = row_metrics(means, confidence)
    of_rows["confusion_matrix"] = Estimate(*(weight_of_row * each for each in cells))
    if not_random:
        of_rows = _without_intervals(of_rows, bags, not_random)
    warn_if_little_data(bags, "The metrics")
    return MetricsReport(
        of_rows, of_counts, names, bags.total_size, bags.total_bags, confidence, not_random
    )


def at_effective_size(bags: Bags, proba: Array) -> tuple[Bags, float]:
    """Scale labels' sampling weights to sum to Kish's effective size. Also give the divisor."""
    if not bags.are_labels or bags.weights is None or not has_sampling_weights(bags, proba):
        return bags, 1.0
    divisor = float(bags.weights @ bags.weights / bags.weights.sum())
    return replace(bags, weights=bags.weights / divisor), divisor


def warn_if_little_data(bags: Bags, what: str) -> None:
    """Warn if the bags, or the rows of a class, are too few for intervals to hold their level."""
    warn_if_few(bags.total_bags, f"{what} rest")
    in_class = bags.total_size * bags.prior
    rarest = in_class[in_class > 0].min()
    if bags.n_rows > bags.n_bags and rarest < _FEW_ROWS - 1e-6 and bags.total_bags >= FEW_BAGS:
        warn(
            f"{what} rest on only {rarest:.2g} rows of the rarest class, so their intervals may "
            f"be too narrow. Use enough bags to hold at least {_FEW_ROWS} such rows.",
            UninformativeBagsWarning,
        )


def departure_from_random(proba: Array, bags: Bags) -> Finding:
    """Test whether the probabilities and the counts vary between bags as chance would have it."""
    if bags.n_rows == bags.n_bags:  # each count is that of one kind of row, so nothing is assumed
        return Finding()
    columns = link.outputs(proba)
    names = ["the predicted probability"] * columns.shape[1]
    return strongest([columns_between_bags(columns, bags, names), counts_between_bags(bags)])


def expected_means(proba: Array, bags: Bags, matrix: Array | None) -> RowMeans:
    """Give means over the rows that do not need random bags, but rest on a model of them."""
    return RowMeans(proba, likely_labels(as_logits(proba), bags, matrix))


def _without_intervals(
    estimates: dict[str, Estimate], bags: Bags, evidence: str
) -> dict[str, Estimate]:
    warn(
        f"The bags were not formed at random: {evidence}. So the metrics of rows have no "
        "intervals, and assume that the probabilities mean the same within bags as between them. "
        "'bag_log_loss' and the other metrics of counts hold for any bags.",
        NonRandomBagsWarning,
    )
    highest = {"log_loss": np.inf, "confusion_matrix": bags.total_size}
    highest["brier_score"] = 1.0 if bags.n_classes == 2 else 2.0
    return {name: _unknown(each, highest.get(name, 1.0)) for name, each in estimates.items()}


def _unknown(estimate: Estimate, highest: float) -> Estimate:
    zero = np.zeros_like(estimate.value) if np.ndim(estimate.value) else 0.0
    return replace(estimate, low=zero, high=zero + highest, standard_error=zero + np.inf)
