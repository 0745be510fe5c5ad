"""Refuse the options that a fit or a score over partitions cannot honour."""

from mahal.errors import InvalidOptionError
from mahal.options import FitOptions, TableOptions

NO_SERIES = "A series is read in order, so leave --cluster out, and score a long one in parts with --stream"
_NO_CHARTS = "Draw charts without --cluster, from a part of the data"
_SELF_DESCRIBED = "Parquet files describe their own columns, so drop it"
# An option, the values that are refused (None for all), and the remedy.
_REFUSED: list[tuple[str, set[object] | None, str]] = [
    ("group_by", None, "Fit each group's files as a model of its own"),
    ("time", None, NO_SERIES),
    ("series", {True}, NO_SERIES),
    ("method", {"shrinkage"}, "With this many rows, use the default method"),
    ("search", {"sklearn"}, "Use the default search"),
    ("categories", None, "A fit on a cluster checks no labels, so fit a part of the data without --cluster"),
    ("context", None, "A fit on a cluster takes no context, so fit a part of the data without --cluster"),
    ("cells", {True}, "Use explain for each row's main cause"),
    ("top", None, "Sort the scores by distance instead"),
    ("keep", None, "The scores are in input order, so give each row a key with id and join on that"),
    ("lines", {True}, "Parquet files have no lines, so drop it"),
    ("rows", {"flagged", "normal"}, "Filter the scores on is_outlier instead, with explain for the causes"),
    (
        "format",
        {"json", "csv", "arrow", "xlsx", "html", "svg", "png"},
        "The scores are a folder of Parquet files, so drop it",
    ),
    *((name, None, _NO_CHARTS) for name in ("chart", "axes", "row")),
    *((name, None, _SELF_DESCRIBED) for name in TableOptions.model_fields if name != "missing"),
]
# A model that has an empirical cutoff can be used for scoring.
_REFUSED_IN_FITS = [("cutoff", {"empirical"}, "Use the default cutoff, or fit a part of the data without --cluster")]


def require_supported(options: TableOptions) -> None:
    """Raise if one of the given options cannot be used with --cluster."""
    given = options.model_dump(exclude_unset=True)
    refused = [*_REFUSED, *_REFUSED_IN_FITS] if isinstance(options, FitOptions) else _REFUSED
    for name, values, remedy in refused:
        if name in given and (values is None or given[name] in values):
            option = f"{name}={str(given[name]).lower()}" if values else name
            raise InvalidOptionError(f"The option {option} is not supported with --cluster. {remedy}.")
