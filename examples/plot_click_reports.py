"""
Click logs and noisy conversion reports
=======================================

An advertiser logs every click, but the browser reports conversions only as a total for each
campaign and day, with Laplace noise added. This joins the two and learns which clicks convert.
"""

# %%
# The data
# --------
# A simulated log of 150,000 clicks, of which about 0.5% convert. Each campaign has its own mix of
# devices and placements, which is what lets totals tell them apart.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.feature_extraction import FeatureHasher

from sklearn_llp import BagLikelihoodClassifier, bag_targets

rng = np.random.default_rng(0)
n_clicks, n_campaigns = 150_000, 30
campaign = rng.integers(n_campaigns, size=n_clicks)
log = pd.DataFrame({"campaign": campaign, "day": rng.integers(5, size=n_clicks)})
lifts = {
    "device": {"desktop": 1.8, "tablet": 1.0, "phone": 0.5},
    "placement": {"search": 2.5, "feed": 1.0, "video": 0.6, "banner": 0.25},
}
chance = np.full(n_clicks, 0.004)
for field, lift in lifts.items():
    usual = rng.choice(list(lift), n_campaigns)[campaign]
    log[field] = np.where(rng.random(n_clicks) < 0.8, usual, rng.choice(list(lift), n_clicks))
    chance *= log[field].map(lift).to_numpy()
log["site"] = rng.zipf(1.5, n_clicks) % 5000

converted = pd.Series(rng.random(n_clicks) < chance)
report = converted.groupby([log["campaign"], log["day"]]).sum()
report = report + rng.laplace(scale=2, size=len(report))
report.round(1).head(8)

# %%
# Join and fit
# ------------
# A click's bag id is its key in the report. Leave negative counts as they are, since clipping them
# inflates the rate. Laplace noise has a standard deviation of √2 times its scale.
keys = list(zip(log["campaign"], log["day"], strict=True))
y = bag_targets(keys, counts=report.to_dict(), count_noise=2 * np.sqrt(2))

tokens = [(f"{field}=" + log[field].astype(str)).tolist() for field in [*lifts, "site"]]
X = FeatureHasher(2**14, input_type="string").transform(zip(*tokens, strict=True))

past = (log["day"] < 4).to_numpy()
classifier = BagLikelihoodClassifier().fit(X[past], y[past])

# %%
# The next day's clicks
# ---------------------
# Only a simulation can show the true rates beside the predicted ones.
today = log[~past].assign(predicted=classifier.predict_proba(X[~past])[:, 1], true=chance[~past])
print(f"Predicted rate {today['predicted'].mean():.2%}, true rate {today['true'].mean():.2%}")

rates = 100 * today.groupby(["placement", "device"])[["predicted", "true"]].mean()
rates.sort_values("true").plot.barh(xlabel="Conversion rate (%)", ylabel="")
plt.tight_layout()
plt.show()
