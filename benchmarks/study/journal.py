"""The file of finished fits, from which an interrupted study goes on."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from tqdm.auto import tqdm

from benchmarks.study.fitting import run_fit
from benchmarks.study.grid import Fit

Results = dict[Fit, dict[str, Any]]


def read(path: Path) -> Results:
    results = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        try:
            entry = json.loads(line)
        except json.JSONDecodeError:  # cut short by an interruption
            continue
        results[Fit(**entry["fit"])] = entry["result"]
    return results


def complete(path: Path, fits: Iterable[Fit], folder: Path, n_jobs: int) -> Results:
    """Run the fits that the file lacks, and write each down as soon as it ends."""
    results, fits = read(path), list(dict.fromkeys(fits))
    missing = [fit for fit in fits if fit not in results]
    finished = Parallel(n_jobs, return_as="generator", batch_size=1)(
        delayed(run_fit)(folder, fit) for fit in missing
    )
    progress = tqdm(finished, total=len(fits), initial=len(fits) - len(missing), unit="fit")
    is_cut = path.exists() and not path.read_text().endswith("\n")
    with path.open("a") as file:
        file.write("\n" if is_cut else "")
        for result, fit in zip(progress, missing, strict=True):
            results[fit] = result
            print(json.dumps({"fit": fit._asdict(), "result": result}), file=file, flush=True)
    return results
