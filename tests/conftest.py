import os
from pathlib import Path

import pytest

# The tests compile many steps and run each only a few times, so optimising them would not pay.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SKLEARN_LLP_DATA", default))
    if not folder.is_dir():
        pytest.skip("set SKLEARN_LLP_DATA to a folder with the real data sets")
    return folder
