"""Learn at which times of the week a column is hard to forecast, such as busy hours, a daily start or a reset."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.densities.forecast.forecast import Errors
from mahal.densities.forecast.profile import WEEKENDS, Days, Profile, smoothed

# A time's spread is this quantile of its errors' sizes, so that one odd day in four does not count.
SIZE_SHARE = 0.75
# A column gets a profile if its hardest times are this many times as hard as its easiest. Chance gives under 2.
LEAST_RATIO = 2.5


def spread_profile(errors: Errors, cyclic: Indices, wall: Floats, step: float) -> Profile | None:
    """Return the relative spreads of those `cyclic` columns whose errors vary with the (n,) wall-clock times."""
    days = Days.of(np.abs(errors.whitened[cyclic]), np.where(np.isnan(errors.unseen), np.nan, wall), step)
    kinds = max(form.kinds for form in days.forms if form.kinds <= WEEKENDS)
    sizes = days.quantiles(kinds, SIZE_SHARE)
    around = smoothed(sizes, max(form.smoothing for form in days.forms))
    # Smoothing alone would flatten a reset, or the edge of a busy spell.
    spreads = np.maximum(sizes, around)
    usual = np.maximum(spreads.mean(axis=(1, 2), keepdims=True), 1e-9)
    spreads = np.maximum(spreads / usual, 1)  # No time is taken for quieter than usual: a night has no noise at all.
    varies = spreads.max(axis=(1, 2)) > LEAST_RATIO * np.quantile(spreads, 1 - SIZE_SHARE, axis=(1, 2))
    return Profile(cyclic[varies], spreads[varies]) if varies.any() else None


def evened(errors: Errors, spreads: Profile | None, wall: Floats) -> Errors:
    """Divide the errors of n slots, in place, by their spreads at the (n,) wall-clock times."""
    if spreads:
        errors.whitened[spreads.columns] /= spreads.at(wall)
    return errors


def spreads_at(spreads: Profile | None, wall: Floats, p: int) -> Floats:
    """Return the (p, n) relative spreads of all columns at the (n,) wall-clock times."""
    if not spreads:
        return np.broadcast_to(1.0, (p, len(wall)))
    values = np.ones((p, len(wall)))
    values[spreads.columns] = spreads.at(wall)
    return values
