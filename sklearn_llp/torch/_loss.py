"""An estimator's objective as a PyTorch loss."""

from typing import Any, Literal

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Bags, Subset
from sklearn_llp._estimators.bag_likelihood import BagLikelihoodClassifier
from sklearn_llp._estimators.classifier import BagClassifier
from sklearn_llp._estimators.regressor import BagLikelihoodRegressor
from sklearn_llp._objectives.base import Objective
from sklearn_llp._parameters import check_choice
from sklearn_llp._targets.class_order import stated_classes
from sklearn_llp._targets.entries import is_bag_targets, read_targets
from sklearn_llp._targets.supervision import require_one_report
from sklearn_llp._training.batches import pick_one
from sklearn_llp.torch._namespace import on_device, on_host


class BagLoss(torch.nn.Module):
    """An estimator's loss on a batch of whole bags, called as ``loss(logits, rows)``.

    It is computed in float64 on the logits' device, also under autocast. With plain labels and
    the defaults it is the cross-entropy.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The targets of all training rows, as an estimator's ``fit(X, y)`` takes them. No row may
        be in two bags.
    estimator : estimator of this package, default=None
        Whose objective to compute. None means ``BagLikelihoodClassifier()``, or for
        :func:`~sklearn_llp.total_targets` ``BagLikelihoodRegressor()``. A fitted one lends its
        noise matrices, its random intercept and its dispersion. Without a fit,
        ``bag_effect="auto"`` acts as 0, and the dispersion is 1. Its ``model`` is not used.
    reduction : {"mean", "sum"}, default="mean"
        "mean" divides by the number of rows in the batch, counting multiplicity and exposure.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,) or None
        The class of each column of the logits. Of two, the positive one is the second. None for a
        regressor.
    n_outputs : int
        The number of outputs that a network needs: one for two classes or for a regressor, and
        otherwise one a class.

    Examples
    --------
    >>> import torch
    >>> from sklearn_llp import bag_targets
    >>> from sklearn_llp.torch import BagLoss
    >>> loss = BagLoss(bag_targets(["a", "a", "b", "b"], {"a": 0.5, "b": 1.0}))
    >>> logits = torch.zeros(2, requires_grad=True)
    >>> loss(logits, [2, 3]).backward()
    >>> logits.grad
    tensor([-0.2500, -0.2500])
    """

    def __init__(
        self, y: Any, estimator: Any = None, *, reduction: Literal["mean", "sum"] = "mean"
    ) -> None:
        super().__init__()
        check_choice("reduction", reduction, ("mean", "sum"))
        if estimator is None:
            gives_totals = is_bag_targets(y) and read_targets(y).report.observed.gives_totals
            estimator = BagLikelihoodRegressor() if gives_totals else BagLikelihoodClassifier()
        if not isinstance(estimator, BagClassifier | BagLikelihoodRegressor):
            raise TypeError(
                "estimator must be an estimator of sklearn_llp, such as EasyLLPClassifier(); got "
                f"{estimator!r}. Of a pipeline pass the last step, and of a search its "
                "best_estimator_. Proportions go into y, with bag_targets(bag_ids, proportions)."
            )
        task, (bags, classes, rows) = estimator._fixed_task(on_host(y))
        require_one_report(bags, "BagLoss")
        self.reduction = reduction
        self.classes = None if bags.observed.gives_totals else classes
        # A single logit is that of the class that the user called positive.
        stated = stated_classes(y)
        stated = getattr(estimator, "_stated_classes", None) if stated is None else stated
        self._sign = 1
        if stated is not None and len(stated) == len(classes) == 2:
            self.classes, self._sign = stated, -1
        self.n_outputs = task.likelihood.n_outputs(bags)
        self._objective = task.objective.prepare(bags, minibatch=True)
        self._one_row_a_bag = task.one_row_a_bag
        self._bags, self._lengths = bags, np.bincount(bags.index)
        # Each row's position in the table of bags, or -1 if it counts for nothing.
        self._positions = np.full(len(y), -1)
        self._positions[slice(None) if rows is None else rows] = np.arange(bags.n_rows)

    @torch.compiler.disable
    def forward(self, logits: torch.Tensor, rows: Any) -> torch.Tensor:
        """Give the loss of some rows' logits.

        Parameters
        ----------
        logits : Tensor of shape (n_rows, n_classes), (n_rows, 1) or (n_rows,)
            The network's raw outputs, with no softmax or sigmoid. There is a column for each of
            ``classes``. For two classes, the second's log-odds are enough. A regressor has one
            output: the mean, or for the Poisson family its logarithm.
        rows : sequence of int, ndarray or Tensor of shape (n_rows,)
            The rows' positions in `y`, in any order. They must make up whole bags.

        Returns
        -------
        Tensor of shape ()
            On the logits' device, in their precision but at least float32.
        """
        if not isinstance(logits, torch.Tensor):
            raise TypeError(
                f"logits must be a torch.Tensor; got {type(logits).__name__}. Call the loss as "
                "loss(network(X[rows]), rows)."
            )
        rows = self._checked_rows(rows)
        # The objectives need float64, which autocast leaves alone and Apple's GPUs lack.
        device = torch.device("cpu") if logits.is_mps else logits.device
        outputs = self._as_outputs(logits.to(device).double(), len(rows))
        kept, bags = self._batch(rows)
        outputs = outputs[torch.as_tensor(kept, device=device)]
        if len(kept):
            carried = on_device(self._objective.carried_by(bags), device)
            loss = _WithGradient.apply(outputs, self._objective, carried)
            loss = loss / bags.total_size if self.reduction == "mean" else loss
        else:
            loss = outputs.sum()
        return loss.to(torch.promote_types(logits.dtype, torch.float32)).to(logits.device)

    def _checked_rows(self, rows: Any) -> Array:
        rows = np.asarray(on_host(rows))
        n_rows = len(self._positions)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
            raise ValueError(
                "rows must be the batch's positions in y, as whole numbers; got "
                f"{rows.dtype} of shape {rows.shape}. BagBatchSampler gives them."
            )
        if rows.min() < 0 or rows.max() >= n_rows:
            raise ValueError(
                f"rows must be positions in y, from 0 to {n_rows - 1}, but they run from "
                f"{rows.min()} to {rows.max()}. Give BagLoss and BagBatchSampler the same y."
            )
        return rows

    def _as_outputs(self, logits: torch.Tensor, n_rows: int) -> torch.Tensor:
        """Give the logits the objective's shape, (n, K)."""
        widths = {self.n_outputs, self.n_outputs if self.classes is None else len(self.classes)}
        shapes = [(n_rows,)] * (self.n_outputs == 1) + [(n_rows, each) for each in sorted(widths)]
        if tuple(logits.shape) not in shapes:
            raise ValueError(
                f"logits has the shape {tuple(logits.shape)}, but these rows and targets need "
                f"{' or '.join(map(str, shapes))}. The loss's n_outputs gives the network's width. "
                "Pass the logits of just the rows in the batch."
            )
        logits = logits.reshape(n_rows, -1)
        is_pair = logits.shape[1] != self.n_outputs
        return self._sign * (logits[:, 1:] - logits[:, :1] if is_pair else logits)

    def _batch(self, rows: Array) -> Subset:
        """Give the table of the rows' bags, and its rows' places in the batch."""
        table, positions = self._bags, self._positions[rows]
        kept = np.flatnonzero(positions >= 0)
        kept = kept[np.argsort(positions[kept])]
        positions = positions[kept]
        if table.are_labels:  # a label cannot be cut, and may be drawn twice
            return Subset(kept, table.part(positions, positions, np.arange(len(kept))).bags)
        numbers, index, lengths = np.unique(
            table.index[positions], return_inverse=True, return_counts=True
        )
        if len(repeated := rows[kept][1:][np.diff(positions) == 0]):
            raise ValueError(f"Row {repeated[0]} is in this batch more than once. {_KEEP_WHOLE}")
        if (is_cut := lengths < self._lengths[numbers]).any():
            first = is_cut.argmax()
            raise ValueError(
                f"This batch cuts {is_cut.sum()} of its {len(numbers)} bags: that of row "
                f"{rows[kept][index == first][0]} has {lengths[first]} of its "
                f"{self._lengths[numbers[first]]} rows here. What was observed of a bag does not "
                f"hold for a part of it. {_KEEP_WHOLE}"
            )
        bags = table.part(positions, numbers, index).bags
        if self._one_row_a_bag and len(kept):
            uniforms = torch.rand(len(kept), dtype=torch.float64, device="cpu").numpy()
            bags = pick_one(bags, uniforms.clip(min=np.finfo(float).tiny))
        return Subset(kept, bags)


_KEEP_WHOLE = (
    "Draw the batches with BagBatchSampler(y), which is also a DataLoader's batch_sampler, and "
    "pass the rows' positions in y."
)


class _WithGradient(torch.autograd.Function):
    """Hands autograd the gradient that an objective gives beside its value."""

    @staticmethod
    def forward(context: Any, logits: Array, objective: Objective, bags: Bags) -> Array:
        loss, gradient = objective(logits, bags)
        context.save_for_backward(gradient)
        return loss

    @staticmethod
    @once_differentiable
    def backward(context: Any, by_loss: Array) -> tuple[Array, None, None]:
        return by_loss * context.saved_tensors[0], None, None
