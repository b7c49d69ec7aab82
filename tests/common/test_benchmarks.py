"""The benchmarks are too slow to run here, but they must keep up with the package's names."""

import importlib
import pkgutil

import pytest

import benchmarks


@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_imports(name):
    try:
        assert importlib.import_module(f"benchmarks.{name}").__doc__
    except ModuleNotFoundError as error:
        if error.name.startswith(("sklearn_llp", "benchmarks")):
            raise
        pytest.skip(f"needs {error.name}")
