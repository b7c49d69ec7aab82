"""The version of what a stored estimator holds, and the way from older versions to this one.

A stored file names this module's `restore`, and the estimator's, model's and fitted classes, by
their import paths. So those paths must keep working, if only as aliases.
"""

from collections.abc import Callable
from typing import Any, SupportsIndex, TypeAlias

State: TypeAlias = dict[str, Any]

#: Raise it whenever a parameter or a fitted field of an estimator or a model is added or changed.
FORMAT_VERSION = 1
#: For each older version, a function that turns an estimator's state into the next version's.
#: The model and the fitted function are in that state, already loaded.
MIGRATIONS: dict[int, Callable[[type, State], State]] = {}

_KEY = "_format_version"


class StoredMixin:
    """Writes the format version into an estimator's state, and honours it when loading."""

    def __getstate__(self) -> State:
        state: Any = super().__getstate__()
        return {_KEY: FORMAT_VERSION, **state}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_KEY, 1)
        _require_known(type(self), version)
        for older in range(version, FORMAT_VERSION):
            state = MIGRATIONS[older](type(self), state)
        vars(self).update(state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # Pickle calls `restore` before it reads the state, whose classes an older release may lack.
        return restore, (type(self), FORMAT_VERSION), self.__getstate__()


def restore(cls: type, version: int) -> Any:
    """Give an empty estimator for pickle to fill, if this release can read its state."""
    _require_known(cls, version)
    return object.__new__(cls)


def _require_known(cls: type, version: int) -> None:
    if version > FORMAT_VERSION:
        from sklearn_llp import __version__

        raise ValueError(
            f"This {cls.__name__} was stored by a newer sklearn_llp, in format version {version}, "
            f"but sklearn_llp {__version__} reads only up to version {FORMAT_VERSION}. Upgrade "
            "sklearn_llp, or fit the model again."
        )
