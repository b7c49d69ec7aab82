"""The estimators' losses, for your own training loop in PyTorch. See :doc:`/pytorch`."""

from sklearn_llp._optional import require

require("torch", extra="torch", purpose="sklearn_llp.torch")

from sklearn_llp.torch._loss import BagLoss  # noqa: E402
from sklearn_llp.torch._sampler import BagBatchSampler  # noqa: E402

__all__ = ["BagBatchSampler", "BagLoss"]
