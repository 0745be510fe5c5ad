"""Score a dataset into a folder, with one Parquet file for each partition and a summary."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.cluster.dataset import Dataset
from app.cluster.output import SUMMARY, Output
from app.cluster.partitions import Partition
from app.cluster.workers import Workers
from mahal import Model, Scores, notes
from mahal.columns.choosing import match_features
from mahal.columns.gathering import on_unit
from mahal.errors import ClusterError, quoted
from mahal.options import ScoreOptions
from mahal.tables import Table, folded, is_text, write_json

# What differs from batch to batch is in the folder's summary alone, so that all files have one schema.
_BATCH_METADATA = {b"n_rows", b"n_outliers", b"notes"}


@dataclass
class _Tally:
    """What the summary needs to know of a partition's scores.

    `counts` has the numbers of rows that are flagged, partly missing, empty, or in none of the model's groups.
    `units` has pairs of a feature and a unit that its cells were written with.
    """

    metadata: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    units: list[tuple[str, str]] = field(default_factory=list)

    def add(self, scores: Scores) -> None:
        """Count the rows of one batch."""
        self.metadata = scores.metadata()
        gaps = np.isnan(scores.require_rows().values)
        is_empty = gaps.all(axis=1)
        self.counts["flagged"] += scores.n_outliers
        self.counts["partial"] += int(np.count_nonzero(gaps.any(axis=1) & scores.is_scored))
        self.counts["empty"] += int(np.count_nonzero(is_empty))
        self.counts["stray"] += int(np.count_nonzero(~scores.is_scored & ~is_empty))


def score(model: Model, dataset: Dataset, options: ScoreOptions, output: Output, workers: Workers) -> dict[str, Any]:
    """Write the scores of every partition to the output, and return their summary."""
    group_columns = model.group_columns if model.has_groups(dataset.header()) else []
    labels = dataset.named([*options.label_columns, *group_columns])
    also_read = set(map(folded, (*model.categories, *model.context)))
    labels += [name for name in dataset.types if folded(name) in also_read and name not in labels]
    schema = _schema(model, dataset, labels)
    task = partial(_score_partition, schema=schema, labels=labels, model=model, options=options)
    digits = max(5, len(str(len(dataset.partitions))))
    files = {f"scores-{each.number:0{digits}}.parquet": each for each in dataset.partitions}
    with output.draft() as draft:
        jobs = [(partition, draft / name) for name, partition in files.items()]
        tallies = workers.map("Scoring", task, jobs)
        summary = _summary(tallies, dataset.n_rows, model)
        summary["files"] = [
            {"scores": name, "source": str(each.path), "first_row": each.rows.start, "n_rows": len(each.rows)}
            for name, each in files.items()
        ]
        (draft / SUMMARY).write_bytes(write_json(summary))
    return summary


def _schema(model: Model, dataset: Dataset, labels: Sequence[str]) -> pa.Schema:
    """Return the columns to read: the features, and the `labels` that name rows or groups."""
    header = dataset.header()
    if model.positional and any(header.find(name) is None for name in model.features):
        # The model was fitted without names, so any column of the files may be a feature.
        names = [name for name in dataset.types if name in labels or name not in dataset.keys]
    else:
        names = [*dataset.named(model.features), *labels]
        dataset.require(names)
    return dataset.schema(names, labels=labels)


def _score_partition(
    job: tuple[Partition, Path], schema: pa.Schema, labels: Sequence[str], model: Model, options: ScoreOptions
) -> _Tally:
    """Score a partition batch by batch, and write the scores to the job's path. This runs on a worker."""
    partition, path = job
    tally = _Tally()
    writer = None
    has_text_features = any(is_text(each.type) and each.name not in labels for each in schema)
    try:
        with ExitStack() as stack:
            for first_row, batch in partition.batches(schema):
                with partition.locate_errors(first_row):
                    scores = model.score(Table.from_arrow(batch), options)
                    if has_text_features:
                        tally.units += _units_in(batch, labels, model)
                tally.add(scores)
                table = _without_batch_metadata(scores.to_arrow())
                if writer is None:
                    texts = [each.name for each in table.schema if is_text(each.type)]
                    writer = stack.enter_context(pq.ParquetWriter(path, table.schema, use_dictionary=texts))
                writer.write_table(table)
    except OSError as error:
        raise ClusterError(
            f"A worker cannot write the scores: {quoted(error, 300)}. "
            "Every worker needs the output's parent folder at the same path, with room and the right to write."
        ) from error
    return tally


def _units_in(batch: pa.Table, labels: Sequence[str], model: Model) -> list[tuple[str, str]]:
    """Return the name and the unit of each feature whose cells are written with one, such as `12 kg`."""
    table = model.read_settings.applied_to(Table.from_arrow(batch))
    features = match_features(table, model.features, reserved=labels, positional=model.positional)
    return [(name, reading.unit) for name, reading in features.readings.items() if reading.unit]


def _without_batch_metadata(table: pa.Table) -> pa.Table:
    metadata = {name: text for name, text in table.schema.metadata.items() if name not in _BATCH_METADATA}
    return table.replace_schema_metadata(metadata)


def _summary(tallies: Sequence[_Tally], n_rows: int, model: Model) -> dict[str, Any]:
    """Add the partitions' tallies up, into the metadata and the notes of the whole dataset."""
    metadata = tallies[0].metadata
    counts = sum((each.counts for each in tallies), Counter[str]())
    units = dict.fromkeys(pair for each in tallies for pair in each.units)
    all_notes = (
        *(on_unit(name, unit) for name, unit in units),
        *notes.on_stray_rows(counts["stray"], model.group_by or ""),
        *notes.on_gaps(counts["partial"], counts["empty"]),
        *notes.on_flagged_share(counts["flagged"], n_rows, metadata["alpha"]),
    )
    return metadata | {"n_rows": n_rows, "n_outliers": counts["flagged"], "notes": notes.by_urgency(all_notes)}
