"""Running NumPy work on several cores, within the limits that the user has set for BLAS."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Beyond this, threads mostly wait for the interpreter or for memory.
_MOST_THREADS = 8


def map_in_threads(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Map in order. The function should not use BLAS, which has threads of its own."""
    # Both threadpoolctl and joblib's workers limit BLAS.
    limits = [each.num_threads for each in _blas().lib_controllers] if len(items) > 1 else []
    if (n_threads := min(len(items), _MOST_THREADS, *limits or [1])) <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
