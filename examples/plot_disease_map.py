"""
A map of risk from cases by district
====================================

Cases of a disease are published only for whole districts. Pollution and population are known for
every square of a fine grid. This learns how risk depends on pollution, and maps it on the grid.
"""

# %%
# The data
# --------
# Each simulated square belongs to the district whose centre is nearest. Districts also differ in
# risk for reasons that were not recorded.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from sklearn_llp import BagLikelihoodRegressor, total_targets
from sklearn_llp.models import Smooth

rng, side = np.random.default_rng(0), 90


def landscape(smoothness):
    values = gaussian_filter(rng.normal(size=(side, side)), smoothness).ravel()
    return (values - values.mean()) / values.std()


squares = pd.DataFrame({"pollution": landscape(3), "income": landscape(6)})
places = np.indices((side, side)).reshape(2, -1).T
district = KDTree(places[rng.choice(side**2, 250, replace=False)]).query(places)[1]
person_years = 60 * np.exp(1.2 * landscape(5))
true_risk = 0.004 * np.exp(0.6 * np.maximum(squares["pollution"], 0) - 0.2 * squares["income"])
true_risk *= rng.gamma(30, 1 / 30, 250)[district]
cases = np.bincount(district, rng.poisson(person_years * true_risk))

# %%
# Fit
# ---
# The person-years are each square's exposure, so the predictions are cases for each person-year.
y = total_targets(district, cases, exposure=person_years)
regressor = BagLikelihoodRegressor(Smooth(("linear", "curves")), family="poisson").fit(squares, y)
print(f"Beyond their features, districts differ by about {regressor.bag_effect_:.0%}.")

# %%
# A thinly peopled district's observed rate is mostly chance, so it is shrunk towards the model's.
rates = regressor.bag_rates(squares, y)
rates.to_frame().head()

# %%
# The maps
# --------
# The third map spreads each district's shrunk rate over its squares, by their predictions. To share
# out the observed cases themselves, use ``regressor.posterior_mean(squares, y)``.
maps = {
    "Observed, by district": rates.observed[district],
    "Shrunk, by district": rates.shrunk[district],
    "Estimated, by square": regressor.predict(squares) * (rates.shrunk / rates.predicted)[district],
    "True, by square": true_risk.to_numpy(),
}
figure, axes = plt.subplots(2, 2, figsize=(7.5, 6.6), layout="constrained")
for ax, (title, risk) in zip(axes.flat, maps.items(), strict=True):
    image = ax.imshow(1000 * risk.reshape(side, side), vmin=0, vmax=15, cmap="magma_r")
    ax.set(title=title, xticks=[], yticks=[])
figure.colorbar(image, ax=axes, label="Cases in 1,000 person-years", extend="max", shrink=0.7)
plt.show()
