"""
Learning from labels that are sometimes wrong
=============================================

Four in ten rows of one class are mislabelled, and one in twenty of the other. A plain SVM gives the
first class too little room. The weighted SVM is told the rates. The kernel likelihood finds them,
and says which labels to doubt.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sklearn_llp import NoisyLabelClassifier
from sklearn_llp.datasets import flip_labels

rates = {1: 0.4, 0: 0.05}
X, labels = make_moons(3000, noise=0.2, random_state=0)
X_test, labels_test = make_moons(2000, noise=0.2, random_state=1)
recorded = flip_labels(labels, rates, random_state=0)

kernel = make_pipeline(Nystroem(gamma=1, n_components=20, random_state=0), NoisyLabelClassifier())
classifiers = {
    "Plain SVM": SVC(),
    "Weighted SVM": NoisyLabelClassifier(SVC(), method="weighted", noise_rates=rates),
    "Kernel likelihood": kernel,
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
for ax, (name, classifier) in zip(axes, classifiers.items(), strict=True):
    classifier.fit(X, recorded)
    DecisionBoundaryDisplay.from_estimator(
        classifier, X, response_method="predict", grid_resolution=60, alpha=0.25, ax=ax
    )
    ax.scatter(*X.T, c=recorded, s=1)
    ax.set_title(f"{name}: {classifier.score(X_test, labels_test):.1%} right")
plt.show()

# %%
# The estimated noise matrix has the true classes in rows.
print(kernel[-1].noise_matrix_.round(2))

# %%
# Nearly all of the most doubtful labels are indeed wrong.
chances = kernel[-1].label_error_proba(kernel[:-1].transform(X), recorded)
doubtful = chances.argsort()[-200:]
print(f"{(recorded != labels)[doubtful].mean():.0%} of the 200 most doubtful labels are wrong")
