"""Limit how large a model and its results may be."""

from collections.abc import Sequence

from mahal.errors import TooLargeError, counted

MOST_FEATURES, MOST_PCA_FEATURES = 2000, 10_000
MOST_GROUPS = 10_000
# Over all groups. Each number takes about 20 bytes in the model document.
MOST_COVARIANCE_CELLS = MOST_FEATURES**2
# Of groups that share a covariance.
MOST_MEAN_CELLS = MOST_COVARIANCE_CELLS
# The fewest cells that give a column a mean and a spread.
FEWEST_CELLS = 3
MOST_CONTEXT_COLUMNS = 20
# Over all columns of context. Rarer labels count as new.
MOST_CONTEXT_LABELS = 300
MOST_EXPLAINED_CELLS = 2_000_000
# Of text that a result repeats for its rows: the names of groups and features.
MOST_REPEATED_CHARACTERS = 256 * 2**20


def require_modest_size(n_features: int, n_groups: int, covariances_each: int = 1) -> None:
    """Refuse a model that would be too large. `n_groups` counts the populations that have a full covariance."""
    most = MOST_FEATURES if n_groups else MOST_PCA_FEATURES
    if n_features > most:
        remedy = ", or use method=pca" if n_features <= MOST_PCA_FEATURES else ""
        raise TooLargeError(
            f"There are {n_features:,} features, over the limit of {most:,}. Choose some with features{remedy}."
        )
    most = MOST_COVARIANCE_CELLS // covariances_each
    if n_groups * n_features**2 > most:
        pooling = "Share one covariance with pooled=true, use" if covariances_each == 1 else "Use"
        raise TooLargeError(
            f"{counted(n_groups, 'group')} of {n_features:,} features would be over the limit of {most:,} "
            f"covariance cells. {pooling} fewer features, or fit some groups as models of their own."
        )


def require_modest_populations(n_features: int, covariances: Sequence[int]) -> None:
    """Refuse a model that would be too large, from how many covariances' worth of numbers each population holds."""
    require_modest_size(n_features, sum(map(bool, covariances)), max(1, *covariances))


def require_modest_pool(n_features: int, n_groups: int, has_covariance: bool) -> None:
    """Refuse a model of pooled groups that would be too large."""
    require_modest_size(n_features, int(has_covariance))
    if n_groups * n_features > MOST_MEAN_CELLS:
        raise TooLargeError(
            f"The means of {n_groups:,} groups of {n_features:,} features would be over the limit of "
            f"{MOST_MEAN_CELLS:,} cells. Use fewer features, or fit some groups as models of their own."
        )


def require_modest_text(size: int) -> None:
    """Refuse a result that would repeat names for this many characters, if they are too many."""
    if size > MOST_REPEATED_CHARACTERS:
        raise TooLargeError(
            f"The result would repeat names for {size:,} characters, over the limit of {MOST_REPEATED_CHARACTERS:,}. "
            "Send fewer rows at a time, explain fewer with top, or use shorter names."
        )
