"""What a cell of text stands for: a category in any case or padding, a number, or a time."""

import datetime
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._validation.columns import plain, show_some

EPOCH = datetime.datetime(1970, 1, 1)
#: What stands for a missing number. Among categories, these words are categories too.
_NO_NUMBER = re.compile(r"(#?n[/.]?a|nan|nat|null|none|nil|missing|unknown|#\w.*!|#name|\\n)?")
_AROUND = " -–—_.?*<>()[]"
_MONTH = re.compile(r"^\d{4}-\d\d$")
_PADDED_CODE = re.compile(r"0\d+")
#: Numbers with separators or units, and dates and spans that are not in ISO's form.
_LOCAL = re.compile(
    r"[-−+(<>~$€£¥ ]*(\d+|\d{1,3}([,.'’ ]\d{3})+)([.,]\d+)?( ?[-%$€£)]| [a-z]{1,3})?"
    r"|(\d{1,4}[-/. ]+([01]?\d|[0-3]\d|[a-z]{3,9})|[a-z]{3,9} \d\d?)[-/., ]+(\d\d|\d{4})"
    r"([t ]\d\d?:.*)?|\d\d?:\d\d(:\d\d)?( ?[ap]m)?|-?\d+ days?( \+?\d\d:.*)?"
)
#: With fewer different values than this, categories lose little against numbers.
_MANY_VALUES = 10


def folded(text: str) -> str:
    """Write text without its case and padding."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def number(text: str) -> float:
    """Read a number, a truth value, or an ISO date or time in seconds. Give NaN for all else."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    with suppress(ValueError):
        value = float({"true": "1", "false": "0"}.get(text.lower(), text))
        return value if math.isfinite(value) and "_" not in text else math.nan
    with suppress(ValueError):
        text = f"1970-01-01T{text}" if text[2:3] == ":" else _MONTH.sub(r"\g<0>-01", text)
        return (plain(datetime.datetime.fromisoformat(text)) - EPOCH).total_seconds()
    return math.nan


def reading_order(text: str) -> tuple[Any, ...]:
    """Give a key that sorts text as people do, with "5-9" before "10-14"."""
    parts, value = re.split(r"(\d{1,18})", folded(text)), number(text)
    natural = [int(part) if index % 2 else part for index, part in enumerate(parts)]
    return math.inf if math.isnan(value) else value, natural, text


def numbers_and_words(texts: list[str]) -> tuple[Array, list[str]]:
    """Give each text's `number`, and the texts that are neither one nor a mark for a gap."""
    numbers = np.fromiter(map(number, texts), float, len(texts))
    others = (texts[position] for position in np.flatnonzero(np.isnan(numbers)))
    words = [text for text in others if not _NO_NUMBER.fullmatch(folded(text).strip(_AROUND))]
    return numbers, words


def are_measurements(texts: list[str], name: Any) -> bool:
    """Tell whether a column's distinct texts are numbers or dates. Refuse it if that is in doubt.

    Nothing but digits, or a leading zero, marks codes: a reader of files would have parsed others.
    """
    sample = [folded(text) for text in texts[:: len(texts) // 200 + 1]]
    words = numbers_and_words(sample)[1]
    local = [*filter(_LOCAL.fullmatch, words)]
    if len(words) - len(local) > max(3, len(sample) / 20):
        return False  # without parsing a whole column of ids
    if all(map(str.isdigit, texts)) or any(map(_PADDED_CODE.fullmatch, texts)):
        return False
    numbers, words = numbers_and_words(texts)
    if words and len(texts) >= _MANY_VALUES:
        raise ValueError(
            f"Column {name!r} seems to hold numbers or dates, but {show_some(words, 3)} cannot be "
            "read as plain numbers or ISO dates. Convert the column, as with read_csv's na_values, "
            "decimal or thousands, or with pandas.to_datetime and a format. If these are "
            "categories, give it the type 'category'."
        )
    return not words and not np.isnan(numbers).all()
