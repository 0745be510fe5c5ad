"""Follow the forecast errors on four control charts, and join these into one distance.

The charts show an error's length, the lengths of the sums of the last SHORT and the last LONG errors, and the sum of
the last SPREAD lengths. So they find a spike, a brief shift, a small lasting shift, and a rise in noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahal.arrays import Floats, column_squares
from mahal.densities.forecast.forecast import Errors, inverse_root
from mahal.densities.forecast.moving import moving_sums

SHORT, LONG, SPREAD = 4, 16, 8
# How many errors each chart covers.
WIDTHS = 1, SHORT, LONG, SPREAD
# The positions of the charts that sum errors, and so follow their mean.
MEAN_CHARTS = 1, 2
# Drift is the mean error over this many earlier rows.
DRIFT = 32
# The earlier errors that a chart needs.
EARLIER_ERRORS = DRIFT + LONG - 1


@dataclass(frozen=True, eq=False)
class Charts:
    """The limits of the four control charts.

    Attributes
    ----------
    cap : float
        Errors count towards a sum up to this length, so that one wild row is not reported sixteen times.
    allowance : float
        Each column's drift is subtracted up to this size.
    usual_length : float
        The median length of an error, which stands in for that of an empty slot.
    covariances : (2, p, p) array
        The covariances of the short and the long sums.
    slopes, intercepts : (4,) arrays
        A chart's value times its slope, plus its intercept, is the distance that is as rare for a Gaussian row.
    """

    cap: float
    allowance: float
    usual_length: float
    covariances: Floats
    slopes: Floats
    intercepts: Floats

    def without_drift(self, errors: Errors) -> Errors:
        """Return all but the first DRIFT errors, each less the mean of the DRIFT before it, up to the allowance."""
        later = errors.within(DRIFT)
        if not self.allowance:
            return later
        p = len(errors.whitened)
        cap_with_drift = self.cap + self.allowance * p**0.5
        drift = moving_sums(_capped(errors.whitened[:, :-1], cap_with_drift), DRIFT)
        counts = moving_sums(1.0 - np.isnan(errors.unseen[:-1]), DRIFT)
        drift *= 1 / counts.clip(min=1)
        np.clip(drift, -self.allowance, self.allowance, out=drift)
        drift[:, np.isnan(later.unseen)] = 0
        return Errors(np.subtract(later.whitened, drift, out=drift), later.unseen)

    def sums(self, whitened: Floats, lengths: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the short and the long moving sums, each (p, n), of (p, LONG − 1 + n) errors with these lengths."""
        short = moving_sums(_capped(whitened, self.cap, lengths), SHORT)
        long = moving_sums(short, LONG // SHORT, stride=SHORT)
        return short[:, LONG - SHORT :], long

    def values(self, errors: Errors) -> Floats:
        """Return the charts' (4, n) values for the last n of LONG − 1 + n errors."""
        squares = column_squares(errors.whitened)
        sums = self.sums(errors.whitened, np.sqrt(squares))
        lengths_of_sums = [
            np.sqrt(column_squares(self.whitenings[chart] @ each))
            for chart, each in zip(MEAN_CHARTS, sums, strict=True)
        ]
        lengths = np.sqrt(squares + errors.unseen)
        lengths[np.isnan(lengths)] = self.usual_length
        sums_of_lengths = moving_sums(np.minimum(lengths[LONG - SPREAD :], self.cap), SPREAD)
        return np.array([lengths[LONG - 1 :], *lengths_of_sums, sums_of_lengths])

    def distances(self, values: Floats) -> Floats:
        """Turn the charts' (4, n) values into (4, n) distances. A row's distance is the largest of its four."""
        return values * self.slopes[:, None] + self.intercepts[:, None]

    @cached_property
    def whitenings(self) -> list[Floats]:
        """Return for each chart the (p, p) matrix that whitens its errors or their sums."""
        identity = np.eye(self.covariances.shape[1])
        return [identity, *map(inverse_root, self.covariances), identity]


def _capped(whitened: Floats, cap: float, lengths: Floats | None = None) -> Floats:
    """Shorten each of the (p, n) errors to at most the length `cap`."""
    lengths = np.sqrt(column_squares(whitened)) if lengths is None else lengths
    return whitened * (cap / np.maximum(lengths, cap))
