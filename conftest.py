"""Leave out the docstrings and pages whose examples need a package that is not installed."""

from importlib.util import find_spec

NEEDS = {
    "tensorflow": ["sklearn_llp/models/_network/*", "doc/networks.rst"],
    "lightgbm": ["sklearn_llp/models/_trees/*", "doc/trees.rst", "doc/aggregates.rst"],
    "dask": ["sklearn_llp/_dask/*", "doc/dask.rst"],
    "matplotlib": ["sklearn_llp/diagnostics/*", "doc/evaluation.rst", "doc/getting_started.rst"],
}

collect_ignore_glob = [
    "doc/conf.py",
    *(path for package, paths in NEEDS.items() if not find_spec(package) for path in paths),
]
