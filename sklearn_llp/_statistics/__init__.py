"""Estimates and tests from bags, which the estimators, metrics and diagnostics share."""
