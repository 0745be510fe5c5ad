"""Recognise numbers that stand for "no value", such as a survey's 99 or a logger's -9999."""

from collections.abc import Mapping, Sequence

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.screening import subsample
from mahal.errors import listed
from mahal.notes import Note

# Each feature's codes, by its name.
Codes = Mapping[str, tuple[float, ...]]

# A rarer run of nines may be a typing error, and is better flagged.
LEAST_CODE_SHARE = 0.02
FEWEST_CODE_CELLS = 2
# 99, 99.9, 99.99, 99.999, 999 and so on, in rising order.
_NINES = np.array([float(f"{'9' * whole}.{'9' * decimals}0") for whole in range(2, 11) for decimals in range(4)])
# Codes such as 98 and 8888 for "don't know" stay numbers, but must not make the nines beside them seem near.
_OTHER_SURVEY_CODES = [
    int(text) for n in range(1, 6) for text in ("9" * n + "8", "9" * n + "7", "8" * n + "8", "7" * n + "7")
]


def codes_in(values: Floats, features: Sequence[str]) -> Codes:
    """Find the missing codes of each column of (n, p) values. Columns with none are left out.

    A code is a run of nines that fills enough of its column, and is farther from the other values than they range.
    """
    if len(values) < 2 * FEWEST_CODE_CELLS:
        return {}
    sizes = np.abs(subsample(values))
    largest = np.fmax.reduce(sizes, axis=None, initial=0)
    if largest < _NINES[0]:
        return {}
    suspects = np.flatnonzero(_is_nines(sizes).sum(axis=0) >= FEWEST_CODE_CELLS)
    found = {features[at]: _codes_in_column(values[:, at]) for at in suspects.tolist()}
    return {name: codes for name, codes in found.items() if codes}


def _is_nines(sizes: Floats) -> Mask:
    """Mark the absolute values that are a run of nines, also after rounding to single precision."""
    hundreds = (np.minimum(sizes, 1e11) + 1.5) / 100  # Only a number that ends in 99 needs to be looked up.
    is_nines: Mask = (hundreds - np.floor(hundreds) < 0.02) & (sizes >= _NINES[0]) & (sizes <= _NINES[-1])
    candidates = sizes[is_nines]
    next_nines = _NINES[_NINES.searchsorted(candidates * (1 - 1e-7))]
    is_nines[is_nines] = (candidates == next_nines) | (candidates == next_nines.astype(np.float32))
    return is_nines


@np.errstate(over="ignore", invalid="ignore")
def _codes_in_column(column: Floats) -> tuple[float, ...]:
    """Return the missing codes among one column's (n,) values."""
    is_nines = _is_nines(np.abs(column))
    others = column[~is_nines & np.isfinite(column)]
    n_ending_in_99_cents = np.count_nonzero(np.rint(others * 100) % 100 == 99)
    n_ending_in_9 = np.count_nonzero(others % 10 == 9)
    if n_ending_in_99_cents + n_ending_in_9 > len(others) / 2:
        return ()  # These are prices.
    others = others[~np.isin(np.abs(others), _OTHER_SURVEY_CODES)]
    if not len(others) or others.min() == others.max():  # A fee of 99 beside zeros is a fee.
        return ()
    low, high = np.quantile(others, [0.01, 0.99], method="nearest")  # One wild value must not bridge the gap.
    spread = (high - low) or np.ptp(others)
    levels, counts = np.unique(column[is_nines], return_counts=True)
    is_far = (levels < low - spread) | (levels > high + spread)
    # A long tail has other values out there too.
    n_far_others = np.count_nonzero((others < low - spread) | (others > high + spread))
    is_common = counts >= max(LEAST_CODE_SHARE * len(column), FEWEST_CODE_CELLS, 2 * int(n_far_others))
    return tuple(levels[is_far & is_common].tolist())


def blank_codes(values: Floats, features: Sequence[str], codes: Codes) -> tuple[Floats, tuple[Note, ...]]:
    """Return the (n, p) values with NaN in place of the codes, and a note if there were any. The input is unchanged."""
    masks = {}
    for at, name in enumerate(features):
        if name in codes:
            is_code = (values[:, at, None] == codes[name]).any(axis=1)
            if is_code.any():
                masks[at] = is_code
    if not masks:
        return values, ()
    values = values.copy(order="K")
    for at, is_code in masks.items():
        values[is_code, at] = np.nan
    return values, (_on_codes({features[at]: codes[features[at]] for at in masks}),)


def _on_codes(codes: Codes) -> Note:
    """Say that these codes were taken for missing values."""
    levels = sorted({level for of_column in codes.values() for level in of_column})
    shown = ", ".join(f"{level:.7g}" for level in levels)
    finding = f"{shown} in {listed(codes)} is taken for a missing value."
    return Note("missing_codes", finding, tuple(codes), remedy="If it is a measurement, say {missing=none}.")
