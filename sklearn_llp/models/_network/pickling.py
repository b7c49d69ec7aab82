"""Pickling builders that `pickle` alone would lose: lambdas, and those of scripts and notebooks."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn_llp._optional import require


@dataclass
class _Portable:
    """Unpickles as the function itself, with any layer classes that cannot be imported."""

    function: Any

    def __reduce__(self) -> tuple[Any, ...]:
        cloudpickle = require("cloudpickle", extra="tensorflow", purpose="Pickling a builder")
        return cloudpickle.loads, (cloudpickle.dumps(self.function),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def portable(value: Any) -> Any:
    """Prepare a value for an object's pickled state."""
    return _Portable(value) if callable(value) else value


def restored(value: Any) -> Any:
    """Undo `portable` where the state was copied, not pickled."""
    return value.function if isinstance(value, _Portable) else value
