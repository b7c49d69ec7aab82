"""The `y` that carries bags through scikit-learn, and a file for each kind of target."""
