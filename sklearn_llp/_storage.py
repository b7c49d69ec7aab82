"""Pickling that knows a class by its name, so that the only path in a file is that of `restore`."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

State: TypeAlias = dict[str, Any]

#: Raise it when a released field changes its name or meaning, or a field without a default is new.
FORMAT_VERSION = 2
#: For an older version and a class, a function that edits its state into the next version's.
MIGRATIONS: dict[tuple[int, type], Callable[[State], None]] = {}
CLASSES: dict[str, type] = {}

_KEY = "_format_version"


class Stored:
    """Makes a class storable, under its name, or under `name` if it has been renamed since.

    The state is the instance's attributes, without cached properties. A parameter or a dataclass
    field that a loaded state lacks gets its default.
    """

    __slots__ = ()
    _stored_as: ClassVar[Any]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._stored_as = cls
        if _is_ours(cls):
            name = name or cls.__name__
            if CLASSES.setdefault(name, cls).__module__ != cls.__module__:
                raise TypeError(f"{CLASSES[name]} is already stored as {name}. Rename {cls}.")
            # Code that knows only format 1 reads `__name__` to say that it cannot load this.
            cls._stored_as = SimpleNamespace(__name__=name)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle calls `restore` before it reads the state, whose classes an older release may lack.
        return restore, (self._stored_as, FORMAT_VERSION), self.__getstate__()

    def __getstate__(self) -> Any:
        # skops does not call `restore`, so the version is here too.
        return {_KEY: FORMAT_VERSION} | {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __setstate__(self, state: Any) -> None:
        state = dict(state)
        version = state.pop(_KEY, 1)
        if version > FORMAT_VERSION:
            raise _from_a_newer_release(type(self).__name__, version)
        for (older, cls), migrate in sorted(MIGRATIONS.items(), key=lambda item: item[0][0]):
            if version <= older and isinstance(self, cls):
                migrate(state)
        vars(self).update(_defaults(type(self)) | state)


def restore(kind: Any, version: int, *arguments: Any) -> Any:
    """Make an empty object for pickle to fill. `kind` is a class, or has a stored `__name__`."""
    cls: Any = kind if isinstance(kind, type) else CLASSES.get(kind.__name__)
    if cls is None or version > FORMAT_VERSION:
        raise _from_a_newer_release(kind.__name__, version)
    return cls.__new__(cls, *arguments)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("sklearn_llp.")


def _defaults(cls: type) -> State:
    """The defaults of the nearest of our own constructors, which keeps them as attributes."""
    own = next(filter(_is_ours, cls.__mro__))
    parameters = inspect.signature(own.__init__).parameters.values()  # type: ignore[misc]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    for name, field in getattr(own, "__dataclass_fields__", {}).items():
        if field.default_factory is not MISSING:
            defaults[name] = field.default_factory()
    return defaults


def _from_a_newer_release(name: str, version: int) -> ValueError:
    from sklearn_llp import __version__

    return ValueError(
        f"This {name} was stored by a newer sklearn_llp, in format version {version}, and "
        f"sklearn_llp {__version__} cannot read it. Upgrade sklearn_llp, or fit the model again."
    )
