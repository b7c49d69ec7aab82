"""Models: what function an estimator fits, and how."""

from sklearn_llp.models._linear.model import Linear
from sklearn_llp.models._network.model import Network
from sklearn_llp.models._online import OnlineLinear
from sklearn_llp.models._smooth.model import Smooth
from sklearn_llp.models._trees.model import BoostedTrees

__all__ = ["BoostedTrees", "Linear", "Network", "OnlineLinear", "Smooth"]
