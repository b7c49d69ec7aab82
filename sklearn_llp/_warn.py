"""Warnings that point at the caller's own line."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Python's own filters are shared by all threads, so changing them would silence other work.
_SILENCED: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


def warn(message: str, category: type[Warning]) -> None:
    if issubclass(category, _SILENCED.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("sklearn_llp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def silencing(*categories: type[Warning]) -> Iterator[None]:
    """Drop this library's warnings of some categories, in this thread alone."""
    token = _SILENCED.set((*_SILENCED.get(), *categories))
    try:
        yield
    finally:
        _SILENCED.reset(token)
