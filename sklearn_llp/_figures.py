"""What every plot shares. Matplotlib is imported only when something is drawn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn_llp._optional import require


def axes_or_new(ax: Any, size: tuple[float, float]) -> Any:
    pyplot = require("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


@contextmanager
def plain_text(ax: Any) -> Iterator[None]:
    """Keep Matplotlib from reading what is now written in a figure as mathematics or as TeX."""
    from matplotlib.text import Text

    before = {text: text.get_text() for text in ax.figure.findobj(Text)}
    yield
    for text in ax.figure.findobj(Text):
        # Matplotlib's own formatters write numbers as mathematics.
        if text.get_text() != before.get(text, "") and r"\mathdefault" not in text.get_text():
            text.set(parse_math=False, usetex=False)
