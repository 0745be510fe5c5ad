"""Choose the kind of density that a population gets."""

from mahal.densities.estimator import Estimator, find_estimator
from mahal.limits import MOST_FEATURES
from mahal.options import FitOptions

# With fewer columns, a small table is not likely to be a few components and noise, and shrinkage serves it better.
FEWEST_WIDE_FEATURES = 20
# With more, the MCD takes half a minute for 2,000 rows, and its cutoff is too wide to flag any.
MOST_FEATURES_FOR_MCD = 500


def choose_estimator(n: int, p: int, options: FitOptions) -> Estimator:
    """Return the estimator for n rows of p features. The first case that fits decides."""
    if options.is_series:
        return find_estimator("forecast")
    if options.components or is_wide(n, p, options):
        return find_estimator("pca")
    return find_estimator("mixture" if options.is_automatic else options.method or "mcd")


def is_wide(n: int, p: int, options: FitOptions) -> bool:
    """Tell whether `auto` finds the rows too few for the MCD to be of use, or their covariance too large."""
    if not options.is_automatic or options.asks_for_mcd:
        return False
    if p > MOST_FEATURES:
        return True
    has_few_rows = p >= FEWEST_WIDE_FEATURES and n < 2.5 * p + 2
    return (p > MOST_FEATURES_FOR_MCD or has_few_rows) and n >= find_estimator("pca").fewest_rows("pca", p)
