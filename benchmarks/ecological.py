"""Tables from margins: vote transfers in two elections, and two sets of counties."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_table, run_parts
from sklearn_llp.ecological import infer_table

#: lphom, nslphom_dual_w, ei.MD.bayes and fastei, from the supplement to the last.
PUBLISHED = {"nz_2002": [16.88, 11.22, 10.76, 9.46], "sco_2007": [12.92, 7.10, 19.68, 8.11]}
#: The error of King's method, re-implemented.
KING = {"literacy1910": 0.070, "registration": 0.110}


def districts(folder: Path, election: str) -> Iterator[tuple[pd.DataFrame, ...]]:
    """Give the two margins and the true table, with options of under 3% merged."""
    margins, truth = (pd.read_csv(folder / f"{election}_{x}.csv.gz") for x in ("margins", "truth"))
    for district, lines in margins.groupby("district"):
        real, tables = truth[truth["district"] == district].copy(), []
        for side in "party", "candidate":
            own = lines[lines["side"] == side]
            shares = own.groupby("option")["votes"].sum() / own["votes"].sum()
            large = shares.index[shares >= 0.03]
            real[side] = real[side].where(real[side].isin(large), -1)
            options = own["option"].where(own["option"].isin(large), -1)
            tables.append(own.pivot_table("votes", "unit", options, "sum", 0))
        real = real.pivot_table("votes", "party", "candidate", "sum", 0)
        yield *tables, real.reindex(tables[0].columns, columns=tables[1].columns, fill_value=0)


def elections(folder: Path) -> None:
    rows = []
    for election, published in PUBLISHED.items():
        found = []
        for groups, outcomes, real in districts(folder, election):
            start = time.process_time()
            result = infer_table(groups, outcomes)
            seconds, truth = time.process_time() - start, real.div(real.sum(axis=1), axis=0)
            misplaced = 50 * np.abs(result.counts - real).to_numpy().sum() / real.to_numpy().sum()
            covered = (result.rates.low <= truth) & (truth <= result.rates.high)
            width = result.rates.high - result.rates.low
            found.append([misplaced, np.mean(covered), np.mean(width), seconds])
        misplaced, covered, width, seconds = np.mean(found, axis=0)
        times = f"{seconds:.2f} ({np.max(found, axis=0)[3]:.2f})"
        rows.append(
            [election, f"{misplaced:.2f}", *published, f"{covered:.1%}", f"{width:.3f}", times]
        )
    methods = ["infer_table", "lphom", "nslphom_dual_w", "ei.MD.bayes", "fastei"]
    print_table(["% misplaced", *methods, "Covered", "Width", "Seconds (most)"], rows)


def counties(folder: Path) -> None:
    rows = []
    for name, king in KING.items():
        table = pd.read_csv(folder / f"{name}.csv.gz")
        margins = (
            np.column_stack([table[x], 1 - table[x]]) * table[["N"]].to_numpy() for x in "XY"
        )
        result = infer_table(*margins)
        rates, truth = result.unit_rates, table[["W1", "W2"]].to_numpy()
        value, low, high = (each[:, :, 0] for each in (rates.value, rates.low, rates.high))
        is_known = np.isfinite(value)
        # The true rates have four decimals.
        covered = ((low - 1e-4 <= truth) & (truth <= high + 1e-4))[is_known].mean()
        error = np.nanmean(np.abs(value - truth)[:, 0])
        people = result.unit_counts.sum(axis=2)
        whole = np.sum(people * truth, axis=0) / people.sum(axis=0)
        inside = (result.rates.low[:, 0] <= whole) & (whole <= result.rates.high[:, 0])
        cells = [f"{covered:.1%}", f"{np.nanmean(high - low):.3f}", f"{inside.sum()} of 2"]
        rows.append([name, f"{error:.3f}", king, *cells])
    header = ["Counties", "Error of the Black rate", "King's", "Covered", "Width", "Whole covered"]
    print_table(header, rows)


if __name__ == "__main__":
    run_parts(__doc__, elections, counties)
