"""
Several reports on the same rows
================================

Totals of buyers are published by age, by region and by plan. No report alone says much. Together
they give a curve for each column.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from sklearn_llp import BagLikelihoodClassifier, bag_targets, combine_targets
from sklearn_llp.diagnostics import EffectsDisplay
from sklearn_llp.models import Smooth

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.integers(18, 80, 10_000),
        "region": rng.choice(list("ABCDEFGHIJKL"), 10_000),
        "plan": rng.choice(["free", "basic", "full"], 10_000),
    }
)
keenness = -(((X["age"] - 45) / 18) ** 2) + X["region"].isin(list("ABC")) + (X["plan"] == "full")
bought = keenness > rng.logistic(size=10_000)

reports = [bag_targets(X[column], counts=bought.groupby(X[column]).sum()) for column in X]
classifier = BagLikelihoodClassifier(Smooth(["linear", "curves"]))
for name, y in ("by age", reports[0]), ("all three", combine_targets(*reports)):
    print(f"{name}: AUC {roc_auc_score(bought, classifier.fit(X, y).decision_function(X)):.3f}")

EffectsDisplay.from_estimator(classifier)
plt.show()
