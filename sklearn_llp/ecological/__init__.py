"""Ecological inference: the table between two tables of margins."""

from sklearn_llp.ecological._infer import infer_table
from sklearn_llp.ecological._result import InferredTable

__all__ = ["InferredTable", "infer_table"]
