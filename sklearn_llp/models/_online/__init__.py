"""The linear model that learns by projected stochastic gradient descent."""

from sklearn_llp.models._online.model import OnlineLinear

__all__ = ["OnlineLinear"]
