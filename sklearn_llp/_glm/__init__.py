"""The engine under `Linear` and `Smooth`: a generalised linear mixed model of bags."""
