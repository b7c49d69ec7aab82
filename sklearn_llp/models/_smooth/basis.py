"""Turning raw rows into the terms of all families, side by side."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_llp._arrays import Array
from sklearn_llp._bags.hashing import row_hashes
from sklearn_llp._memory import check_memory
from sklearn_llp._progress import progress
from sklearn_llp._storage import Stored
from sklearn_llp._training.data import PreparedRows
from sklearn_llp._validation.feature_table import FeatureTable
from sklearn_llp._validation.images import check_rows
from sklearn_llp.models._smooth.curves import MOST_CURVES, Curve
from sklearn_llp.models._smooth.design import FEW_COLUMNS, Design, dense, side_by_side
from sklearn_llp.models._smooth.graph import Graph
from sklearn_llp.models._smooth.images import ImageDesign
from sklearn_llp.models._smooth.words import Vocabulary, vocabularies

FAMILIES = ("linear", "curves", "graph")
#: The most centres in the graph of a table, and of images or other wide rows.
_TABLE_CENTRES, _WIDE_CENTRES = 2000, 6000
#: The numbers in a batch of rows, and the terms from which they are kept in float32.
_BATCH, _MANY_TERMS = 2**20, 2**21


@dataclass(eq=False)
class Basis(Stored):
    """The terms that were derived from some rows, without their bags."""

    #: The categories of each column that has them.
    levels: dict[int, list[str]]
    design: Design | ImageDesign
    curves: tuple[Curve, ...] = ()
    graph: Graph | None = None
    #: Whether the design's features are terms too, besides placing the rows in the graph.
    has_linear: bool = True
    #: Whether the rows are dense, and narrow enough that each column is treated on its own.
    is_table: bool = False
    #: The words of each column of sentences. They follow the design's features.
    texts: tuple[Vocabulary, ...] = ()

    @property
    def families(self) -> Array:
        """Each term's position in `FAMILIES`."""
        widths = (
            (self.design.width + self._n_words) * self.has_linear,
            sum(len(curve.means) for curve in self.curves),
            self.graph.terms.shape[1] if self.graph else 0,
        )
        return np.repeat(np.arange(len(FAMILIES)), widths)

    @property
    def sources(self) -> Array:
        """The column that each term comes from. The graph's terms, which are last, have none."""
        curved = (np.full(len(curve.means), curve.column) for curve in self.curves)
        return np.concatenate([self.linear_sources[: None if self.has_linear else 0], *curved])

    @property
    def linear_sources(self) -> Array:
        assert isinstance(self.design, Design)
        of_words = (np.full(len(text.words), text.column) for text in self.texts)
        return np.concatenate([self.design.sources, *of_words])

    @property
    def _n_words(self) -> int:
        return sum(len(text.words) for text in self.texts)

    def words(self, X: Any) -> Array:
        """Give the weights of the words in checked rows, which coding leaves out."""
        blocks = [text.features(FeatureTable.of(X)) for text in self.texts]
        return side_by_side(blocks) if blocks else np.empty((X.shape[0], 0))

    def linear(self, values: Array, words: Array | None = None) -> Array:
        """Give the linear terms of coded rows. Without their `words`, the texts count as empty."""
        features = self.design.features(values)
        if not self.texts:
            return features
        words = sparse.csr_matrix((len(values), self._n_words)) if words is None else words
        return side_by_side([features, words])

    def coded(self, X: Any) -> Array:
        """Give rows as the design takes them: images in its shape, and categories as its codes."""
        values = FeatureTable.of(X).coded(self.levels)
        if isinstance(self.design, Design):
            return values.reshape(len(values), -1) if values.ndim > 2 else values
        check_rows(values, self.design.shape, "the shape of the images in fit")
        return dense(values).reshape(-1, *self.design.shape)

    def without_graph(self) -> Self:
        return replace(self, graph=None)

    def features(self, values: Array, linear: Array | None = None) -> Array:
        """Give the terms of coded rows, dense or CSR. Their `linear` terms may be known."""
        linear = self.linear(values) if linear is None else linear
        blocks = [linear if self.has_linear else np.empty((linear.shape[0], 0))]
        if self.curves:
            assert isinstance(self.design, Design)
            values = self.design.filled(dense(values))
            blocks.append(np.hstack([curve.features(values) for curve in self.curves]))
        if self.graph:
            blocks.append(self.graph.features(linear))
        return side_by_side(blocks)

    def in_batches(self, X: Any) -> Iterator[Array]:
        """Give the terms of checked rows, a batch at a time."""
        values, words = self.coded(X), self.words(X)
        for rows in self.batches(values):
            yield self.features(values[rows], self.linear(values[rows], words[rows]))

    def batches(self, values: Array) -> Iterator[slice]:
        """Cut coded rows into batches whose terms take little memory."""
        stored = values.size // values.shape[0]
        return gen_batches(values.shape[0], max(64, _BATCH // (stored + 200)))


def prepare(X: Any, weights: Array, terms: Collection[str] | None, seed: int) -> PreparedRows:
    """Derive a basis from some rows, and give their terms. None means the families that suit."""
    table = FeatureTable.of(X)
    levels = table.common_levels(weights)
    values = table.coded(levels)
    if sparse.issparse(values) and values.shape[1] <= FEW_COLUMNS:
        values = values.toarray()
    is_dense_matrix = values.ndim == 2 and not sparse.issparse(values)
    if terms is not None and "curves" in terms and not is_dense_matrix:
        raise ValueError(
            f"Curves need the columns of a table, but X holds images or over {FEW_COLUMNS} sparse "
            "columns. Take 'curves' out of terms, or pass a dense array of two dimensions."
        )

    design: Design | ImageDesign
    if values.ndim > 2:
        design = ImageDesign.of(values[np.argsort(row_hashes(values, seed))[:1000]])
        basis, numeric = Basis(levels, design), []
    else:
        design = Design.of(values, levels, weights)
        basis, numeric = Basis(levels, design), design.graded.tolist()
        basis.texts = vocabularies(table, levels, weights)
        basis.is_table = is_dense_matrix and len(numeric) <= MOST_CURVES
    if terms is None:
        terms = FAMILIES if basis.is_table else ("linear", "graph")
    basis.has_linear = "linear" in terms
    if "curves" in terms:
        curves = (Curve.of(each, values[:, each], weights, len(numeric)) for each in numeric)
        basis.curves = tuple(filter(None, curves))

    with progress("Smooth: terms", total=2 * len(weights), unit="row") as advance:
        words = basis.words(table)
        linear = _stacked(
            lambda rows: basis.linear(values[rows], words[rows]), basis, values, advance
        )
        if "graph" in terms:
            most = _TABLE_CENTRES if basis.is_table else _WIDE_CENTRES
            by_angle = sparse.issparse(values) or bool(basis.texts and not numeric)
            basis.graph = _graph_of(linear, design, weights, most, by_angle=by_angle, seed=seed)
        if not len(basis.families):
            raise ValueError(
                f"X gives none of terms={tuple(terms)}. A curve needs a column with three "
                "different numbers, and the graph some 60 different rows. Use terms='auto'."
            )
        features = _stacked(
            lambda rows: basis.features(values[rows], linear[rows]), basis, values, advance
        )
    return PreparedRows(X, basis, features)


def _graph_of(
    linear: Array, design: Design | ImageDesign, weights: Array, most_centres: int, **options: Any
) -> Graph | None:
    """Leave the rare ones of many categories out. They would only keep like rows apart."""
    if isinstance(design, ImageDesign) or design.n_indicators <= FEW_COLUMNS:
        return Graph.of(linear, most_centres, **options)
    marks = np.arange(design.width - design.n_indicators, design.width)
    is_rare = (weights @ linear)[marks] < weights.sum() / FEW_COLUMNS
    columns = np.setdiff1d(np.arange(linear.shape[1]), marks[is_rare])
    if not len(columns):
        return None
    graph = Graph.of(linear[:, columns], most_centres, **options)
    return graph and replace(graph, columns=columns)


def terms_of(basis: Basis, X: Any) -> Array:
    """Give the terms of more rows, in the form that `prepare` gives them."""
    values, words = basis.coded(X), basis.words(X)

    def of_batch(rows: slice) -> Array:
        return basis.features(values[rows], basis.linear(values[rows], words[rows]))

    return _stacked(of_batch, basis, values, lambda _: None)


def _stacked(
    function: Callable[[slice], Array], basis: Basis, values: Array, advance: Callable[[int], None]
) -> Array:
    """Gather the features of each batch of rows, in float32 if they are many."""
    n_rows, example = values.shape[0], function(slice(1))
    size = n_rows * example.size
    check_memory(size / 2, f"The terms of {n_rows:,} rows", "Use fewer terms, or model=Linear().")
    dtype = np.float32 if size > _MANY_TERMS else np.float64
    result = None if sparse.issparse(example) else np.empty((n_rows, example.shape[1]), dtype)
    parts = []
    for rows in basis.batches(values):
        if result is None:
            parts.append(function(rows).astype(dtype))
        else:
            result[rows] = function(rows)
        advance(rows.stop - rows.start)
    return sparse.vstack(parts, format="csr") if result is None else result
