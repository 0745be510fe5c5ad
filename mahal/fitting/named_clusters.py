"""Find a text column that names a separate cluster of the rows, as a species or a site does, and group by it."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
from scipy.sparse.csgraph import connected_components

from mahal.arrays import Floats, Indices
from mahal.columns.gathering import Features
from mahal.columns.kinds import TEXT, reason_by_kind
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import FEWEST_LEVELS, count_levels
from mahal.densities.estimator import Sample
from mahal.errors import MahalError, UnusableDataError
from mahal.fitting.choice import is_wide
from mahal.fitting.fitted import FittedPopulations
from mahal.fitting.separate import fit_separate
from mahal.limits import MOST_COVARIANCE_CELLS
from mahal.options import FitOptions
from mahal.populations.groups import Groups, key_of
from mahal.tables import Table, cells

# A smaller cluster may well be a batch of bad rows.
LEAST_SHARE = 0.2
# Separate clusters lie this many standard deviations apart, measured within the groups.
# Neighbouring slices of one column, such as age bands, are 3.5 apart.
SEPARATION = 5
# These two limit the work.
MOST_LABELS = 50
MOST_ROWS_A_GROUP = 2000
# Smaller groups, such as the countries of a panel, give fits so loose that the table as a whole is judged better.
FEWEST_ROWS = 10
FEWEST_ROWS_A_FEATURE = 4
# Groups of that size must hold this share of the rows.
LEAST_COVERED = 0.8


def fit_named_clusters(table: Table, chosen: Features, sample: Sample, options: FitOptions) -> FittedPopulations | None:
    """Fit the groups of a text column that names a separate cluster of the rows, if `auto` finds one."""
    is_left_to_auto = options.is_automatic and not (options.is_series or options.components)
    if not is_left_to_auto or is_wide(table.n_rows, len(chosen.names), options):
        return None
    groups = naming_column(table, _unused_text_columns(table, chosen, options), chosen.values)
    if not groups:
        return None
    try:
        fitted = fit_separate(table, groups, sample, options)
    except UnusableDataError:
        return None
    return fitted if fitted.membership.n_strays <= (1 - LEAST_COVERED) * table.n_rows else None


def _unused_text_columns(table: Table, chosen: Features, options: FitOptions) -> list[str]:
    """Return the names of the text columns that have no other part in the fit."""
    if len(table.names) == len(chosen.names) or isinstance(table.columns, np.ndarray):
        return []
    taken = {*table.require([*chosen.names, *table.matching(options.exclude), *options.label_columns]), *table.index}
    return [name for at, name in enumerate(table.names) if at not in taken and reason_by_kind(table, at) == TEXT]


def naming_column(table: Table, candidates: Iterable[str], values: Floats) -> Groups | None:
    """Return the groups of the candidate that separates the (n, p) rows into the tightest clusters, if any does."""
    found: list[tuple[float, int, Groups]] = []
    for name in candidates:
        try:
            column = table.columns[table.require([name])[0]]
            first_labels = set(map(key_of, cells(column[: 4 * MOST_LABELS])))
            if len(first_labels) > MOST_LABELS:
                continue
            groups = Groups.found_in(table, name)
        except (MahalError, ValueError):
            continue  # A column that is not used causes no refusal.
        if not 1 < len(groups.labels) <= min(MOST_LABELS, MOST_COVARIANCE_CELLS // values.shape[1] ** 2):
            continue
        rows_of = {at: np.asarray(rows) for at, rows in groups.assign(table).rows.items()}
        separate = _measure_separation(values, rows_of)
        if separate:
            log_determinant, numbers = separate
            labels = tuple(groups.labels[at] for at in numbers)
            found.append((log_determinant, len(found), Groups(name, labels, is_optional=True)))  # The first wins a tie.
    return min(found)[-1] if found else None


def _measure_separation(values: Floats, rows_of: dict[int, Indices]) -> tuple[float, list[int]] | None:
    """If the groups fall into separate clusters, return the log-determinant within them and those that need a fit."""
    fewest = max(FEWEST_ROWS, FEWEST_ROWS_A_FEATURE * values.shape[1])
    numbers = [number for number, rows in rows_of.items() if len(rows) >= fewest]
    group_rows = [rows_of[number] for number in numbers]
    sizes = np.array([len(rows) for rows in group_rows])
    if len(group_rows) < 2 or sizes.sum() < LEAST_COVERED * len(values):
        return None
    samples = [values[rows[:: len(rows) // MOST_ROWS_A_GROUP + 1]] for rows in group_rows]
    samples = [np.where(np.isinf(rows), np.nan, rows) for rows in samples]
    centres = np.array([_medians(rows) for rows in samples])
    residuals = np.vstack([rows - centre for rows, centre in zip(samples, centres, strict=True)])
    spread = _medians(np.abs(residuals))
    # A feature with few values may be no more than a code for the label.
    usable = (spread > 0) & np.isfinite(centres).all(axis=0) & (count_levels(np.vstack(samples)) >= FEWEST_LEVELS)
    n = len(residuals)
    p = int(usable.sum())
    if not 0 < p < n / 4:
        return None
    # Clipped at about four standard deviations, so that outliers do not blur the groups.
    scaled = np.nan_to_num(residuals[:, usable] / spread[usable]).clip(-6, 6)
    covariance = Moments.of(scaled).covariance
    # Medians do not keep the relations that rows do, so each column has their error added.
    within = Gaussian(np.zeros(p), covariance + np.diag(covariance.diagonal()) * 10 / sizes.min())
    whitened = within.whiten(centres[:, usable] / spread[usable])
    # These are the (k, k) squared distances between the centres, less what sampling error adds to them.
    sampling_error = p * (1 / sizes[:, None] + 1 / sizes)
    squares = ((whitened[:, None] - whitened) ** 2).sum(axis=2) - sampling_error
    n_clusters, cluster_of = connected_components(squares < SEPARATION**2)
    shares = np.bincount(cluster_of, sizes) / len(values)
    # Ten machines may have a tenth each, but a cluster with under half of an even share is a batch of bad rows.
    is_group = shares >= min(LEAST_SHARE - 1e-9, 0.5 / n_clusters)
    if shares[is_group].sum() - shares.max() < LEAST_SHARE - 1e-9:
        return None
    log_determinant = np.linalg.slogdet(within.covariance)[1] + 2 * np.log(spread[usable]).sum()
    return float(log_determinant), list(compress(numbers, is_group[cluster_of]))


def _medians(rows: Floats) -> Floats:
    """Return the median of the cells that each column has. Gaps sort last."""
    counts = np.count_nonzero(~np.isnan(rows), axis=0)
    return np.asarray(np.sort(rows, axis=0)[counts // 2, np.arange(rows.shape[1])])
