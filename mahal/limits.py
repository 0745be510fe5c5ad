"""How large a model and its results may be."""

from mahal.errors import TooLargeError, counted

MOST_FEATURES, MOST_PCA_FEATURES = 2000, 10_000
MOST_GROUPS = 10_000
# Over all groups. Each number takes about 20 bytes in the model document.
MOST_COVARIANCE_CELLS = MOST_FEATURES**2
# Of groups that share a covariance.
MOST_MEAN_CELLS = MOST_COVARIANCE_CELLS
# A series model holds as many numbers as this many covariances.
SERIES_COVARIANCES = 12
MOST_EXPLAINED_CELLS = 2_000_000
# Of text that a result repeats for its rows: the names of groups and features.
MOST_REPEATED_CHARACTERS = 256 * 2**20


class TooMuchWorkError(Exception):
    """A score would take more than its caller allowed, and was not begun."""


def require_modest_size(n_features: int, n_groups: int, covariances_each: int = 1) -> None:
    """`n_groups` counts the populations that have a full covariance."""
    if n_features > (most := MOST_FEATURES if n_groups else MOST_PCA_FEATURES):
        remedy = ", or use method=pca" if n_features <= MOST_PCA_FEATURES else ""
        raise TooLargeError(
            f"There are {n_features:,} features, over the limit of {most:,}. Choose some with features{remedy}."
        )
    if n_groups * n_features**2 > (most := MOST_COVARIANCE_CELLS // covariances_each):
        pooling = "Share one covariance with pooled=true, use" if covariances_each == 1 else "Use"
        raise TooLargeError(
            f"{counted(n_groups, 'group')} of {n_features:,} features would be over the limit of {most:,} "
            f"covariance cells. {pooling} fewer features, or fit some groups as models of their own."
        )


def require_modest_pool(n_features: int, n_groups: int, has_covariance: bool) -> None:
    require_modest_size(n_features, int(has_covariance))
    if n_groups * n_features > MOST_MEAN_CELLS:
        raise TooLargeError(
            f"The means of {n_groups:,} groups of {n_features:,} features would be over the limit of "
            f"{MOST_MEAN_CELLS:,} cells. Use fewer features, or fit some groups as models of their own."
        )


def require_modest_text(size: int) -> None:
    if size > MOST_REPEATED_CHARACTERS:
        raise TooLargeError(
            f"The result would repeat names for {size:,} characters, over the limit of {MOST_REPEATED_CHARACTERS:,}. "
            "Send fewer rows at a time, explain fewer with top, or use shorter names."
        )


def work_of_score(n: int, p: int, most_gaps: int, explain: bool, n_groups: int, finds_groups: bool) -> float:
    """About how many multiplications a score takes at most, with Python's own overhead counted in the same unit."""
    per_row = p**2 + 1000 + min(most_gaps, p - most_gaps) ** 3
    if explain:
        per_row += p**2 + 2000 * p + (10 * p**3 + 500_000 if most_gaps else 0)
    if finds_groups:
        per_row += n_groups * (p**2 + p * most_gaps**2) + 500_000
    return n * per_row + min(n, n_groups) * 200_000


def work_of_reading(p: int, n_groups: int) -> float:
    """In the same unit, that of reading these groups from a document and factoring them."""
    return n_groups * (1_000_000 + 3000 * p**2)
