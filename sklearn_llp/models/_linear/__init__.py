"""Linear models, fitted in full batch."""
