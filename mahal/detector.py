"""Offer the library as a scikit-learn outlier detector."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from mahal.arrays import Floats
from mahal.densities.abilities import HasCovariance
from mahal.errors import MahalError
from mahal.functions import fit
from mahal.notes import warn_of
from mahal.options import Cutoff, FitOptions, Method, ScoreOptions
from mahal.scores import Scores
from mahal.tables import numbered


class MahalanobisDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Flags rows by their Mahalanobis distance, with the numbers of `mahal.fit` and `Model.score`.

    Every column is a feature, and cells may be missing. A refusal is a `ValueError`, caused by a `MahalError`.

    Parameters
    ----------
    alpha : float, default=0.05
        The share of normal rows that may be flagged. scikit-learn's checks require a flag among their light-tailed
        rows, which the service's 0.025 does not give.
    method, cutoff, support_fraction, components, modes : optional
        As for `mahal.fit`.

    Attributes
    ----------
    model_ : Model
    location_ : ndarray of shape (n_features,)
        The centre, whose distance is 0, in the units of X.
    covariance_ : ndarray of shape (n_features, n_features), or None for a pca model
        In the units of X. If skewed columns were transformed, it gives the model's distances near `location_`.
    offset_ : float
        Minus the threshold, so that `decision_function` is negative for outliers.

    Examples
    --------
    >>> import numpy as np, mahal
    >>> baseline = np.random.default_rng(0).normal(size=(200, 2))
    >>> mahal.MahalanobisDetector(alpha=0.01).fit(baseline).predict([[0, 1], [9, 9]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        method: Literal["auto", Method] | None = None,
        cutoff: Cutoff | None = None,
        support_fraction: float | None = None,
        components: int | None = None,
        modes: Literal["auto"] | int | None = None,
    ) -> None:
        self.alpha = alpha
        self.method = method
        self.cutoff = cutoff
        self.support_fraction = support_fraction
        self.components = components
        self.modes = modes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn what is normal for the rows of X. `y` is ignored."""
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=2)
        names = tuple(getattr(self, "feature_names_in_", numbered(rows.shape[1])))
        with _as_value_error():
            columns = {"columns": names if hasattr(self, "feature_names_in_") else (), "features": names}
            self.model_ = fit(rows, FitOptions.of(self.get_params() | columns))
        warn_of(self.model_.notes)
        population = self.model_.population
        density = population.density
        self.location_ = population.to_original(self.model_.mean[None])[0]
        self.covariance_ = None
        if isinstance(density, HasCovariance):
            self.covariance_ = population.covariance_to_original(density.gaussian.covariance)
        self._null = population.null(self.model_.alpha)
        self.offset_ = -(self._null.threshold_squared(self.model_.alpha) ** 0.5)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return -1 for an outlier, and 1 for any other row."""
        return np.where(self._scores(X).is_outlier, -1, 1)

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Return squared distances, as scikit-learn's covariance estimators give."""
        return self._scores(X).distance_squared

    def p_values(self, X: ArrayLike) -> Floats:
        """Return for each row the probability that a normal row lies at least as far out."""
        return self._scores(X).p_value

    def score_samples(self, X: ArrayLike) -> Floats:
        """Return minus the distance. A row with gaps has that of a complete row as rare, and an empty row 0."""
        scores = self._scores(X)
        squares = scores.distance_squared.copy()
        partial = scores.require_rows().judgements[0].distances.partial
        partial = partial[scores.p_value[partial] > 1e-100]
        squares[partial] = self._null.quantiles(scores.p_value[partial])
        return -np.sqrt(np.nan_to_num(squares))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return how far inside the threshold each row is."""
        return np.asarray(self.score_samples(X) - self.offset_)

    def _scores(self, X: ArrayLike) -> Scores:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, reset=False)
        with _as_value_error():
            return self.model_.score(rows, ScoreOptions())


@contextmanager
def _as_value_error() -> Iterator[None]:
    """Raise the library's errors as the `ValueError` that scikit-learn expects."""
    try:
        yield
    except MahalError as error:
        raise ValueError(str(error)) from error
