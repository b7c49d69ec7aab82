"""The smooth model."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sklearn_llp._arrays import Array
from sklearn_llp._glm.fit import fit_glm
from sklearn_llp._glm.posterior import Posterior
from sklearn_llp._glm.prior import Prior
from sklearn_llp._memory import check_memory
from sklearn_llp._training import products
from sklearn_llp._training.data import Data, PreparedRows, given_rows
from sklearn_llp._training.task import Task
from sklearn_llp._validation.feature_table import read_rows
from sklearn_llp._validation.images import are_images, read_images
from sklearn_llp.models._base import Fitted
from sklearn_llp.models._mixed import MixedFit, MixedModel
from sklearn_llp.models._smooth.basis import FAMILIES, Basis, prepare, terms_of
from sklearn_llp.models._smooth.effects import ColumnEffect, column_effects, family_shares


@dataclass(eq=False)
class FittedSmooth(Fitted):
    """Logits that are linear in the terms of a basis."""

    exposes = ("effects_", "term_shares_")

    basis: Basis
    #: (n_terms, K) and (K,).
    coef: Array
    intercept: Array
    effects_: dict[str | int, ColumnEffect] = field(default_factory=dict)
    term_shares_: dict[str, float] = field(default_factory=dict)
    #: Each term's penalty. Files of release 0.1 have none.
    penalties: Array | None = None
    has_context: bool = False

    @classmethod
    def of(cls, basis: Basis, posterior: Posterior) -> "FittedSmooth":
        """Keep a fit, without its graph if that has no part in it."""
        if basis.graph and not posterior.coef[basis.families == FAMILIES.index("graph")].any():
            basis = basis.without_graph()
        coef = posterior.coef[: len(basis.families)]
        return cls(basis, coef, posterior.intercept, penalties=posterior.prior.l2[: len(coef)])

    def logits(self, X: Any) -> Array:
        if isinstance(X, PreparedRows) and X.basis.design is self.basis.design:
            unused = X.features.shape[1] - len(self.coef)
            coef = np.pad(self.coef, [(0, unused), (0, 0)])
            return products.times(X.features, coef) + self.intercept
        terms = self.basis.in_batches(given_rows(X))
        return np.asfortranarray(np.vstack([each @ self.coef for each in terms]) + self.intercept)

    def rescaled(self, unit: float, origin: float) -> Fitted:
        effects = {column: each.scaled(unit) for column, each in self.effects_.items()}
        intercept = origin + unit * self.intercept
        return replace(self, coef=unit * self.coef, intercept=intercept, effects_=effects)


class Smooth(MixedModel):
    """Linear terms, curves and graph terms, which the rows shape. It learns from few bags.

    It takes :ref:`raw tables <tables>`, arrays with NaN, sparse matrices, and
    images of shape (n, h, w) or (n, h, w, c). None needs scaling. The penalty of each family of
    terms, and of each column of a table, is chosen by the evidence of the bags.

    The fitted estimator has

    - ``term_shares_``, a dict of each family's share of the variance of the logits;
    - ``effects_``, a dict with an entry for each column of a table. Its ``values`` are numbers or
      categories, at which ``effect`` and ``standard_error`` have a row, with an entry for each
      logit. :class:`~sklearn_llp.diagnostics.EffectsDisplay` draws them.

    Parameters
    ----------
    terms : "auto", or some of ("linear", "curves", "graph"), default="auto"
        "linear" is a slope for each number and an effect for each category, "curves" a smooth
        function of each number, and "graph" the functions that vary least between neighbouring
        rows. "auto" leaves out the curves for images, wide sparse rows, and over 128 columns of
        numbers. For tables and sparse rows it keeps the graph only if the bags speak for it.

    Examples
    --------
    >>> from sklearn_llp import BagLikelihoodClassifier
    >>> from sklearn_llp.models import Smooth
    >>> BagLikelihoodClassifier(model=Smooth(terms=("linear", "curves")))
    BagLikelihoodClassifier(model=Smooth(terms=('linear', 'curves')))
    """

    _accepts = frozenset({"any_objective", "dask", "overlaps"})

    def __init__(self, terms: Literal["auto"] | Collection[str] = "auto") -> None:
        self.terms = terms

    def _check_X(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        return (read_images if are_images(X) else read_rows)(estimator, X, reset=reset)

    def _update_tags(self, tags: Tags) -> None:
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True

    def _prepare(self, data: Data, *, seed: int) -> Data:
        if data.X is None or isinstance(data.X, PreparedRows):
            return data
        weights = data.once.bags.row_copies
        return data.transformed(lambda X: prepare(X, weights, self._terms(), seed))

    def _fit_mixed(self, data: Data, task: Task, *, seed: int, verbose: int) -> MixedFit:
        if data.X is None:  # the basis comes from a sample, and each block then gets its terms
            examples, weights = data.once.example_rows()
            rows = prepare(examples, weights, self._terms(), seed)
            terms = data.transformed(partial(terms_of, rows.basis))
        else:
            n_rows, n_outputs = data.X.shape[0], data.bags.n_outputs
            work = f"Fitting {n_rows:,} rows with {n_outputs:,} logits each"
            check_memory(6 * n_rows * n_outputs, work, "Merge rare classes, or use OnlineLinear.")
            data = self._prepare(data, seed=seed)
            rows, weights = data.X, data.once.bags.row_copies
            terms = data.transformed(attrgetter("features"))
        fit = fit_glm(
            terms, task, lambda: self._prior(rows, terms), name="Smooth", seed=seed, tol=1e-3
        )
        fitted = replace(
            FittedSmooth.of(rows.basis, fit.posterior),
            effects_=column_effects(rows, fit.posterior, weights),
            term_shares_=family_shares(rows.basis, rows.features, fit.posterior.coef, weights),
        )
        return MixedFit.of(fitted, fit, data)

    def _prior(self, rows: PreparedRows, terms: Data) -> Prior:
        """Give each family of terms a variance, and each column of a table a factor on it."""
        # On images and other dense, wide rows the graph nearly always helps, and few bags may
        # miss it.
        basis = rows.basis
        is_doubtful = self._terms() is None and (basis.is_table or sparse.issparse(rows.features))
        variances = terms.feature_stats.variance
        return Prior.of_families(
            variances,
            variances,
            basis.families,
            terms.bags,
            optional=(FAMILIES.index("graph"),) if is_doubtful else (),
            columns=basis.sources if basis.is_table else None,
        )

    def _terms(self) -> tuple[str, ...] | None:
        """Check `terms`, and give None for "auto"."""
        terms = (self.terms,) if isinstance(self.terms, str) else self.terms
        terms = tuple(terms) if isinstance(terms, Collection) else ()
        if terms == ("auto",):
            return None
        if not terms or not all(isinstance(each, str) and each in FAMILIES for each in terms):
            raise ValueError(f"terms must be 'auto', or some of {FAMILIES}; got {self.terms!r}.")
        return terms
