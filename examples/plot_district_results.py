"""
Results by district and individual records
==========================================

A referendum's result is published for each district, and a census says who lives there. This
estimates how each kind of person voted, from 20 million people in 2,000 rows.
"""

# %%
# The data
# --------
# The simulated census has a row for each district, age and education, with the number of people.
# Districts also differ for reasons that it does not record.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp.models import BoostedTrees

rng = np.random.default_rng(0)
district, age, education = np.indices((100, 5, 4)).reshape(3, -1)
mix = rng.normal(0, 0.7, (100, 9))
mix = np.exp(mix[district, age] + mix[district, 5 + education])
census = pd.DataFrame(
    {
        "district": district,
        "age": 25 + 12 * age,
        "education": np.array(["none", "school", "college", "degree"])[education],
        "people": rng.multinomial(20_000_000, mix / mix.sum()),
    }
)
logit = 0.25 * (age - 2) ** 2 - 0.6 * education + 0.3
chance = expit(logit + rng.normal(0, 0.1, 100)[district])
yes_votes = pd.Series(rng.binomial(census["people"], chance)).groupby(district).sum()
census.head()

# %%
# Fit
# ---
# ``multiplicity`` says how many people a row stands for. With one record for each person, leave
# it out: the fit is the same. Trees take the table as it is.
y = bag_targets(census["district"], counts=yes_votes, multiplicity=census["people"])
X = census[["age", "education"]]
model = BoostedTrees(learning_rate=0.5, n_estimators=60)
classifier = BagLikelihoodClassifier(model=model).fit(X, y)
print(pd.Series(classifier.feature_importances_, index=X.columns).round(2))

# %%
# Totals reveal individuals only if people of one kind vote alike wherever they live. Where a
# district's make-up itself sways its voters, the estimate is biased, and no total can show it.
groups = census.assign(true=chance, estimate=classifier.predict_proba(X)[:, 1])
groups = groups.groupby(["education", "age"])[["true", "estimate"]].mean()
_, axes = plt.subplots()
for name in census["education"].unique():
    (line,) = axes.plot(groups.loc[name, "estimate"], "o-", label=name)
    axes.plot(groups.loc[name, "true"], ":", color=line.get_color())
axes.set(xlabel="Age", ylabel="Share voting yes", title="Estimated (solid) and true (dotted)")
axes.legend()
plt.show()
