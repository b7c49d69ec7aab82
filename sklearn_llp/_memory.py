"""Refusing work that would exhaust the machine, before it starts."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(n_floats: float, task: str, remedy: str) -> None:
    """Raise if that many float64 numbers are more than this machine can hold."""
    needed = 8 * n_floats
    if needed > 2**28 and needed > (limit := _memory_limit()):
        raise ValueError(
            f"{task} would need about {needed / 2**30:,.1f} GiB, but this machine has "
            f"{limit / 2**30:,.1f} GiB of memory. {remedy}"
        )


def check_coefficients(n_features: int, n_classes: int, copies: int) -> None:
    """Raise if this machine cannot hold that many arrays with a number for each coefficient."""
    check_memory(
        copies * n_features * (1 if n_classes == 2 else n_classes),
        f"Fitting {n_features:,} features and {n_classes:,} classes",
        "Use fewer features (a smaller hash) or classes.",
    )


def _memory_limit() -> float:
    limit = math.inf
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):  # absent, or "max"
            limit = min(limit, int(Path(path).read_text()))
    return limit
