"""Finding noise rates from noisy labels or counts alone."""
