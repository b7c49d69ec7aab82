"""Bags: their table, the targets that carry them, and reading users' inputs."""
