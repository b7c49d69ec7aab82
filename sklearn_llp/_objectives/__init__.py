"""What to minimise. Nothing here knows a model or scikit-learn."""
