"""Simulated ad impressions, and the keys of twenty reports on them.

Ten fields have 4 to 100,000 levels with long tails, and about 1% of rows convert. There is a report
on each field and on ten pairs, with Laplace noise of scale 2.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

LEVELS = {"item": 100_000, "page": 30_000, "site": 10_000, "ad": 2_000, "city": 300}
LEVELS |= {"brand": 50, "hour": 24, "slot": 10, "day": 7, "device": 4}
PAIRS = "ad device, city slot, city day, city device, brand hour, brand slot, brand day"
PAIRS += ", hour slot, hour day, slot device"
KEYS = [*([field] for field in LEVELS), *(pair.split() for pair in PAIRS.split(","))]
NOISE_SCALE = 2.0


def impressions(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Give each field's codes, and the labels. The levels' effects are the same for any seed."""
    world, rng, codes, logits = np.random.default_rng(0), np.random.default_rng(seed), {}, -5.1
    for field, n_levels in LEVELS.items():
        shares = 1 / np.arange(1, n_levels + 1) ** 1.05
        shares /= shares.sum()
        effects, codes[field] = (
            world.normal(0, 0.35, n_levels),
            rng.choice(n_levels, n_rows, p=shares),
        )
        logits = logits + (effects - shares @ effects)[codes[field]]
    return pd.DataFrame(codes), rng.random(n_rows) < expit(logits)
