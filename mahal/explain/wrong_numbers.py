"""List the numbers that make rows far, and guess what each was meant to be."""

from itertools import chain

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.explain.explanations import Explanations
from mahal.explain.scored_rows import ScoredRows
from mahal.explain.suspects import Suspect, or_none

# The powers of ten of a decimal point that has moved by up to three places, and of millions.
_SLIPS = np.array([-6, -3, -2, -1, 1, 2, 3, 6])
# The mended value must be within this factor of the expected one. Two slips are ten times apart.
MOST_MISS = 2


def suspect_cells(scored: ScoredRows, explained: Explanations) -> list[Suspect]:
    """Return the suspect numbers, labels and words of the explained rows."""
    return [*suspect_numbers(scored, explained), *chain.from_iterable(explained.texts.values())]


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def suspect_numbers(scored: ScoredRows, explained: Explanations) -> list[Suspect]:
    """Return the numbers that the reasons name. Where a slip in one accounts for its row, return that one alone."""
    at, place = np.nonzero(explained.cause_positions >= 0)
    rows, features = explained.rows[at], explained.cause_positions[at, place]
    values, expected = explained.values[at, features], explained.expected[at, features]
    suggestions = _without_slip(values, expected)
    is_mended = _makes_row_ordinary(scored, rows, features, suggestions)
    if not scored.model.is_series:
        # In a long tail, a tenth of any large value is ordinary. A slip is plain only if the way there is not.
        halfway = np.where(is_mended, values * np.sqrt(suggestions / values), np.nan)
        is_mended &= ~_makes_row_ordinary(scored, rows, features, halfway)
    is_listed = is_mended | ~np.isin(rows, rows[is_mended])
    suggestions[~is_mended] = np.nan
    expected = np.where(explained.is_joint[at] & ~is_mended, explained.usual[at, features], expected)
    # The main cause has the row's p-value. Each further one has the power of it that is its share in the distance.
    shares = explained.contributions[at, features] / explained.contributions[at, explained.cause_positions[at, 0]]
    p_values = scored.p_values[rows] ** np.nan_to_num(shares, nan=1).clip(0, 1)

    columns = (each[is_listed].tolist() for each in (rows, features, values, expected, suggestions, p_values))
    return [
        Suspect(row, explained.features[feature], "number", value, or_none(usual), or_none(meant), p_value)
        for row, feature, value, usual, meant, p_value in zip(*columns, strict=True)
    ]


def _without_slip(values: Floats, expected: Floats) -> Floats:
    """Return each of the (m,) values times the power of ten that brings it near the expected one, or else NaN."""
    orders = np.log10(expected / values)
    nearest = _SLIPS[np.nan_to_num(np.abs(orders[:, None] - _SLIPS)).argmin(axis=1)]
    # Twelve digits drop the rounding of the product, so that 7400 gives 7.4.
    products = np.array([float(f"{each:.12g}") for each in (values * 10.0**nearest).tolist()])
    return np.where(np.abs(orders - nearest) < np.log10(MOST_MISS), products, np.nan)


def _makes_row_ordinary(scored: ScoredRows, rows: Indices, features: Indices, values: Floats) -> Mask:
    """Mark the (m,) values, NaN aside, with which their rows would not be flagged. In a series, all pass untried."""
    passes = ~np.isnan(values)
    tried = np.flatnonzero(passes)
    if scored.model.is_series or not len(tried):
        return passes
    changed = scored.values[rows[tried]]
    changed[np.arange(len(tried)), features[tried]] = values[tried]
    changed = scored.judged(rows[tried], changed)
    for number, own in scored.membership.subset(rows[tried], len(scored.values)).rows.items():
        squares = scored.model.populations[number].measure(changed[own]).squares
        passes[tried[own]] = squares < scored.judgements[number].null.threshold_squared(scored.alpha)
    return passes
