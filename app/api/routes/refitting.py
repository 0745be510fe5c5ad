"""Fits a model with the options of a stored version."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import mahal
from app.api.jobs.job import Job
from app.api.options import RefitOptions
from app.reading import read
from mahal import Model
from mahal.errors import InvalidOptionError, MahalError, UnusableDataError, listed
from mahal.notes import Note
from mahal.options import DEFAULT_ALPHA, SERIES_ALPHA
from mahal.tables import Table

# These describe a file, and the next table may come in another form.
_FILE_OPTIONS = "columns", "header", "delimiter", "encoding", "sheet", "skip_rows", "transpose"


def refitted(job: Job) -> Model:
    """Return a model that is fitted on the job's table, with the options of the job's model as defaults."""
    before = job.model()
    recorded = _recorded(before)
    table, options = _read_like(job, before, recorded)
    job.require_version(options)
    model = mahal.fit(_named_like(table, before), options)
    notes = model.notes
    changed = sorted(set(model.features) ^ set(before.features))
    if changed:
        finding = f"The features differ from those of version {before.version} in {listed(changed)}."
        notes = Note("other_features", finding, tuple(changed)), *notes
    sent = {*dict(job.raw_options), *table.body_options}
    unneeded = {name: recorded[name] for name in _FILE_OPTIONS if name in recorded and name not in sent}
    origin = replace(model.origin, options=unneeded | (model.origin.options or {}))
    return replace(model, notes=notes, origin=origin.then("refit", before.version))


def _recorded(model: Model) -> dict[str, Any]:
    """Return the options that a model was fitted with, or for a document without them, those that it shows.

    The document's own alpha counts, as it may have been edited.
    """
    is_usual = model.alpha == (SERIES_ALPHA if model.is_series else DEFAULT_ALPHA)
    options = model.origin.options
    if options is not None:
        return options if is_usual and "alpha" not in options else options | {"alpha": model.alpha}
    options = {"alpha": model.alpha, "group_by": model.group_by, "time": model.time, "series": model.is_series}
    if not model.positional:
        options["features"] = list(model.features)
    return options if model.method == "known" else options | {"method": model.method, "cutoff": model.cutoff}


def _read_like(job: Job, before: Model, recorded: dict[str, Any]) -> tuple[Table, RefitOptions]:
    """Read the table in the first way that finds the model's features, and failing that in the recorded way."""
    body, media_type = job.payload()

    def read_without(*names: str) -> tuple[Table, RefitOptions]:
        kept = {name: value for name, value in recorded.items() if name not in names}
        defaults = tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in kept.items())
        return read(body, media_type, RefitOptions, job.raw_options, job.limits, defaults=defaults)

    if recorded.keys().isdisjoint(_FILE_OPTIONS):
        return read_without()
    own_names: set[str] = set()
    for names in ("columns",), _FILE_OPTIONS:
        with suppress(MahalError):
            table, options = read_without(*names)
            if table.named and set(before.features) <= set(table.names):
                return table, options
            own_names.update(table.names if table.named else ())
    # Names are not laid over a header that has some of them itself.
    has_own = not own_names.isdisjoint(recorded.get("columns", ()))
    try:
        return read_without("columns") if has_own else read_without()
    except InvalidOptionError:
        return read_without(*(_FILE_OPTIONS if has_own else _FILE_OPTIONS[1:]))


def _named_like(table: Table, before: Model) -> Table:
    """Return the table, with the model's features as the names of its columns if it has none."""
    if table.named or before.positional:
        return table
    if len(table.names) != len(before.features):
        raise UnusableDataError(
            f"The table has {len(table.names):,} columns with no names, and the model has the features "
            f"{listed(before.features)}. Name the columns, with a header or with columns=."
        )
    return replace(table, names=before.features, named=True)
