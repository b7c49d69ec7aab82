"""
Evaluating a model without labels
=================================

Held-out bags are enough to estimate accuracy, AUC and the usual curves, with intervals. The labels
are simulated here, so that the estimates can be checked against them.
"""

# %%
# Train on some bags, and keep the others to judge the model.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import RocCurveDisplay

from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp.datasets import make_bags
from sklearn_llp.diagnostics import (
    BagCalibrationDisplay,
    BagRocCurveDisplay,
    ProportionDisplay,
    check_random_bags,
)
from sklearn_llp.metrics import estimate_metrics
from sklearn_llp.model_selection import bag_train_test_split

rng = np.random.default_rng(0)
X = rng.normal(size=(32_000, 3))
labels = (rng.logistic(size=len(X)) < X @ [1.5, -1.0, 0.0] - 0.5).astype(int)
y = bag_targets(*make_bags(labels, range(10, 31), random_state=0))
X_train, X_test, y_train, y_test, labels_train, labels_test = bag_train_test_split(
    X, y, labels, test_size=0.5, random_state=0
)
classifier = BagLikelihoodClassifier().fit(X_train, y_train)

# %%
# The metrics of rows need random bags, so check that first.
print(check_random_bags(X_test, y_test))

# %%
print(estimate_metrics(y_test, classifier.predict_proba(X_test)))
print(f"\nAccuracy on the hidden labels: {classifier.score(X_test, labels_test):.3f}")

# %%
# The first plot holds for any bags. The other two estimate curves of rows.
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
ProportionDisplay.from_estimator(classifier, X_test, y_test, name="Held-out bags", ax=left)
RocCurveDisplay.from_estimator(classifier, X_test, labels_test, name="Hidden labels", ax=middle)
BagRocCurveDisplay.from_estimator(classifier, X_test, y_test, name="Bags", ax=middle)
BagCalibrationDisplay.from_estimator(classifier, X_test, y_test, name="Bags", ax=right)
plt.show()

# %%
# The true coefficients are 1.5, -1 and 0, and the intercept is -0.5.
print(classifier.summary(X_train, y_train))

# %%
# To label the training rows themselves, use their own bags' counts too.
before = classifier.predict_proba(X_train).argmax(axis=1)
after = classifier.posterior_proba(X_train, y_train).argmax(axis=1)
print(f"predict_proba:   {np.mean(before == labels_train):.3f}")
print(f"posterior_proba: {np.mean(after == labels_train):.3f}")
