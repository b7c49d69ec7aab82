"""Models that fit the likelihood's own parameters together with their coefficients."""

from abc import abstractmethod
from typing import NamedTuple

from sklearn_llp._glm.fit import GLMFit
from sklearn_llp._glm.posterior import Posterior
from sklearn_llp._objectives.base import Likelihood
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp.models._base import Fitted, Model


class MixedFit(NamedTuple):
    """A fit of a mixed model, with all that other models take from it."""

    fitted: Fitted
    #: The task's likelihood, with its parameters fitted and now fixed.
    likelihood: Likelihood
    #: The training data, with any outlying bags weighted down.
    data: Data
    posterior: Posterior
    #: Whether other models cannot train on these bags themselves, and must learn from this fit's
    #: posterior for each row.
    only_by_posterior: bool
    #: The factor that makes the logits log-odds, if the fit has found it.
    logit_scale: float | None = None

    @classmethod
    def of(cls, fitted: Fitted, fit: GLMFit, data: Data) -> "MixedFit":
        weighted = data if fit.weights is None else data.reweighted(fit.weights)
        fitted.has_context = fit.has_context
        only_by_posterior = fit.has_context or not data.has_disjoint_bags
        return cls(
            fitted, fit.likelihood, weighted, fit.posterior, only_by_posterior, fit.logit_scale
        )


class MixedModel(Model):
    """A basis over the engine, which also fits such parameters as a random intercept's."""

    def _fit(self, data: Data, task: Task, *, seed: int, verbose: int) -> Fitted:
        return self._fit_mixed(data, task, seed=seed, verbose=verbose).fitted

    @abstractmethod
    def _fit_mixed(self, data: Data, task: Task, *, seed: int, verbose: int) -> MixedFit:
        """Fit the coefficients, their penalties, and the likelihood's free parameters."""
