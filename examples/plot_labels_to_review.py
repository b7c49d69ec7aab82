"""
From a labelled table to the rows to review
===========================================

Some handwritten digits are given the label of a similar digit. The most doubtful rows are listed
and shown, and so is the noise that the classifier finds.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_llp import NoisyLabelClassifier
from sklearn_llp.datasets import flip_labels
from sklearn_llp.diagnostics import NoiseMatrixDisplay, find_label_issues

X, truth = load_digits(return_X_y=True, as_frame=True)
matrix = np.eye(10)
for digit, mistaken in {3: 8, 4: 9, 7: 1}.items():
    matrix[digit, [digit, mistaken]] = 0.75, 0.25
labels = flip_labels(truth, matrix, random_state=0)

issues = find_label_issues(NoisyLabelClassifier(), X, labels)
print(issues)

# %%
# The list keeps the table's index.
review = issues.to_frame().query("is_issue").sort_values("error_proba", ascending=False)
print(review.head())
print(f"{(review['label'] != truth[review.index]).mean():.0%} of these are indeed wrong")

figure, axes = plt.subplots(1, 8, figsize=(9, 1.6), layout="constrained")
for ax, row in zip(axes, review.itertuples(), strict=False):
    ax.imshow(X.loc[row.Index].to_numpy().reshape(8, 8), cmap="Greys")
    ax.set(title=f"{row.label} → {row.suggested_label}", xticks=[], yticks=[])
plt.show()

# %%
NoiseMatrixDisplay.from_estimator(NoisyLabelClassifier().fit(X, labels), include_values=False)
plt.show()
