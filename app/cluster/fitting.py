"""Fit a model to a dataset that may be too large for one machine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

import mahal
from app.cluster.dataset import Dataset
from app.cluster.passes import Passes
from app.cluster.sampling import locate_sample_errors, sample_size
from app.cluster.survey import Survey, survey
from app.cluster.workers import Workers
from mahal import Model
from mahal.fitting.sources import Features, ReadSettings, Reason, RowSource, choose_features, complete_rows
from mahal.limits import require_modest_size
from mahal.options import FitOptions
from mahal.tables import Table

_FROM_FOLDER_NAMES = Reason("index_column", "comes from the names of folders", usable=True)


def fit(dataset: Dataset, options: FitOptions, workers: Workers, sample_rows: int) -> Model:
    """Draw a sample of about `sample_rows` rows, choose the features from it, and fit a model to all rows.

    A dataset that is no larger than the sample is fitted in this process, like any other table.
    """
    listed = dataset.named(options.features)
    excluded = dataset.named(options.exclude)
    # Columns that come from the names of folders are features only on request.
    folder_columns = [] if listed else sorted(dataset.keys.intersection(dataset.types).difference(excluded))
    options = options.model_copy(update={"exclude": (*options.exclude, *folder_columns)})
    candidates = set(listed) or dataset.types.keys() - {*excluded, *folder_columns}
    size = sample_size(len(candidates), sample_rows)

    share = size / max(dataset.n_rows, 1)
    task = partial(survey, schema=_schema(dataset, candidates), options=options, share=share)
    surveys = workers.map("Reading", task, dataset.partitions)
    sample = Table.from_arrow(pa.concat_tables(each.sample.table for each in surveys))
    sample.missing = options.missing
    with locate_sample_errors([each.sample for each in surveys]):
        chosen = choose_features(sample, features=options.features, exclude=options.exclude)
    dataset.require(chosen.names)
    if dataset.n_rows <= size:
        model = mahal.fit(sample, options)
    else:
        model = _fit_all(dataset, chosen, ReadSettings.of(sample, chosen), surveys, options, workers, sample_rows)
    return replace(model, notes=(_FROM_FOLDER_NAMES.note(folder_columns), *model.notes)) if folder_columns else model


def _schema(dataset: Dataset, candidates: set[str]) -> pa.Schema:
    """Return the schema to read, in which all but the candidate features have the null type and so are skipped.

    Every column keeps its place, so that the options mean what they do elsewhere.
    """
    whole = dataset.schema(list(dataset.types))
    return pa.schema([each if each.name in candidates else each.with_type(pa.null()) for each in whole], whole.metadata)


def _fit_all(
    dataset: Dataset,
    chosen: Features,
    read_settings: ReadSettings,
    surveys: Sequence[Survey],
    options: FitOptions,
    workers: Workers,
    sample_rows: int,
) -> Model:
    """Fit a model whose moments are summed over all partitions. Everything else is estimated from the sample.

    Moments are the rows' count, mean and covariance, which can be combined across partitions without moving the rows.
    `surveys` holds what the first pass over each partition found.
    """
    require_modest_size(len(chosen.names), 1)
    passes = Passes(workers, dataset.partitions, dataset.schema(chosen.names), read_settings)
    chosen = read_settings.without_codes(chosen)
    # The first pass took codes for missing values, such as -999, for numbers. If there are any, its moments are wrong.
    has_codes = read_settings.codes or read_settings.missing
    complete = passes.complete([None if has_codes else each.complete.get(chosen.names) for each in surveys])
    n_complete = int(sum(each.weight for each in complete))

    sample = chosen.values
    # If gaps leave little of the sample, draw another from the complete rows alone.
    if not options.uses_gaps and complete_rows(sample).sum() < min(len(sample) / 4, n_complete):
        sample = passes.sample(sample_size(len(chosen.names), sample_rows) / n_complete)
    source = RowSource.of(sample, chosen.names, options.uses_gaps)
    moments = passes.usable(complete, source.bounds)
    # Partial rows have gaps but some cells to use. No pass counts them, so estimate their share from the sample.
    partial_share = source.n_partial / max(source.n_rows - source.n_complete, 1)
    source = replace(
        source,
        n_rows=dataset.n_rows,
        n_complete=n_complete,
        n_usable=int(moments.weight),
        n_partial=round(partial_share * (dataset.n_rows - n_complete)),
        known_moments=moments,
        total=partial(passes.total, source.bounds),
    )
    model = mahal.fit(source, options)
    return replace(model, notes=chosen.notes + model.notes, read_settings=read_settings)
