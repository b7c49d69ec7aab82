"""A sum of linear terms, curves and graph terms, each family with a penalty of its own."""
