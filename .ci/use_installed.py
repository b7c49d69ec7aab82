"""Fit the named models with an installed copy of the package."""

import sys
from pathlib import Path

from sklearn.datasets import make_classification

import sklearn_llp
from sklearn_llp import models
from sklearn_llp.datasets import make_bags

package = Path(sklearn_llp.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()

X, labels = make_classification(2000, class_sep=2, random_state=0)
for name in sys.argv[1:]:
    classifier = sklearn_llp.BagLikelihoodClassifier(getattr(models, name)())
    accuracy = classifier.fit(X, *make_bags(labels, 8, random_state=0)).score(X, labels)
    print(f"{name}: accuracy {accuracy:.3f}")
    assert accuracy > 0.85
