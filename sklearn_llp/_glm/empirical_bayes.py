"""One loop for the coefficients, their prior's variances and the likelihood's own parameters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._glm.free_parameters import FreeParameters
from sklearn_llp._glm.logits import logits_at
from sklearn_llp._glm.optimism import HeldOutFits, Optimism, by_leaving_one_out
from sklearn_llp._glm.prior import Prior
from sklearn_llp._glm.solver import Solver
from sklearn_llp._training.effect_size import overdispersion

_MOST_ROUNDS = 30
#: A change in the logarithms of the variances that is not worth another round.
_SETTLED = 0.1
#: The degrees of freedom for each observation, below which a fit hardly flatters itself.
_SLIGHT = 0.05
#: The degrees of freedom at which a low optimism is half believed, and its least share of them.
_CAUTION, _LEAST_INFLATION = 20.0, 0.25
#: That share for labels. Those of text are nearly separable, and need a much weaker penalty.
_LEAST_FOR_LABELS = 0.05
#: The scale of the exponential prior on the variance of the rows' logits.
_LOGIT_VARIANCE = 4.0


class EmpiricalBayes:
    """Fit a generalised linear mixed model, with its variances at their most likely values.

    Each round

    1. moves the coefficients roughly to their posterior mode;
    2. measures their effective degrees of freedom, and how much the fit flatters itself;
    3. updates the prior's variances by MacKay's rule, as mgcv does (Wood and Fasiolo 2017);
    4. updates the likelihood's free parameters from the bags' residuals.
    """

    def __init__(
        self,
        solver: Solver,
        prior: Prior,
        free: FreeParameters | None,
        *,
        follows: bool,
        seed: int,
        inflation: float | None = None,
    ) -> None:
        self.solver, self.free = solver, free
        self.prior = prior.beside(solver.problem.objective.deviance_scale)
        #: Whether the objective is the likelihood whose parameters are free.
        self._follows, self._seed = follows, seed
        #: The optimism for each degree of freedom, if it is given and not to be measured.
        self._inflation = inflation
        self._held_out: HeldOutFits | None = None
        self._is_flexible = False
        #: The coefficients at which an update last left the likelihood as it was.
        self._settled_at: Array | None = None

    def fit(self) -> bool:
        """Run the rounds, and then find the mode exactly. Say whether both converged."""
        is_fixed = not (self.free or self.prior.is_fitted.any())
        has_settled = is_fixed or self._fit_variances()
        return self.solver.minimise(self.prior.l2) and has_settled

    def _fit_variances(self) -> bool:
        change, pace, earlier = 2.0, 1.0, None
        for _ in range(_MOST_ROUNDS):
            l2 = self.prior.l2
            if not self.solver.minimise(l2, slack=np.clip(0.005 * change**2, 5e-4, 0.02)):
                return False
            freedom = self.solver.information.degrees_of_freedom(l2)
            optimism = self._optimism(freedom)
            steps = self._update_prior(freedom, optimism.by_family, pace)
            move = self._update_likelihood(freedom.sum(), optimism.leverages)
            # The updates overshoot where bags are few, and crawl where they are many.
            if earlier is not None:
                pace = pace / 2 if steps @ earlier < 0 else min(1.3 * pace, 1.6)
            change, earlier = max(np.abs(steps).max() * min(2 * pace, 1), 2 * abs(move)), steps
            if change < _SETTLED:
                break
        self._drop_idle_families(freedom)
        # A slow drift between families that stand in for each other changes no prediction.
        return change < 5 * _SETTLED

    def _optimism(self, freedom: Array) -> Optimism:
        if self._inflation is not None:
            return Optimism(self._inflation * self.prior.by_family(freedom))
        solver, prior, data = self.solver, self.prior, self.solver.problem.data
        n_observations = data.bags.total_bags * solver.params.shape[1]
        self._is_flexible |= freedom.sum() > _SLIGHT * n_observations
        if self._is_flexible and data.has_disjoint_bags:
            if solver.information.is_complete:
                return by_leaving_one_out(solver, prior)
            if prior.is_fitted.any() and len(freedom) > data.bags.total_bags >= 5:
                self._held_out = self._held_out or HeldOutFits(solver, self._seed)
                return self._held_out.optimism(solver, prior)
        return Optimism(prior.by_family(freedom))

    def _update_prior(self, freedom: Array, optimism: Array, pace: float) -> Array:
        solver = self.solver
        sizes = self.prior.l2 * np.sum(solver.params[:-1] ** 2, axis=1)
        expected, bags = self.prior.by_family(freedom), solver.problem.data.bags
        # An optimism that is too low does harm, and few bags give one by chance.
        caution = np.where(optimism < expected, _CAUTION, 1.0)
        least = _LEAST_FOR_LABELS if bags.are_labels else _LEAST_INFLATION
        if bags.are_labels and solver.problem.objective.forgives_errors:
            least = 1.0  # left-out rows then hardly object to a fit that has learnt the noise
        inflation = np.maximum((optimism + caution) / (expected + caution), least)
        if not solver.problem.objective.rewards_steepness:
            # The optimism is in units of the dispersion, which a fit that interpolates makes tiny.
            inflation = np.minimum(inflation, 1 / _LEAST_INFLATION)
        # An objective that has no random intercept is a quasi-likelihood (Wedderburn 1974).
        dispersion = 1.0
        if self.free and not self._follows and (effect := self.free.fitted.bag_effect):
            dispersion = overdispersion(bags, effect)
            inflation = np.maximum(inflation, dispersion)
        # A count says little of how steep the logits are, since a steeper fit explains its
        # variance too. So bags, unlike labels, also get a prior against steep ones.
        pooled = max(0.0, 1 - bags.total_bags / bags.total_size)
        if pooled and solver.problem.objective.rewards_steepness:
            steepness = solver.problem.logit_variance(solver.params) / _LOGIT_VARIANCE
            inflation += dispersion * pooled * steepness / (freedom.sum() + 1)
        self.prior, steps = self.prior.updated(
            sizes / inflation[self.prior.families], freedom, pace
        )
        return steps

    def _update_likelihood(self, freedom: float, leverages: Array | None) -> float:
        if self.free is None or self.solver.params is self._settled_at:
            return 0.0
        solver, free = self.solver, self.free
        if leverages is None:
            n_free = solver.params.shape[1] * solver.information.jacobian.free_share
            leverages = min((freedom / n_free + 1) / solver.problem.data.bags.total_bags, 0.95)
        earlier = free.data
        move = free.update(solver.problem.data.transformed(self._logits), leverages)
        if not move and earlier is free.data:
            self._settled_at = solver.params
        elif self._follows:
            problem = solver.problem.changed(data=free.data, objective=free.for_training)
            self.solver = solver.changed(problem)
            self.prior = self.prior.beside(problem.objective.deviance_scale)
        return move

    def _drop_idle_families(self, freedom: Array) -> None:
        self.prior = self.prior.without_idle_families(freedom)
        if self.prior.is_left_out.any():
            self.solver.params = self.solver.params * np.append(~self.prior.is_left_out, 1)[:, None]
            self.solver = self.solver.changed(self.solver.problem)

    @property
    def _logits(self) -> Callable[[Array], Array]:
        if (known := self.solver.logits) is not None:
            return lambda _: known
        return partial(logits_at, params=self.solver.params, mean=self.solver.problem.mean)
