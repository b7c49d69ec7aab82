"""The scikit-learn estimators: a base, then one file each."""
