"""Store the cases that the present format version lacks, and pin the public signatures.

Run it as `python -m tests.stored.write`, with all extras installed. Files of a released format
are the test that later releases must pass, so overwrite them only before that release.
"""

import argparse
import json
import lzma
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import skops.io

from sklearn_llp._storage import FORMAT_VERSION

from . import cases, fits, objects, signatures

ALL = [*cases.CASES, *fits.FITS, *objects.OBJECTS]
# skops records each class's path. These files fail to load if one stops being importable.
THROUGH_SKOPS = [case for case in cases.CASES if case.endswith("Linear")]


def write_case(folder, case):
    if case in objects.OBJECTS:
        value = objects.OBJECTS[case]()
        (folder / f"{case}.json").write_text(json.dumps(objects.outputs(value)) + "\n")
    elif case in fits.FITS:
        value, rows = fits.fit(case), np.random.default_rng(2).normal(size=(40, 3)).round(2)
        expected = {"rows": rows.tolist(), **fits.outputs(case, value, rows)}
        _write_json(folder / f"{case}.json", expected)
    else:
        value, rows = cases.fit(case), np.random.default_rng(2).normal(size=(6, 3)).round(2)
        expected = {"rows": rows.tolist(), **cases.outputs(case, value, rows)}
        _write_json(folder / f"{case}.json", expected)
    # NumPy 1.26 cannot read what NumPy 2 writes under protocol 5.
    data = pickle.dumps(value, protocol=4)
    if case in fits.FITS:
        (folder / f"{case}.xz").write_bytes(lzma.compress(data))
    else:
        (folder / f"{case}.pkl").write_bytes(data)
    if case in THROUGH_SKOPS:
        skops.io.dump(value, folder / f"{case}.skops", compression=zipfile.ZIP_DEFLATED)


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
    command.add_argument("cases", nargs="*", help="write or overwrite these, and nothing else")
    command.add_argument("--replace", action="store_true", help="overwrite everything")
    options, folder = command.parse_args(), Path(__file__).with_name(f"v{FORMAT_VERSION}")
    if not options.cases:
        write_signatures(options.replace)
    if options.replace and folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(exist_ok=True)
    for case in options.cases or [case for case in ALL if not (folder / f"{case}.json").exists()]:
        write_case(folder, case)


if __name__ == "__main__":
    main()
