"""Express another measure of how odd a row is as a distance that is as rare."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats

# The two quantiles that are matched. The upper is as high as a few percent of outliers leave alone.
MATCHED = 0.5, 0.95
# They differ by at least this share of the lower, as they would among Gaussian rows of 500 columns. Ties may hide that.
LEAST_WIDTH = 0.05
# A second opinion counts only this many times as far above its median as its 95th percentile is. Nearer in it is
# mostly noise, which costs 0.04 of AUROC on ADBench.
GATE = 1.3


class Line(NamedTuple):
    """Maps a statistic past `least` to the distance `intercept + slope * statistic`."""

    intercept: float = 0
    slope: float = 0
    least: float = 0

    @classmethod
    def matching(cls, statistics: Floats, distances: Floats) -> Self:
        """Return the line that gives the (n,) statistics the median and 95th percentile of the (n,) distances."""
        centre, width = _centre_and_width(statistics)
        wanted_centre, wanted_width = _centre_and_width(distances)
        slope = wanted_width / width
        return cls(wanted_centre - slope * centre, slope)

    @classmethod
    def gated(cls, statistics: Floats, distances: Floats) -> Self:
        """Return the matching line from the statistics' gate on."""
        return cls.matching(statistics, distances)._replace(least=gate_of(statistics))

    def distances(self, statistics: Floats) -> Floats:
        """Return the distances of the statistics, which are 0 short of `least`."""
        distances = np.minimum(np.maximum(self.intercept + self.slope * statistics, 0), 1e150)
        return np.asarray(distances * (statistics >= self.least))

    def statistic_at(self, distance: float) -> float:
        """Return the statistic from which on the distances are at least this one."""
        return max((distance - self.intercept) / self.slope, self.least)


def gate_of(statistics: Floats) -> float:
    """Return the value from which a second opinion with these (n,) statistics counts."""
    centre, width = _centre_and_width(statistics)
    return centre + GATE * width


def _centre_and_width(values: Floats) -> tuple[float, float]:
    """Return the median of the (n,) positive values, and how far their 95th percentile lies above it."""
    centre, high = np.sort(values)[[int(share * len(values)) for share in MATCHED]].tolist()
    return centre, max(high - centre, LEAST_WIDTH * centre) or 1.0
