"""What a cell stands for: a category in any case or padding, a number, or a time."""

import datetime
import math
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from sklearn_llp._arrays import Array
from sklearn_llp._validation.columns import plain, show_some

NUMBERS = Real, Decimal, np.bool_
#: What stands for a missing number. Among categories, these words are categories too.
_NO_NUMBER = re.compile(r"(#?n[/.]?a|nan|nat|null|none|nil|missing|unknown|#\w.*!|#name|\\n)?")
_AROUND = " -–—_.?*<>()[]"
_MONTH = re.compile(r"^\d{4}-\d\d$")
_PADDED_CODE = re.compile(r"\s*0\d+\s*")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
#: Numbers with separators or units, and dates and spans that are not in ISO's form.
_LOCAL = re.compile(
    r"[-−+(<>~$£¥₠-₿ ]*(\d+|\d{1,3}([,.'’ ]\d{3})+)([.,]\d+)?( ?[-%$£₠-₿)]| [a-z]{1,3})?"
    r"|([a-z]{1,3}\.?[$ ](?=.*\d\d$))?\W*\d+(,\d\d\d?)*[.,]\d+(e[-+]\d+| ?[^\d\s]{0,8})"
    r"|(\d{1,4}[-/. ]+([01]?\d|[0-3]\d|[a-z]{3,9})|[a-z]{3,9} \d\d?)[-/., ]+(\d\d|\d{4})"
    r"([t ,:]+\d\d?:.*)?|\d\d?:\d\d(:\d\d)?( ?[ap]m)?|-?\d+ days?( \+?\d\d:.*)?"
    r"|((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? .{5,20}|[0-3]\d[a-z]{3})(19|20)\d\d([ ,:].{0,18})?"
)
#: With fewer different values than this, sizes and bands such as "64 GB" or ">2" are categories.
_MANY_VALUES, _BAND = 10, re.compile(r"[<>~]|[^-\d%$£₠-₿)]$")


def as_text(value: Any) -> str:
    """Write a cell, alike for 1, 1.0 and True, since a missing value can change the type."""
    if isinstance(value, NUMBERS) and float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    if isinstance(value, datetime.date | np.datetime64):
        return str(plain(value)).replace(" ", "T").removesuffix("+00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def meaning(value: Any) -> Any:
    """Give what a cell says, whatever its type, case, padding and leading zeros."""
    if isinstance(value, tuple):
        return tuple(map(meaning, value))
    if (text := folded(as_text(value))).removeprefix("-").isdecimal():
        return int(text)
    if not math.isnan(amount := number(text)):
        return plain(amount)
    # The interval (0.0, 30.0] equals (0, 30], and NumPy's types in a tuple equal Python's.
    return re.sub(r"(?<=\d)\.0(?=[,\])])", "", _NUMPY_SCALAR.sub(r"\1", text))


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
        time = datetime.datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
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
    """Tell whether a column's distinct texts are numbers or dates. Refuse it if in doubt."""
    sample = texts[:: len(texts) // 200 + 1]  # to spare parsing a whole column of ids
    n_words = sum(not _LOCAL.fullmatch(folded(word)) for word in numbers_and_words(sample)[1])
    if n_words > max(3, len(sample) / 20) or any(map(_PADDED_CODE.fullmatch, texts)):
        return False
    numbers, words = numbers_and_words(texts)
    are_local = (_LOCAL.fullmatch(word) and not _BAND.search(word) for word in map(folded, words))
    # A reader of files would have parsed these, unless they are codes or a split took the "?".
    if len(texts) > 2 and all(map(str.isdigit, texts)):
        if len(texts) < _MANY_VALUES or 5 <= min(map(len, texts)) == max(map(len, texts)):
            return False
        problem = f"holds digits as text, such as {show_some(texts, 3)}: numbers or codes"
        fix = "pandas.to_numeric"
    elif words and (len(texts) >= _MANY_VALUES or (len(texts) > 2 and all(are_local))):
        problem = f"seems to hold numbers or dates, but {show_some(words, 3)} are not plain ones"
        fix = "read_csv's na_values, decimal or thousands, or pandas.to_datetime and a format"
    else:
        return not words and not np.isnan(numbers).all()
    raise ValueError(
        f"Column {name!r} {problem}. Convert the column, as with {fix}. If these are categories, "
        "give it the type 'category', in a data frame."
    )
