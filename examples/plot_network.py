"""
A neural network from bag proportions
=====================================

Two spirals cannot be told apart by a line. A small network learns them from the proportions of
bags of 16 rows, and its history follows a loss that it has no labels to measure.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.inspection import DecisionBoundaryDisplay

from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Network

rng = np.random.default_rng(0)
labels = rng.integers(2, size=16_000)
radius = np.sqrt(rng.uniform(size=len(labels)))
angle = 1.5 * np.pi * radius + np.pi * labels
X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
X += rng.normal(scale=0.12, size=X.shape)
X, X_test, labels, labels_test = X[:12_000], X[12_000:], labels[:12_000], labels[12_000:]
bag_ids, proportions = make_bags(labels, 16, random_state=0)

linear = BagLikelihoodClassifier().fit(X, bag_ids, proportions)
model = Network("mlp", epochs=15, weight_decay=0.1)
network = BagLikelihoodClassifier(model, random_state=0).fit(X, bag_ids, proportions)
print(f"Linear accuracy:  {linear.score(X_test, labels_test):.3f}")
print(f"Network accuracy: {network.score(X_test, labels_test):.3f}")

# %%
# The objective and the held-out loss are those of the counts. ``row_loss`` estimates the log loss
# of the rows' own labels, from the counts alone.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
DecisionBoundaryDisplay.from_estimator(
    network, X, response_method="predict_proba", cmap="RdBu", alpha=0.6, eps=0.05, ax=left
)
left.scatter(*X_test[:600].T, c=labels_test[:600], cmap="RdBu", s=8)
left.set_title("Predicted probability, and unseen labels")

for name, values in network.history_.items():
    right.plot(range(1, len(values) + 1), values, label=name)
true_loss = -np.log(network.predict_proba(X_test)[np.arange(len(X_test)), labels_test]).mean()
right.axhline(true_loss, color="grey", linestyle=":", label="final log loss on unseen labels")
right.set(xlabel="Epoch", ylabel="Loss for a row", title="history_")
right.legend()
plt.show()
