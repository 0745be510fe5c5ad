"""Define what only some densities can do. A density has an ability by inheriting it.

Each has the `refusal` that a caller gets from a model that lacks it, with a place for the density's own reason, and
the usual `remedy`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.nearest import Nearest
from mahal.densities.density import Density, Rows


class Ability(ABC):  # noqa: B024
    refusal: ClassVar[str] = "{reason}."
    remedy: ClassVar[str] = "Fit a model with another method."


class Update(NamedTuple):
    """A density with new rows folded in, and how many of them were given, complete, usable and at last taken.

    `is_ordinary` marks the given rows that are no gross outliers, if the density tells.
    """

    density: Density
    n_given: int
    n_complete: int
    n_usable: int
    n_taken: int
    is_ordinary: Mask | None = None


class Updatable(Ability):
    refusal = "This model cannot be updated. {reason}."
    remedy = "Refit it on all the rows."

    @abstractmethod
    def updated(self, rows: Rows, alpha: float, half_life: float | None) -> Update:
        """Fold new rows in. With `half_life`, a row's weight halves after that many newer ones."""


class DriftTest(NamedTuple):
    """The test of one population's rows. `parts` are the p-values that `p_value` joins.

    The arrays have shape (p,), and `movement` is in nats.
    """

    p_value: float
    parts: dict[str, Any]
    kl_divergence: float
    n_rows: int
    mean_shift: Floats
    spread_ratio: Floats
    movement: Floats


class DriftTestable(Ability):
    refusal = "{reason}, so drift cannot be tested against it."
    remedy = "Watch the share of flagged rows, or refit with the default method."

    @abstractmethod
    def test_drift(self, rows: Rows) -> DriftTest | None:
        """Test whether these rows have moved away from it. Return None if none of them can be tested."""


class Whitenable(Ability):
    refusal = "This model cannot whiten. {reason}."
    # What a whitened table calls the distance off the axes.
    remainder_name: ClassVar[str]

    @abstractmethod
    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the (n, rank) coordinates of (n, p) rows along its axes, and each row's distance off them."""


class Ellipsoid(NamedTuple):
    """The points that lie within `radius` of a (p,) `centre`, under a (p, p) `covariance`."""

    centre: Floats
    covariance: Floats
    radius: float


class HasCovariance(Ability):
    refusal = "This needs a full covariance. {reason}."
    remedy = "Use the components that whiten gives, or fit with method=shrinkage."

    @property
    @abstractmethod
    def gaussian(self) -> Gaussian:
        """Return its mean and covariance."""

    @property
    def is_plain_gaussian(self) -> bool:
        """Tell whether its distances are those under `gaussian` alone."""
        return False

    @property
    def metric(self) -> Gaussian:
        """Return the Gaussian under which rows are measured from one another, after `placed`."""
        return self.gaussian

    def ellipsoids(self, distance: float) -> list[Ellipsoid]:
        """Return for each mode the ellipsoid outside which, if it were the only mode, every row passes a distance."""
        return [Ellipsoid(self.gaussian.mean, self.gaussian.covariance, distance)]

    def without_rare_values(self, rows: Floats) -> Floats:
        """Return the (n, p) rows as `gaussian` sees them, without the values that are judged by their frequency."""
        return rows

    def placed(self, rows: Floats) -> Floats:
        """Return the (n, p) rows as `metric` is to see them."""
        return rows


class HasComponents(Ability):
    """It splits a row's distance into `t2` within a few principal components and `q` off them."""

    @abstractmethod
    def usual_spread(self) -> Floats:
        """Return the (p,) standard deviations of normal rows."""

    @abstractmethod
    def reconstructed(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the (n, p) rows as its components give them, and the (p,) standard deviations of what that leaves."""


class HasModes(Ability):
    """It may judge each row within one of several modes, which `n_modes` counts."""

    @abstractmethod
    def mode_centres(self) -> tuple[Floats, Floats]:
        """Return the modes' (k, p) centres, and the (p,) shares of the columns' variances that lie between those."""


class Discriminating(Ability):
    @abstractmethod
    def discriminants(self, means: Floats) -> Nearest:
        """Return what finds each row's nearest among (k, p) means, faster than measuring from each would."""
