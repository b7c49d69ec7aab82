"""Optional packages are imported only by what needs them."""

import subprocess
import sys

SCRIPT = """
import pickle, sys
from sklearn_llp import BagLikelihoodClassifier
from sklearn_llp import datasets, diagnostics, ecological, metrics, model_selection, models

X, y = [[0.0], [1.0]], [0, 1]
BagLikelihoodClassifier().fit(X, y).score(X, y)
with_network = BagLikelihoodClassifier(models.Network())
pickle.dumps(with_network)
print({"tensorflow", "keras", "torch", "lightgbm", "dask", "matplotlib"} & set(sys.modules))

sys.modules["tensorflow"] = None
try:
    with_network.fit(X, y)
except ImportError as error:
    print(error)

sys.modules["torch"] = None
try:
    import sklearn_llp.torch
except ImportError as error:
    print(error)
"""


def test_a_linear_fit_loads_no_optional_package_and_a_missing_one_is_explained():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    loaded, error = output.split("\n", 1)
    assert loaded == "set()"
    assert "sklearn_llp[tensorflow]" in error and "sklearn_llp[torch]" in error
