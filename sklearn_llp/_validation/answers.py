"""Reading annotators' answers, from a wide or a long table, and any trusted labels."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_llp._validation.columns import as_column, check_length, factorize, locate, show
from sklearn_llp._validation.frames import as_objects, columns_of, ids_of, is_pandas
from sklearn_llp._validation.labels import read_labels

_LONG_FORM = (
    'For a line for each answer, call annotation_targets(table["label"], rows=table["id"], '
    'annotators=table["annotator"], index=X.index).'
)


class GivenAnswers(NamedTuple):
    """The fields of an `AnswerTable`, with rows counted from zero, and the classes."""

    rows: np.ndarray
    who: np.ndarray
    labels: np.ndarray
    names: np.ndarray
    n_rows: int
    ids: np.ndarray | None = None
    #: These are known once the labels are numbered. Until then, a row of -1 is one that X lacks.
    trusted: Any = None
    classes: Any = None


def read_answers(
    answers: Any, rows: Any, annotators: Any, index: Any, trusted: Any
) -> GivenAnswers:
    """Read the arguments of `annotation_targets`."""
    is_wide = rows is None and annotators is None
    lines = _from_wide(answers) if is_wide else _from_long(answers, rows, annotators, index)
    if index is not None and is_wide:
        ids = np.arange(lines.n_rows) if lines.ids is None else lines.ids
        index = _read_index(index)
        lines = lines._replace(rows=locate(ids, index)[lines.rows], n_rows=len(index), ids=index)
    elif not is_wide and index is None and np.ndim(trusted) and ids_of(trusted) is None:
        lines = lines._replace(n_rows=max(lines.n_rows, len(trusted)))
    is_given = (factorize(lines.labels, "answers").codes >= 0) & (lines.rows >= 0)
    if not is_given.any():
        raise ValueError("There is no answer about any row. Check that rows matches index.")
    rows, who = lines.rows[is_given], lines.who[is_given]
    _refuse_repeats(rows, who, lines.names)

    trusted_rows, trusted_labels = _read_trusted(trusted, lines)
    sources = np.append(who, np.full(len(trusted_rows), len(lines.names)))
    labels = _in_one_spelling(np.concatenate([lines.labels[is_given], trusted_labels]), sources)
    classes, codes = read_labels(labels)
    _refuse_gap_markers(classes.tolist())
    known = np.full(lines.n_rows, -1)
    known[trusted_rows] = codes[len(rows) :]
    if len(trusted_rows) > 1 and len(classes) > 2 and not np.isin(known, codes[: len(rows)]).any():
        raise ValueError(
            f"No trusted label, such as {show(trusted_labels[0])}, is among the answers, such as "
            f"{show(labels[0])}. Give the classes the same names in both."
        )
    labels = codes[: len(rows)]
    return lines._replace(rows=rows, who=who, labels=labels, trusted=known, classes=classes)


def _from_wide(answers: Any) -> GivenAnswers:
    named = columns_of(answers)
    if not named:
        table = np.array(answers, dtype=object)
        if np.ma.is_masked(answers):
            table[answers.mask] = None
        if table.ndim not in (1, 2) or not table.size:
            raise ValueError(
                f"answers must have a row for each row of X, and a column for each annotator; got "
                f"the shape {table.shape}. {_LONG_FORM}"
            )
        named = list(enumerate(table.T if table.ndim == 2 else [table]))
    names = as_objects([name for name, _ in named])
    factors = [factorize(as_column(column, "answers"), "answers") for _, column in named]
    kinds = np.array([len(each.values) for each in factors])
    if len(kinds) > 1 and kinds.max() > 2 * np.sort(kinds)[-2] + 10:
        raise ValueError(
            f"Column {show(names[kinds.argmax()])} has {kinds.max()} different values, far more "
            f"than any other, so it seems to hold ids and not answers. Drop it. {_LONG_FORM}"
        )
    if all(each.values.dtype.kind in "iuf" and each.codes.min() >= 0 for each in factors):
        _refuse_vote_counts(np.column_stack([each.values[each.codes] for each in factors]))
    rows = [np.flatnonzero(each.codes >= 0) for each in factors]
    labels = [as_objects(each.values)[each.codes[each.codes >= 0]] for each in factors]
    who, n_rows = np.repeat(np.arange(len(rows)), list(map(len, rows))), len(factors[0].codes)
    return GivenAnswers(np.hstack(rows), who, np.hstack(labels), names, n_rows, ids_of(answers))


def _from_long(answers: Any, rows: Any, annotators: Any, index: Any) -> GivenAnswers:
    if rows is None or annotators is None:
        raise ValueError(f"A long table needs both rows and annotators. {_LONG_FORM}")
    labels, rows = as_objects(as_column(answers, "answers")), as_column(rows, "rows")
    names, who, _ = factorize(annotators, "annotators")
    check_length("answers", len(labels), len(rows))
    check_length("annotators", len(who), len(rows))
    if (who < 0).any() or (factorize(rows, "rows").codes < 0).any():
        raise ValueError("An answer lacks its row or its annotator. Drop it, or fill that in.")
    if index is not None:
        index = _read_index(index)
        return GivenAnswers(locate(rows, index), who, labels, as_objects(names), len(index), index)
    rows = np.array(rows.tolist())
    if rows.dtype.kind not in "iu" or rows.min() < 0:
        raise ValueError("rows are not positions in X. Pass the id of each row of X as index.")
    return GivenAnswers(rows.astype(np.intp), who, labels, as_objects(names), int(rows.max()) + 1)


def _read_index(index: Any) -> np.ndarray:
    index = as_column(index, "index")
    if len(factorize(index, "index").values) < len(index):
        raise ValueError("index must name each row of X once, but it has repeats or gaps.")
    return index


def _read_trusted(trusted: Any, lines: GivenAnswers) -> tuple[np.ndarray, np.ndarray]:
    """Give the positions of the trusted rows, and their labels."""
    if trusted is None:
        return np.empty(0, np.intp), np.empty(0, object)
    if isinstance(trusted, dict):
        keys: Any = as_objects(trusted)
        labels = as_objects(trusted.values())
    else:
        keys, labels = ids_of(trusted), as_objects(as_column(trusted, "trusted"))
        if len(labels) != lines.n_rows and is_pandas(trusted):
            keys = trusted.index.to_numpy()
        elif lines.ids is None or np.array_equal(keys, lines.ids):
            keys = None
    given = np.flatnonzero(factorize(labels, "trusted").codes >= 0)
    if keys is None:
        check_length("trusted, with None or NaN for each row it lacks,", len(labels), lines.n_rows)
        return given, labels[given]
    rows = locate(keys[given], np.arange(lines.n_rows) if lines.ids is None else lines.ids)
    if np.any(rows < 0) or len(np.unique(rows)) < len(rows):
        raise ValueError(
            "trusted names a row twice, or one that is not among the rows. Key it by the "
            "answers' index, or give it an entry for each row."
        )
    return rows, labels[given]


def _in_one_spelling(labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Give the commonest spelling to words that differ only in their case or their padding."""
    values, codes, _ = factorize(labels, "answers")
    if values.dtype.kind != "U":
        return labels
    words, order = np.char.strip(values), np.argsort(-np.bincount(codes), kind="stable")
    keys = factorize([word.casefold() for word in words], "answers").codes
    chosen = order[np.unique(keys[order], return_index=True)[1]][keys]
    for other in np.flatnonzero(words != words[chosen]):
        if np.isin(sources[codes == other], sources[codes == chosen[other]]).any():
            raise ValueError(
                f"One annotator answers both '{values[chosen[other]]}' and '{values[other]}'. If "
                "they are one class, spell them alike, as str.lower does. If not, rename one."
            )
    return as_objects(values.tolist())[chosen[codes]]


def _refuse_repeats(rows: np.ndarray, who: np.ndarray, names: np.ndarray) -> None:
    pairs = np.sort(rows * len(names) + who)
    if (repeats := pairs[1:][np.diff(pairs) == 0]).size:
        raise ValueError(
            f"Annotator {show(names[repeats[0] % len(names)])} answers more than once about a row, "
            "which would pass for agreement. Keep one answer of each, as drop_duplicates does."
        )


def _refuse_vote_counts(table: np.ndarray) -> None:
    """Answers rise and fall together, but counts of votes compete, so their sum hardly varies."""
    is_steady = table.sum(axis=1).var() < 0.3 * table.var(axis=0).sum()
    if len(table) >= 30 and table.min() == 0 and is_steady:
        raise ValueError(
            "Every row of answers has about the same sum, so the columns seem to hold counts of "
            "votes for each class. Give a column of labels for each annotator, or fit "
            "BagLikelihoodClassifier to the shares, as fit(X, np.arange(len(X)), shares). If they "
            "are answers after all, pass them as strings."
        )


def _refuse_gap_markers(classes: list[Any]) -> None:
    markers = [each for each in classes if str(each).strip() in ("", "nan", "None")]
    # Classes of -1 and 1 are common too.
    markers += [-1] * (-1 in classes and len(classes) > 2)
    if markers:
        raise ValueError(
            f"The answers hold {show(markers[0])}, which usually marks a gap. If it does, put None "
            "or NaN in its place. If it is a class, give it another name."
        )
