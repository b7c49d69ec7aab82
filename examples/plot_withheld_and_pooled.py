"""
Withheld counts and pooled tests
================================

The same rare condition is reported in two ways: as counts by clinic, of which those under 5 are
withheld, and as tests of pools of five that miss a tenth of the positive pools. Both give the true
risk. Dropping the withheld clinics does not.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from sklearn_llp import BagLikelihoodClassifier, bag_targets, pool_targets

rng = np.random.default_rng(0)
X = rng.normal(size=(30_000, 1))
is_ill = X[:, 0] - 3 > rng.logistic(size=30_000)
clinics, pools = np.arange(30_000) // 60, np.arange(30_000) // 5
counts = np.bincount(clinics, is_ill)
is_published = counts[clinics] >= 5
flags = (np.bincount(pools, is_ill) > 0) & (rng.random(6000) < 0.9)

withheld = bag_targets(clinics, counts=np.where(counts < 5, np.nan, counts), max_counts=4)
dropped = bag_targets(clinics[is_published], counts=dict(enumerate(counts)))
cases = {
    "Withheld counts, as bounds": (X, withheld),
    "Withheld clinics dropped": (X[is_published], dropped),
    "Pooled tests": (X, pool_targets(pools, flags, sensitivity=0.9)),
}
grid = np.linspace(-2, 2, 50)[:, None]
plt.plot(grid, expit(grid - 3), "k:", label="Truth")
for name, data in cases.items():
    plt.plot(grid, BagLikelihoodClassifier().fit(*data).predict_proba(grid)[:, 1], label=name)
plt.gca().set(xlabel="Exposure", ylabel="Risk")
plt.legend()
plt.show()
