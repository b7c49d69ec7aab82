"""Models: what function an estimator fits, and how."""

from sklearn_llp.models._linear.model import Linear

__all__ = ["Linear"]
