"""The rule for bags that a slice has cut."""

import numpy as np

from sklearn_llp._targets.report import ReportRows, count_rows
from sklearn_llp._warn import warn
from sklearn_llp.exceptions import CutBagsWarning

# A contiguous slice of rows that are grouped by bag cuts at most one bag at each end.
_MAX_CUT_BAGS = 2
#: One of five folds is sure to hold a whole bag if none has more than this share of the other four.
_MAX_BAG_SHARE = 1 / 8
_KEEP_WHOLE = (
    "Keep bags whole with cv=BagKFold(), BagShuffleSplit or bag_train_test_split from "
    "sklearn_llp.model_selection, or search with its BagGridSearchCV or BagRandomizedSearchCV."
)


def whole_bags(rows: ReportRows, *, to_fit: bool = False) -> np.ndarray:
    """Mark the bags that have all their rows. Warn of a cut bag or two, and refuse more."""
    report = rows.report
    present = count_rows(rows.index, rows.multiplicity, len(report.sizes))

    def describe(offending: np.ndarray) -> str:
        bag = int(offending.argmax())
        return f"{report.describe(bag)} has {present[bag]:.0f} of its {report.n_rows[bag]:.0f} rows"

    repeated = present > report.n_rows
    if repeated.any():
        raise ValueError(
            f"Rows of the bag targets were repeated: {describe(repeated)}. Resampling rows cuts "
            f"bags and changes their proportions. {_KEEP_WHOLE} To use a bag twice, give the copy "
            "an id of its own."
        )
    cut = (present > 0) & (present < report.n_rows)
    if cut.any():
        n_cut, n_rows = cut.sum(), present[cut].sum()
        problem = (
            f"The rows were split in a way that cut {n_cut} of {np.count_nonzero(present)} bags: "
            f"{describe(cut)}. A bag's proportions do not hold for a part of it."
        )
        # A search turns an error in scoring into NaN, so where one may follow, the fit raises.
        has_large_bag = to_fit and report.n_rows.max() > _MAX_BAG_SHARE * present.sum()
        if n_cut > _MAX_CUT_BAGS or n_rows == present.sum() or has_large_bag:
            raise ValueError(f"{problem} {_KEEP_WHOLE}")
        warn(f"{problem} {n_rows:.0f} rows were left out. {_KEEP_WHOLE}", CutBagsWarning)
    return (present > 0) & ~cut
