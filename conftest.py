"""Leave out the docstrings and pages whose examples need a package that is not installed."""

from importlib.util import find_spec

_WITH_FRAMES = ["ecological", "getting_started", "noisy_labels", "reports", "smooth", "trees"]
NEEDS = {
    "tensorflow": ["sklearn_llp/models/_network/*", "doc/networks.rst"],
    "jax": ["sklearn_llp/models/_network/jax_*"],
    "torch": ["sklearn_llp/torch/*", "doc/pytorch.rst"],
    "lightgbm": ["sklearn_llp/models/_trees/*", "doc/trees.rst"],
    "dask": ["sklearn_llp/_dask/*", "doc/dask.rst"],
    "matplotlib": ["sklearn_llp/diagnostics/*", "doc/getting_started.rst"],
    "distributed": ["doc/dask.rst"],
    "pyarrow": ["doc/dask.rst"],
    "pandas": [f"doc/{page}.rst" for page in _WITH_FRAMES],
    "skops": ["doc/storing.rst"],
}

collect_ignore_glob = [
    "doc/conf.py",
    *(path for package, paths in NEEDS.items() if not find_spec(package) for path in paths),
]
