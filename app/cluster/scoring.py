"""Dataset → a folder of scores, with a file for each partition."""

from collections import Counter
from collections.abc import Iterator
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
from mahal.errors import ClusterError, quoted
from mahal.notes import Note
from mahal.options import ScoreOptions
from mahal.tables import Table, is_text, write_json

# What differs from batch to batch is in the folder's summary alone, so that all files have one schema.
_VARYING = {b"n_rows", b"n_outliers", b"notes"}


@dataclass
class _Tally:
    """What the summary needs to know of a partition's scores."""

    metadata: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    units: list[Note] = field(default_factory=list)

    def add(self, scores: Scores) -> None:
        self.metadata = scores.metadata()
        self.units += [note for note in scores.notes if note.code == "unit_in_cells"]
        gaps, unscored = np.isnan(scores.require_rows().values), ~scores.is_scored
        empty = gaps.all(axis=1)
        masks = {"partial": gaps.any(axis=1) & ~unscored, "empty": empty, "stray": unscored & ~empty}
        self.counts.update({name: int(mask.sum()) for name, mask in masks.items()}, flagged=scores.n_outliers)


def score(model: Model, dataset: Dataset, options: ScoreOptions, output: Output, workers: Workers) -> dict[str, Any]:
    """Writes the scores, and returns their summary."""
    schema = _schema(model, dataset, options)
    digits = max(5, len(str(len(dataset.partitions))))
    files = {f"scores-{each.number:0{digits}}.parquet": each for each in dataset.partitions}
    with output.draft() as draft:
        jobs = [(partition, draft / name) for name, partition in files.items()]
        tallies = workers.map("Scoring", partial(_write, schema=schema, model=model, options=options), jobs)
        counts, metadata = sum((each.counts for each in tallies), Counter[str]()), tallies[0].metadata
        units = dict.fromkeys(note for each in tallies for note in each.units)
        summary = metadata | {
            "n_rows": dataset.n_rows,
            "n_outliers": counts["flagged"],
            "notes": (*units, *_notes(counts, dataset.n_rows, metadata["alpha"], model)),
            "files": [
                {"scores": name, "source": str(each.path), "first_row": each.rows.start, "n_rows": len(each.rows)}
                for name, each in files.items()
            ],
        }
        (draft / SUMMARY).write_bytes(write_json(summary))
    return summary


def _schema(model: Model, dataset: Dataset, options: ScoreOptions) -> pa.Schema:
    """The columns to read."""
    header = dataset.header()
    labels = dataset.named([*options.label_columns, *(model.group_columns if model.has_groups(header) else [])])
    if model.positional and any(header.find(name) is None for name in model.features):
        return dataset.schema(
            [name for name in dataset.kinds if name in labels or name not in dataset.keys], labels=labels
        )
    names = [*dataset.named(model.features), *labels]
    dataset.require(names)
    return dataset.schema(names, labels=labels)


def _write(job: tuple[Partition, Path], schema: pa.Schema, model: Model, options: ScoreOptions) -> _Tally:
    (partition, path), tally, writer = job, _Tally(), None
    try:
        with ExitStack() as stack:
            for first_row, batch in partition.batches(schema):
                with partition.blamed(first_row):
                    scores = model.score(Table.from_arrow(batch), options)
                tally.add(scores)
                table = scores.to_arrow()
                metadata = table.schema.metadata.items()
                table = table.replace_schema_metadata({name: text for name, text in metadata if name not in _VARYING})
                texts = [each.name for each in table.schema if is_text(each.type)]
                writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema, use_dictionary=texts))
                writer.write_table(table)
    except OSError as error:
        raise ClusterError(
            f"A worker cannot write the scores: {quoted(error, 300)}. "
            "Every worker needs the output's parent folder at the same path, with room and the right to write."
        ) from error
    return tally


def _notes(counts: Counter[str], n_rows: int, alpha: float, model: Model) -> Iterator[Note]:
    yield from notes.on_stray_rows(counts["stray"], model.group_by or "")
    yield from notes.on_gaps(counts["partial"], counts["empty"])
    yield from notes.on_flagged_share(counts["flagged"], n_rows, alpha)
