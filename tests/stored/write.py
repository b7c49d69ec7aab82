"""Store the models that the present format version lacks, and pin the public signatures.

Run it as `python -m tests.stored.write`, with all extras installed. Files of a released format
are the test that later releases must pass, so use --replace only before that release.
"""

import argparse
import json
import pickle
import shutil
from pathlib import Path

import numpy as np

from sklearn_llp._storage import FORMAT_VERSION

from . import cases, signatures


def write_models(folder):
    folder.mkdir(exist_ok=True)
    rows = np.random.default_rng(2).normal(size=(6, 3)).round(2).tolist()
    for case in cases.CASES:
        path = folder / f"{case}.pkl"
        if not path.exists():
            estimator = cases.fit(case)
            # NumPy 1.26 cannot read what NumPy 2 writes under protocol 5.
            path.write_bytes(pickle.dumps(estimator, protocol=4))
            expected = {"rows": rows, **cases.outputs(case, estimator, rows)}
            _write_json(path.with_suffix(".json"), expected)


def write_signatures(replace):
    current = signatures.current()
    if not replace:
        problems = signatures.all_breaks(json.loads(signatures.PINNED.read_text()), current)
        if problems:
            raise SystemExit("\n".join(["These changes would break callers:", *problems]))
    _write_json(signatures.PINNED, dict(sorted(current.items())))


def _write_json(path, entries):
    """Write one entry a line, for readable diffs."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--replace", action="store_true", help="overwrite what is there")
    replace, folder = command.parse_args().replace, Path(__file__).with_name(f"v{FORMAT_VERSION}")
    write_signatures(replace)
    if replace and folder.exists():
        shutil.rmtree(folder)
    write_models(folder)


if __name__ == "__main__":
    main()
