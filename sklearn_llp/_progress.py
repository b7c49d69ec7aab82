"""Progress bars. An estimator's `verbose` turns on those of every loop that runs within it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: The number of bars that are open, or None while none is wanted.
_DEPTH: ContextVar[int | None] = ContextVar("depth", default=None)


@contextmanager
def _at_depth(depth: int | None) -> Iterator[None]:
    token = _DEPTH.set(depth)
    try:
        yield
    finally:
        _DEPTH.reset(token)


@contextmanager
def showing_progress(verbose: int) -> Iterator[None]:
    """Show bars within this block if `verbose`, or if an enclosing block does."""
    depth = _DEPTH.get()
    with _at_depth(0 if verbose and depth is None else depth):
        yield


@contextmanager
def progress(
    name: str, total: int | None = None, unit: str = "step"
) -> Iterator[Callable[..., None]]:
    """Give a function, ``advance(steps=1, **figures)``, that moves a bar on.

    A loop may end short of its `total`. A bar within another appears only after a second, and is
    erased at its end.
    """
    depth = _DEPTH.get()
    if depth is None:  # even a disabled tqdm starts a thread
        yield lambda steps=1, **figures: None
        return
    from tqdm.auto import tqdm

    bar = tqdm(desc=name, total=total, unit=unit, leave=not depth, delay=min(depth, 1))

    def advance(steps: int = 1, **figures: float) -> None:
        if figures:
            bar.set_postfix(figures, refresh=False)
        bar.update(steps)

    with bar, _at_depth(depth + 1):
        yield advance
        bar.total = bar.n
