"""Check a request for distances between rows, and compute its matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mahal.arrays import Floats
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.screening import Bounds
from mahal.densities.abilities import HasCovariance
from mahal.errors import InvalidOptionError, TooFewRowsError, TooLargeError, UnusableDataError, listed, quoted
from mahal.limits import MOST_FEATURES
from mahal.model import Model
from mahal.notes import Note
from mahal.options import Metric, MetricOptions
from mahal.pairwise import metrics
from mahal.pairwise.sides import Sides, read_numbers, read_symbols
from mahal.results import Result
from mahal.tables import Limits, ReadOptions, Table, numbered, read_table, table_from_json, write_json

COVARIANCE_METRICS = "mahalanobis", "standardized"
# Standardized distances are added up over blocks of columns, so that no p × p matrix is formed.
BLOCK_COLUMNS = 200
# Work is counted in distances × columns.
MOST_WORK = 4_000_000_000
MOST_DISTANCES = 10_000_000
MOST_TABLE_COLUMNS = 10_000


@dataclass(eq=False)
class DistanceMatrix(Result):
    """Holds `distances`, with a row for each row of the table and a column for each of the `targets`."""

    noun = "distances"

    metric: Metric
    distances: NDArray[Any]
    features: tuple[str, ...]
    targets: range | tuple[int, ...]
    notes: tuple[Note, ...]
    index: Any = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.distances, dtype, copy=copy)

    def to_document(self) -> dict[str, Any]:
        return {"metric": self.metric, "distances": self.distances} | self.metadata()

    def to_columns(self) -> dict[str, Any]:
        if len(self.targets) > MOST_TABLE_COLUMNS:
            raise TooLargeError(
                f"The result has {len(self.targets):,} columns, over the limit of {MOST_TABLE_COLUMNS:,} for a table. "
                "Use format=json, or measure to fewer rows."
            )
        if len(set(self.targets)) < len(self.targets):
            raise InvalidOptionError("to_rows repeats a row, so two columns would have one name. Give each row once.")
        columns = np.ascontiguousarray(self.distances.T)
        return {f"to_{row}": column for row, column in zip(self.targets, columns, strict=True)}

    def metadata(self) -> dict[str, Any]:
        return {"metric": self.metric, "features": self.features, "notes": self.notes}


def pairwise_distances(table: Table, options: MetricOptions, model: Model | None, limits: Limits) -> DistanceMatrix:
    """Measure the distance from each of the table's rows to each row of `to`, of `to_rows`, or else of the table."""
    matrix = _matrix(_sides(table, options, model, limits), options, model)
    matrix.index = table.frame_index
    return matrix


def _sides(table: Table, options: MetricOptions, model: Model | None, limits: Limits) -> Sides:
    """Return the rows to compare. Raise if the options do not suit them, or the work is over the limits."""
    if not table.n_rows:
        raise TooFewRowsError("The table has no rows. Send the rows to measure from.")
    last = max(options.to_rows, default=0)
    if last >= table.n_rows:
        raise InvalidOptionError(f"to_rows has row {quoted(last)}. Choose rows from 0 to {table.n_rows - 1}.")
    if model and model.group_by:
        raise InvalidOptionError(
            "This model has a covariance for each group. Fit one group's rows as a model of its own."
        )
    if model and options.metric in COVARIANCE_METRICS and model.obstacle(HasCovariance, model.population):
        raise InvalidOptionError(
            f"metric={options.metric} needs a full covariance, which this model does not have. "
            "Whiten the rows with the model, and measure those with metric=euclidean."
        )
    to = _read_to(options, table, limits)
    count = table.n_rows * (len(options.to_rows) or (to or table).n_rows)
    # A short flat list may yet turn out to be a single row.
    if not any(each and each.flat and each.n_rows <= limits.max_columns for each in (table, to)):
        _require_modest_work(count, 1)
    if options.metric == "hamming":
        sides = read_symbols(table, to, options.features, options.exclude)
    else:
        sides = read_numbers(table, to, options.features, options.exclude, model, len(options.covariance or ()))
    if options.to_rows:
        _require_modest_work(len(sides.rows) * len(options.to_rows), sides.rows.shape[1])
        sides = sides._replace(others=sides.rows[list(options.to_rows)])
    _require_modest_work(sides.n_pairs, sides.rows.shape[1])
    return sides


@np.errstate(over="ignore", invalid="ignore")
def _matrix(sides: Sides, options: MetricOptions, model: Model | None) -> DistanceMatrix:
    """Compute the distances between the two sides under the chosen metric."""
    metric = options.metric
    notes = sides.notes
    if metric == "kl":
        sides.refuse(lambda rows: rows < 0, "is negative. KL takes rows of probabilities or counts: correct the cell")
    if metric in ("kl", "cosine"):
        sides.refuse(lambda rows: ~rows.any(axis=1), f"is all zeros, where {metric} is undefined. Leave the row out")
    if metric in COVARIANCE_METRICS:
        if model:
            rows = _in_model_space(model, sides.rows)
            others = rows if sides.others is sides.rows else _in_model_space(model, sides.others)
            sides = sides._replace(rows=rows, others=others)
        gaussians = _gaussians(sides, options, model)
        notes += tuple(_on_relations(gaussians, sides.names))
        distances = reduce(np.hypot, _distances_by_block(sides, gaussians))
    else:
        distances = getattr(metrics, metric)(sides.rows, sides.others)
    if metric != "kl" and not np.isfinite(distances.max()):
        raise UnusableDataError("Some distances are too large for a floating-point number. Use larger units.")
    return DistanceMatrix(metric, distances, sides.names, options.to_rows or range(len(sides.others)), notes)


def column_of_strings(table: Table, options: MetricOptions) -> str | None:
    """Return the lone column that Hamming may compare by character, which must be read verbatim, or None."""
    names = [name for name in options.features or table.names if name not in options.exclude]
    return names[0] if options.metric == "hamming" and len(names) == 1 else None


def _read_to(options: MetricOptions, table: Table, limits: Limits) -> Table | None:
    """Read the option `to`, which is a table, a file's text or JSON, if it was given."""
    if options.to is None:
        return None
    strings = column_of_strings(table, options)
    how = ReadOptions(decimal=options.decimal, verbatim=(strings, *numbered(1)) if strings else ())
    if isinstance(options.to, Table):
        to = options.to
    elif isinstance(options.to, str):
        how = how if "\n" in options.to.strip() else replace(how, header=False)  # A lone line is a row.
        to = read_table(options.to.encode(errors="replace"), None, how, limits)
    else:
        to = table_from_json(options.to, how, limits)
    if not to.n_rows:
        raise TooFewRowsError("`to` has no rows. Send the rows to measure to, or leave it out.")
    return to


def _require_modest_work(n_pairs: int, width: int) -> None:
    """Raise if so many distances between rows of `width` values are over the limits."""
    most = min(MOST_DISTANCES, MOST_WORK // width)
    if n_pairs > most:
        for_width = f" for rows of {width:,} values" if most < MOST_DISTANCES else ""
        raise TooLargeError(
            f"The result would have {n_pairs:,} distances, over the limit of {most:,}{for_width}. "
            "Send fewer rows, or measure to only some with to or to_rows."
        )


def _distances_by_block(sides: Sides, gaussians: list[Gaussian]) -> Iterator[Floats]:
    """Yield the (n, m) distances within each Gaussian's block of columns."""
    stop = 0
    for gaussian in gaussians:
        start, stop = stop, stop + len(gaussian.mean)
        rows = sides.rows[:, start:stop]
        others = rows if sides.others is sides.rows else sides.others[:, start:stop]
        yield metrics.mahalanobis(rows, others, gaussian)


def _gaussians(sides: Sides, options: MetricOptions, model: Model | None) -> list[Gaussian]:
    """Return one Gaussian for all the columns, or one for each block of them where only their variances count."""
    p = len(sides.names)
    if options.metric == "standardized" and not model and options.covariance is None:
        return list(map(_uncorrelated, _sample_moments(sides.rows, options.metric, BLOCK_COLUMNS)))
    if p > MOST_FEATURES:
        raise TooLargeError(
            f"metric={options.metric} takes at most {MOST_FEATURES:,} features, and there are {p:,}. "
            "Choose some with features, or use metric=euclidean."
        )
    if options.covariance is not None:
        if {len(options.covariance), *map(len, options.covariance)} != {p}:
            raise InvalidOptionError(f"The rows have {p} features. Send a covariance of {p} rows of {p} numbers.")
        model = Model.parse(write_json({"mean": [0] * p, "covariance": options.covariance})).checked()
    source: Gaussian | Moments
    if model:
        source = model.require(HasCovariance, model.population).metric
    else:
        source = _sample_moments(sides.rows, options.metric, p)[0]
    if options.metric == "standardized":
        return [_uncorrelated(source)]
    if isinstance(source, Gaussian):
        return [source]
    gaussian = Gaussian.of(source)
    if not gaussian.is_full_rank:
        fault = "has a value so far out that the covariance of the other rows is lost. Leave the row out"
        data_alone = sides._replace(others=sides.rows[:0])
        data_alone.refuse(lambda rows: ~Bounds.around(sides.rows).contains(rows), fault)
    return [gaussian]


def _uncorrelated(source: Gaussian | Moments) -> Gaussian:
    return Gaussian(source.mean, np.diag(source.covariance.diagonal()))


def _on_relations(gaussians: list[Gaussian], names: tuple[str, ...]) -> Iterator[Note]:
    """Say which columns are constant, and which are bound by an exact relation."""
    for code, chosen, fact in (
        ("constant_column", [each.constant for each in gaussians], "no variation in"),
        ("exact_relation", [each.relations.columns for each in gaussians], "an exact relation between"),
    ):
        columns = tuple(compress(names, np.concatenate(chosen)))
        if columns:
            message = f"The covariance has {fact} {listed(columns)}, so rows that differ there are at least 1e4 apart."
            yield Note(code, message, columns)


def _sample_moments(rows: Floats, metric: Metric, width: int) -> list[Moments]:
    """Return the moments of each block of `width` columns of (n, p) rows. Raise if too few rows differ."""
    spans = np.ptp(rows, axis=0)
    if np.abs(rows).max() > 1e140 or ((spans > 0) & (spans < 1e-140)).any():
        raise UnusableDataError("A column's values are too large or too small to be squared. Change its unit.")
    moments = [Moments.of(rows[:, at : at + width]) for at in range(0, len(spans), width)]
    n_varying = sum(int(np.count_nonzero(~each.constant)) for each in moments)
    n_features = n_varying if len(rows) > 1 else len(spans)
    needed = max(n_features, 1) + 1 if metric == "mahalanobis" else 2
    if not n_varying or len(rows) < needed:
        raise TooFewRowsError(
            f"metric={metric} needs at least {needed:,} rows that differ, to estimate the covariance. "
            "Send more rows, give covariance or model, or use metric=euclidean."
        )
    return moments


def _in_model_space(model: Model, rows: Floats) -> Floats:
    """Return (n, p) rows as the model's covariance is to see them."""
    return model.require(HasCovariance, model.population).placed(model.population.transformed(rows))
