"""Dataset → Model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from app.cluster.dataset import Dataset
from app.cluster.passes import Passes
from app.cluster.sampling import sample_size, traced
from app.cluster.survey import Survey, survey
from app.cluster.workers import Workers
from app.service import fitting, remarks
from app.service.model import Model
from app.service.options import DEFAULT_ALPHA, DEFAULT_CUTOFF, FitOptions
from app.stats.piecewise import train_in_pieces
from app.stats.screening import complete_rows
from app.stats.training import require_enough, screen
from app.tables import Features, Table, choose_features
from app.tables.set_aside import Reason

_FOLDER_KEY = Reason("index_column", "comes from the names of folders", usable=True)


def fit(dataset: Dataset, options: FitOptions, workers: Workers) -> Model:
    listed, excluded = dataset.named(options.features), dataset.named(options.exclude)
    keys = [] if listed else sorted(dataset.keys.intersection(dataset.kinds).difference(excluded))
    options = options.model_copy(update={"exclude": (*options.exclude, *keys)})
    candidates = set(listed) or dataset.kinds.keys() - {*excluded, *keys}
    size = sample_size(len(candidates))

    task = partial(survey, schema=_schema(dataset, candidates), options=options, share=size / max(dataset.n_rows, 1))
    surveys = workers.map("Reading", task, dataset.partitions)
    sample = Table.from_arrow(pa.concat_tables(each.drawn.table for each in surveys))
    with traced([each.drawn for each in surveys]):
        chosen = choose_features(sample, features=options.features, exclude=options.exclude)
    dataset.require(chosen.names)
    if dataset.n_rows <= size:
        model = fitting.fit(sample, options)
    else:
        model = _fit_all(dataset, chosen, surveys, options, workers)
    return replace(model, notes=(_FOLDER_KEY.note(keys), *model.notes)) if keys else model


def _schema(dataset: Dataset, candidates: set[str]) -> pa.Schema:
    """Every column keeps its place, so that the options mean what they do elsewhere. Null ones are not read."""
    whole = dataset.schema(list(dataset.kinds))
    return pa.schema([each if each.name in candidates else each.with_type(pa.null()) for each in whole], whole.metadata)


def _fit_all(
    dataset: Dataset, chosen: Features, surveys: Sequence[Survey], options: FitOptions, workers: Workers
) -> Model:
    fitting.require_modest_size(len(chosen.names), 1)
    passes = Passes(workers, dataset.partitions, dataset.schema(chosen.names))
    complete = passes.complete([each.complete.get(chosen.names) for each in surveys])
    n_complete = int(sum(each.weight for each in complete))

    sample = chosen.values[complete_rows(chosen.values)]
    if len(sample) < min(len(chosen.values) / 4, n_complete):
        sample = passes.sample(sample_size(len(chosen.names)) / n_complete)
    screened = screen(sample)
    everyone = passes.usable(complete, screened.bounds)
    require_enough(everyone, options.method, dataset.n_rows)
    total = partial(passes.total, screened.bounds)
    training = train_in_pieces(sample, screened, everyone, fitting.recipe_of(options), total)

    alpha, cutoff = options.alpha or DEFAULT_ALPHA, options.cutoff or DEFAULT_CUTOFF
    share = training.share_beyond(cutoff, alpha)
    notes = (
        *chosen.notes,
        *remarks.on_unusable_rows(dataset.n_rows - n_complete, n_complete - int(everyone.weight)),
        # Fill values were just counted over all rows.
        *(note for note in remarks.on_training(training, chosen.names) if note.code != "fill_values"),
        *remarks.on_flagged_share(round(share * len(sample)), len(sample), alpha),
    )
    return Model(chosen.names, (fitting.population_of(training, sample, share),), alpha, cutoff, notes=notes)
