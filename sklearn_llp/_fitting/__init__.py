"""Training any model on any task, as functions that change no estimator."""
