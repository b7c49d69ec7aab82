"""Random numbers that leave NumPy's global state alone."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def private_random_state(random_state: Any) -> np.random.RandomState:
    """Do as `check_random_state`, but give a fresh generator for None, and take a Generator."""
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return np.random.RandomState() if random_state is None else check_random_state(random_state)
