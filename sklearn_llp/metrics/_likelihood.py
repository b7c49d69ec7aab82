"""The likelihood of held-out counts."""

from typing import Any

from numpy.typing import ArrayLike

from sklearn_llp._objectives.bag_effect import with_effect
from sklearn_llp._objectives.base import likelihood_of
from sklearn_llp._parameters import check_number
from sklearn_llp._training.crossed import loss_with_retests
from sklearn_llp._training.data import InMemoryData
from sklearn_llp._training.effect_size import allowing_for_effect
from sklearn_llp._training.validation_loss import summed_loss
from sklearn_llp.metrics._predictions import as_logits, read_predictions
from sklearn_llp.metrics._scorer import NegatedLossScorer


def bag_log_loss(
    y: Any,
    proba: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    bag_effect: float | str = "auto",
) -> float:
    """Give the mean negative log-likelihood of a bag's counts. Lower is better.

    It holds for any bags that were formed without looking at the labels, so it is the sound way
    to compare models on natural bags. With plain labels it is the log loss.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The result of :func:`~sklearn_llp.bag_targets`, or labels.
    proba : array-like of shape (n_rows, n_classes) or (n_rows,)
        Predicted probabilities, with classes in sorted order. 1-D is for the second of two.
        Columns, or a Series, that are named after classes are matched by name.
    classes : array-like of shape (n_classes,), default=None
        The classes of `proba`'s columns, for when labels in `y` lack one of them.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights of labels. Bag targets carry their own multiplicity.
    bag_effect : float or "auto", default="auto"
        The deviation of an unseen shift in each bag's logits. "auto" is zero on random bags, and
        otherwise the likeliest for these probabilities. Without it, natural bags would favour a
        model that is too flat.

    Returns
    -------
    float
        The loss in nats, averaged over bags.

    Examples
    --------
    >>> from sklearn_llp import bag_targets
    >>> from sklearn_llp.metrics import bag_log_loss
    >>> y = bag_targets(["a", "a", "b", "b"], {"a": 1.0, "b": 0.0})
    >>> round(bag_log_loss(y, [0.9, 0.9, 0.1, 0.1]), 3)
    0.211
    """
    check_number("bag_effect", bag_effect, at_least=0, also=("auto",))
    options: Any = {"classes": classes, "sample_weight": sample_weight, "needs_counts": None}
    (bags, _, rows), table = read_predictions(y, proba, **options)
    logits, plain = InMemoryData(as_logits(table), bags), likelihood_of(bags.observed)
    if (joint := loss_with_retests(plain, logits.X, bags, rows)) is not None:
        return float(joint / bags.total_bags)
    effect = allowing_for_effect(plain, logits) if isinstance(bag_effect, str) else bag_effect
    (loss,) = logits.sum(summed_loss, with_effect(plain, effect), 1.0)
    return float(loss / logits.bags.total_bags)


#: The negated :func:`bag_log_loss`, to pass as ``scoring``.
bag_likelihood_scorer = NegatedLossScorer(bag_log_loss, "bag_likelihood_scorer")
