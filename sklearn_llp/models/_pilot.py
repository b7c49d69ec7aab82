"""The pilot fit: one fit of a mixed model, which other models take what they need from.

That is the likelihood's parameters, a starting point, or each row's posterior.
"""

from dataclasses import dataclass
from functools import cached_property

from sklearn_llp._arrays import Array
from sklearn_llp._bags.table import Subset
from sklearn_llp._glm.fit import refit_glm
from sklearn_llp._glm.posterior import Posterior
from sklearn_llp._training.data import Data, InMemoryData
from sklearn_llp._training.task import Task
from sklearn_llp.models._base import Model
from sklearn_llp.models._linear.model import Linear
from sklearn_llp.models._mixed import MixedFit, MixedModel
from sklearn_llp.models._smooth.model import FittedSmooth, Smooth


def pilot_model(model: Model) -> MixedModel:
    """Give the mixed model that is most like `model`."""
    return Linear() if model._is_linear else Smooth()


def pilot_data(model: Model, data: Data, seed: int) -> Data:
    """Prepare `model`'s data for its pilot. Terms that it has prepared itself are kept."""
    return pilot_model(model)._prepare(data.transformed(model._rows_for_pilot), seed=seed)


@dataclass(frozen=True, eq=False)
class Pilot:
    """A pilot fit for `model`. No work is done until something is asked of it, and none twice."""

    model: Model
    model_data: Data
    task: Task
    seed: int

    @cached_property
    def data(self) -> Data:
        """The model's bags, with the pilot's own terms as rows."""
        return pilot_data(self.model, self.model_data, self.seed)

    @cached_property
    def fit(self) -> MixedFit:
        return pilot_model(self.model)._fit_mixed(self.data, self.task, seed=self.seed, verbose=0)

    def refit(self, part: Subset) -> Posterior:
        """Fit a `Smooth` pilot's coefficients to some bags alone, so that the rest can score them.

        The penalties and the likelihood's parameters stay those of the whole fit.
        """
        terms = InMemoryData(self.data.X.features[part.rows], part.bags)
        task = self.task.with_likelihood(self.fit.likelihood)
        return refit_glm(self.fit.posterior, terms, task, seed=self.seed)

    def logits(self, part: Subset | None = None) -> Array:
        """Give the logits of all rows, from the whole fit or from a `refit` to a part."""
        rows = self.data.X
        fitted = self.fit.fitted if part is None else FittedSmooth.of(rows.basis, self.refit(part))
        return fitted.logits(rows)
