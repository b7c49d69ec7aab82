"""Importing the packages that only some users install."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}, which could not be imported. Install it with the "
            f"'{extra}' extra: pip install \"sklearn_llp[{extra}]\", or "
            f'pip install ".[{extra}]" in a clone of the project.'
        ) from error
