"""The options that a refit takes over from a stored version."""

from typing import Any

from app.api.options import RefitOptions
from app.reading import Defaults, RawOptions, read
from mahal import Model
from mahal.errors import InvalidOptionError
from mahal.tables import Limits, Table

# These belong to one method, so they lapse when another is asked for.
_OF_METHOD = "support_fraction", "search", "seed", "components"
# These describe a file, and do not apply to rows in JSON or Arrow.
_OF_FILE = "header", "delimiter", "encoding", "sheet", "skip_rows"


def inherited(model: Model, sent: RawOptions) -> Defaults:
    """Those that are not sent. One that is sent empty goes back to its default."""
    recorded = _implied(model) if model.origin.options is None else model.origin.options
    lapsed = {name for name, _ in sent}
    if dict(sent).get("method", recorded.get("method")) != recorded.get("method"):
        lapsed.update(_OF_METHOD)
    return tuple(
        (name, tuple(value) if isinstance(value, list) else value)
        for name, value in recorded.items()
        if name not in lapsed
    )


def read_like(
    body: bytes, media_type: str | None, sent: RawOptions, limits: Limits, defaults: Defaults
) -> tuple[Table, RefitOptions]:
    """The new table need not come in the form that the old one did."""

    def read_without(*names: str) -> tuple[Table, RefitOptions]:
        kept = tuple(pair for pair in defaults if pair[0] not in names)
        return read(body, media_type, RefitOptions, sent, limits, defaults=kept)

    names = dict(defaults).get("columns")
    lapsed: tuple[str, ...] = ()
    try:
        table, options = read_without("columns")
    except InvalidOptionError:
        table, options = read_without("columns", *(lapsed := _OF_FILE))
    # A table that has those very names itself may have them in another order.
    return (table, options) if not names or set(names) <= set(table.names) else read_without(*lapsed)


def _implied(model: Model) -> dict[str, Any]:
    """For a document that records none: what it shows of them."""
    options: dict[str, Any] = {"alpha": model.alpha, "group_by": model.group_by, "time": model.time}
    if not model.positional:
        options["features"] = list(model.features)
    if model.is_series:
        return options | {"series": True}
    return options if model.method == "known" else options | {"method": model.method, "cutoff": model.cutoff}
