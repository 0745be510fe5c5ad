"""Numbers that stand for "no value", such as a survey's 99 or a logger's -9999."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.screening import subsample
from mahal.errors import listed
from mahal.notes import Note

# Each feature's codes, by its name.
Codes = Mapping[str, tuple[float, ...]]

# A rarer run of nines may be a slip of the finger, and is better flagged.
LEAST_SHARE, FEWEST_CELLS = 0.02, 2
_NINES = np.array([float(f"{'9' * whole}.{'9' * decimals}0") for whole in range(2, 11) for decimals in range(4)])
# Codes such as 98 and 8888 for "don't know" stay numbers, but must not make the nines beside them seem near.
_SIBLINGS = [int(text) for n in range(1, 6) for text in ("9" * n + "8", "9" * n + "7", "8" * n + "8", "7" * n + "7")]


def codes_in(values: Floats, features: Sequence[str]) -> Codes:
    """The runs of nines that fill enough of their column, and lie farther from its other values than those range."""
    if len(values) < 2 * FEWEST_CELLS:
        return {}
    some = np.abs(subsample(values))
    if not np.fmax.reduce(some, axis=None, initial=0) >= _NINES[0]:
        return {}
    suspects = np.flatnonzero(_is_nines(some).sum(axis=0) >= FEWEST_CELLS)
    return {features[at]: own for at in suspects.tolist() if (own := _of_column(values[:, at]))}


def _is_nines(sizes: Floats) -> Mask:
    """Also after a trip through single precision."""
    hundreds = (np.minimum(sizes, 1e11) + 1.5) / 100  # Only a number that ends in 99 needs to be looked up.
    is_nines: Mask = (hundreds - np.floor(hundreds) < 0.02) & (sizes >= _NINES[0]) & (sizes <= _NINES[-1])
    large = sizes[is_nines]
    above = _NINES[_NINES.searchsorted(large * (1 - 1e-7))]
    is_nines[is_nines] = (large == above) | (large == above.astype(np.float32))
    return is_nines


@np.errstate(over="ignore", invalid="ignore")
def _of_column(column: Floats) -> tuple[float, ...]:
    is_nines = _is_nines(np.abs(column))
    others = column[~is_nines & np.isfinite(column)]
    if np.count_nonzero(np.rint(others * 100) % 100 == 99) + np.count_nonzero(others % 10 == 9) > len(others) / 2:
        return ()  # Prices.
    others = others[~np.isin(np.abs(others), _SIBLINGS)]
    if not len(others) or others.min() == others.max():  # A fee of 99 beside zeros is a fee.
        return ()
    low, high = np.quantile(others, [0.01, 0.99], method="nearest")  # One wild value must not bridge the gap.
    reach = (high - low) or np.ptp(others)
    levels, counts = np.unique(column[is_nines], return_counts=True)
    is_far = (levels < low - reach) | (levels > high + reach)
    # A long tail has other values out there too.
    n_nearby = np.count_nonzero((others < low - reach) | (others > high + reach))
    is_common = counts >= max(LEAST_SHARE * len(column), FEWEST_CELLS, 2 * int(n_nearby))
    return tuple(levels[is_far & is_common].tolist())


def blanked(values: Floats, features: Sequence[str], codes: Codes) -> tuple[Floats, tuple[Note, ...]]:
    """With those cells missing. The values may be the caller's own, so they are copied first."""
    found = {
        at: is_code
        for at, name in enumerate(features)
        if name in codes and (is_code := (values[:, at, None] == codes[name]).any(axis=1)).any()
    }
    if not found:
        return values, ()
    values = values.copy(order="K")
    for at, is_code in found.items():
        values[is_code, at] = np.nan
    return values, tuple(_on_codes({features[at]: codes[features[at]] for at in found}))


def _on_codes(codes: Codes) -> Iterator[Note]:
    levels = ", ".join(f"{level:.7g}" for level in sorted({level for own in codes.values() for level in own}))
    message = f"{levels} in {listed(codes)} is taken for a missing value. If it is a measurement, say missing=none."
    yield Note("missing_codes", message, tuple(codes))
