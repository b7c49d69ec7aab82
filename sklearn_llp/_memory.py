"""Refusing work that would exhaust the machine, before it starts."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
#: The limits that doc/limits.rst states.
MOST_CLASSES, MOST_CLASSES_IN_BAG, MOST_TABLE_CELLS = 10_000, 1_000, 2_500


def check_at_most(count: int, limit: int, what: str, remedy: str) -> None:
    """Raise if there are more of something than a stated limit allows."""
    if count > limit:
        raise ValueError(f"There are {count:,} {what}, but the limit is {limit:,}. {remedy}")


def check_memory(n_floats: float, task: str, remedy: str) -> None:
    """Raise if that many float64 numbers are more than this process may hold."""
    needed = 8 * n_floats
    if needed > 2**28 and needed > (limit := _memory_limit()):
        raise ValueError(
            f"{task} would need about {needed / 2**30:,.1f} GiB, but this process may use "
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
    return min(limit, _address_space_left())


def _address_space_left() -> float:
    """Give what is left under a cap from ``ulimit -v``, as batch schedulers set."""
    if sys.platform != "linux":
        return math.inf
    import resource

    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    if cap == resource.RLIM_INFINITY:
        return math.inf
    return cap - int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
