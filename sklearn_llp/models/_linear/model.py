"""The full-batch linear model."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from sklearn_llp._arrays import Array
from sklearn_llp._glm.fit import fit_glm
from sklearn_llp._glm.prior import Prior
from sklearn_llp._glm.solver import SOLVER_COPIES
from sklearn_llp._memory import check_memory
from sklearn_llp._parameters import check_number
from sklearn_llp._training import products
from sklearn_llp._training.data import Data
from sklearn_llp._training.task import Task
from sklearn_llp._validation.feature_table import read_rows
from sklearn_llp.models._base import Fitted, Model
from sklearn_llp.models._linear.clipping import storable_means
from sklearn_llp.models._linear.terms import Terms, holds_matrix
from sklearn_llp.models._linear.units import standardised_prior
from sklearn_llp.models._mixed import MixedFit, MixedModel


@dataclass(eq=False)
class FittedLinear(Fitted):
    """Logits terms.features(X) @ coef_.T + intercept_."""

    exposes = ("coef_", "intercept_", "l2_", "feature_l2_", "n_iter_")

    coef_: Array
    intercept_: Array
    l2_: float
    n_iter_: int
    #: Each feature's penalty, unless all have `l2_`.
    penalties: Array | None = None
    terms: Terms = field(default_factory=Terms)
    has_context: bool = False

    @property
    def feature_l2_(self) -> Array:
        return np.full(self.coef_.shape[1], self.l2_) if self.penalties is None else self.penalties

    def logits(self, X: Any) -> Array:
        logits = products.times(self.terms.features(X), self.coef_.T)
        logits += self.intercept_
        return logits

    def rescaled(self, unit: float, origin: float) -> Fitted:
        return replace(self, coef_=unit * self.coef_, intercept_=origin + unit * self.intercept_)


class Linear(MixedModel):
    """Logits that are linear in the features, fitted on all rows at once.

    It minimises the estimator's loss, summed over rows, plus ``l2 * ||coef_||**2 / 2``. The
    intercept has no penalty. It takes arrays, sparse matrices, and :ref:`raw tables <tables>` with
    categories, sentences, dates and gaps. With the automatic penalty, it needs no scaling, and a
    column that a few extreme values dominate is clipped.

    The fitted estimator has ``coef_`` and ``intercept_``, shaped as in ``LogisticRegression``, each
    coefficient's name and penalty, ``term_names_`` and ``feature_l2_``, the penalties' median,
    ``l2_``, and the number of steps, ``n_iter_``. A matrix without gaps has a term for each column.

    Parameters
    ----------
    l2 : float, array-like of shape (n_terms,) or "auto", default="auto"
        The penalty, for all terms or for each. With plain labels it is ``1 / C`` of
        ``LogisticRegression``. "auto" fits it to the bags by empirical Bayes, in each column's own
        unit.
    max_iter : int, default=1000
        The most steps to take. Reaching it gives a ``ConvergenceWarning``.
    tol : float, default=1e-4
        The fit stops when what is left to gain is what labelled rows would lose if each
        standardised coefficient were off by about this much. Bags pin coefficients less firmly,
        so in bags of 32 their error may be twenty times this, a small part of a standard error.

    Examples
    --------
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.models import Linear
    >>> BagLikelihoodClassifier(model=Linear(l2=10.0))
    BagLikelihoodClassifier(model=Linear(l2=10.0))
    """

    _accepts = frozenset({"any_objective", "dask", "overlaps"})
    _is_linear = True
    #: A fixed optimism for each degree of freedom, in place of the measured one.
    _inflation: float | None = None

    def __init__(
        self, l2: ArrayLike | Literal["auto"] = "auto", *, max_iter: int = 1000, tol: float = 1e-4
    ) -> None:
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        return read_rows(estimator, X, reset=reset, keep_names=False)

    def _update_tags(self, tags: Tags) -> None:
        tags.input_tags.sparse = tags.input_tags.allow_nan = True

    def _prepare(self, data: Data, *, seed: int) -> Data:
        return data.in_enough_precision() if holds_matrix(data) else data

    def _with_penalty_of(self, fitted: FittedLinear) -> Model:
        return clone(self).set_params(l2=fitted.feature_l2_) if isinstance(self.l2, str) else self

    def _fit_mixed(self, data: Data, task: Task, *, seed: int, verbose: int) -> MixedFit:
        check_number("max_iter", self.max_iter, at_least=1, whole=True)
        check_number("tol", self.tol, above=0)
        design = Terms.of(data)
        terms = design.applied(data).in_enough_precision()
        used, n_features = products.used_columns(terms.X), len(terms.feature_stats.mean)
        if np.ndim(self.l2) == 0 and self.l2 == 0:
            # With no penalty, a constant column would be fitted to its own rounding errors.
            is_varying = terms.feature_stats.is_varying
            used = np.flatnonzero(is_varying) if 0 < is_varying.mean() < 1 else used
        given = self._given_penalties(n_features, used)
        if given is None:
            design, terms = design.with_clipping(terms)
        design = design.with_means(storable_means(terms))
        first_word = n_features - design.n_words
        n_words = design.n_words if used is None else np.count_nonzero(used >= first_word)
        terms = terms if used is None else terms.transformed(lambda X: X[:, used])
        _check_memory(terms, n_descents=5 if given is None else 1)

        fit = fit_glm(
            terms,
            task,
            lambda: standardised_prior(terms, int(n_words)),
            given=None if given is None else Prior.of_penalties(given),
            name="Linear",
            seed=seed,
            max_iter=self.max_iter,
            tol=self.tol,
            inflation=self._inflation,
        )
        posterior = fit.posterior
        in_use = posterior.prior.l2 * fit.likelihood.deviance_scale if given is None else given
        coef, penalties = posterior.coef.T.copy(), in_use
        l2 = float(np.median(penalties))
        if used is not None:
            coef, penalties = np.zeros((len(coef), n_features)), np.full(n_features, l2)
            coef[:, used], penalties[used] = posterior.coef.T, in_use
        if verbose:
            print(f"[Linear] {fit.n_iter} steps, l2={l2:.4g}")
        differing = None if np.all(penalties == l2) else penalties
        fitted = FittedLinear(coef, posterior.intercept, l2, max(fit.n_iter, 1), differing, design)
        return MixedFit.of(fitted, fit, data)

    def _given_penalties(self, n_features: int, used: Array | None) -> Array | None:
        """Check `l2`, and give one for each feature in use, or None for "auto"."""
        if np.ndim(self.l2) == 0:
            check_number("l2", self.l2, at_least=0, also=("auto",))
            n_used = n_features if used is None else len(used)
            return None if isinstance(self.l2, str) else np.full(n_used, self.l2, float)
        l2 = np.asarray(self.l2)
        if l2.shape != (n_features,) or l2.dtype.kind not in "iuf" or not np.all(l2 > 0):
            raise ValueError(
                f"l2 must be 'auto', a number, or a number above 0 for each of the {n_features} "
                f"terms; got {self.l2!r}."
            )
        return (l2 if used is None else l2[used]).astype(float)


def _check_memory(data: Data, n_descents: int) -> None:
    if data.X is None:  # blocks are checked as they are read
        return
    bags, (n_rows, n_features) = data.bags, data.X.shape
    copies = n_descents * SOLVER_COPIES
    check_memory(
        bags.n_outputs * (copies * n_features + 6 * n_rows + 20 * bags.n_outputs),
        f"Fitting {n_rows:,} rows with {n_features:,} features and {bags.n_classes:,} classes",
        "Use fewer features (a smaller hash) or classes, or model=OnlineLinear() with partial_fit.",
    )
