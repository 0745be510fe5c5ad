"""Control charts of the forecast errors at a few time scales, joined into one distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahal.arrays import Floats, column_squares
from mahal.densities.forecast.forecast import Errors, inverse_root
from mahal.densities.forecast.moving import moving_sums

# The four charts are an error's length, the lengths of the mean errors over these rows, and the mean length over some.
SHORT, LONG, SPREAD = 4, 16, 8
WIDTHS = 1, SHORT, LONG, SPREAD
# Drift is the mean error over this many earlier rows.
DRIFT = 32
# The earlier errors that a chart needs.
EARLIER_ERRORS = DRIFT + LONG - 1


@dataclass(frozen=True, eq=False)
class Charts:
    """Errors count towards a mean up to the length `cap`, so that one wild row is not reported sixteen times.

    Each column's drift is forgiven up to `allowance`. `covariances`, (2, p, p), are those of the short and long sums.
    A chart's value times its `slope`, plus its `intercept`, is the distance that is as rare for a Gaussian row.
    """

    cap: float
    allowance: float
    usual_length: float
    covariances: Floats
    slopes: Floats
    intercepts: Floats

    def without_drift(self, errors: Errors) -> Errors:
        """All but the first DRIFT of them."""
        later = errors.within(DRIFT)
        if not self.allowance:
            return later
        sums = moving_sums(
            capped(errors.whitened[:, :-1], self.cap + self.allowance * len(errors.whitened) ** 0.5), DRIFT
        )
        counts = moving_sums(1.0 - np.isnan(errors.unseen[:-1]), DRIFT)
        sums *= 1 / counts.clip(min=1)
        np.clip(sums, -self.allowance, self.allowance, out=sums)
        sums[:, np.isnan(later.unseen)] = 0
        return Errors(np.subtract(later.whitened, sums, out=sums), later.unseen)

    def sums(self, whitened: Floats, lengths: Floats | None = None) -> tuple[Floats, Floats]:
        """The short and the long ones, for all but the first LONG − 1 errors."""
        short = moving_sums(capped(whitened, self.cap, lengths), SHORT)
        return short[:, LONG - SHORT :], moving_sums(short, LONG // SHORT, SHORT)

    def values(self, errors: Errors) -> Floats:
        """(4, n), for all but the first LONG − 1 errors."""
        squares = column_squares(errors.whitened)
        sums, lengths = self.sums(errors.whitened, np.sqrt(squares)), np.sqrt(squares + errors.unseen)
        lengths[np.isnan(lengths)] = self.usual_length
        of_sums = [np.sqrt(column_squares(axes @ each)) for axes, each in zip(self.axes[1:3], sums, strict=True)]
        spread = moving_sums(np.minimum(lengths[LONG - SPREAD :], self.cap), SPREAD)
        return np.array([lengths[LONG - 1 :], *of_sums, spread])

    def distances(self, values: Floats) -> Floats:
        """(4, n). A row's distance is the largest of its four."""
        return values * self.slopes[:, None] + self.intercepts[:, None]

    @cached_property
    def axes(self) -> list[Floats]:
        """What whitens each chart's errors."""
        same = np.eye(self.covariances.shape[1])
        return [same, *map(inverse_root, self.covariances), same]


def capped(whitened: Floats, cap: float, lengths: Floats | None = None) -> Floats:
    lengths = np.sqrt(column_squares(whitened)) if lengths is None else lengths
    return whitened * (cap / np.maximum(lengths, cap))
