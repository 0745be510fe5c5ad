"""Run `mahal fit` and `mahal score` on a Dask cluster, when `--cluster` is given."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.cli import terminal
from app.settings import Settings
from mahal import Model
from mahal.errors import InvalidOptionError
from mahal.options import FitOptions, ScoreOptions

try:
    from app.cluster import fitting, scoring
    from app.cluster.dataset import Dataset
    from app.cluster.listing import parquet_files
    from app.cluster.options import NO_SERIES, require_supported
    from app.cluster.output import Output
    from app.cluster.workers import Workers, connect
except ModuleNotFoundError as error:
    raise InvalidOptionError(
        f"--cluster needs Dask ({error}). Install the extra, in a clone: pip install '.[cluster]'."
    ) from error


def fit_on_cluster(arguments: Namespace) -> Model:
    """Fit a model to a folder of Parquet files."""
    options = FitOptions.parse(arguments.raw_options)
    require_supported(options)
    with _open_dataset(arguments) as (dataset, workers):
        return fitting.fit(dataset, options, workers, Settings.from_environment().cluster_sample_rows)


def score_on_cluster(arguments: Namespace, model: Model) -> None:
    """Score a folder of Parquet files into another folder, and print the summary."""
    options = ScoreOptions.parse(arguments.raw_options)
    require_supported(options)
    if model.is_series or arguments.stream is not None:
        raise InvalidOptionError(f"Series models and streams are not supported with --cluster. {NO_SERIES}.")
    if arguments.output in (None, "-"):
        raise InvalidOptionError("With --cluster the scores are a folder of Parquet files. Name it with -o.")
    output = Output(Path(arguments.output).resolve(), arguments.overwrite)
    output.require_apart_from(Path(arguments.file))
    output.require_free()
    with _open_dataset(arguments) as (dataset, workers):
        summary = scoring.score(model, dataset, options, output, workers)
    print("{n_outliers:,} of {n_rows:,} rows flagged at alpha {alpha:g} ({cutoff}).".format_map(summary))
    terminal.show_notes(summary["notes"])


@contextmanager
def _open_dataset(arguments: Namespace) -> Iterator[tuple[Dataset, Workers]]:
    """Connect to the cluster, and yield the input as a dataset with the workers that can read it."""
    if arguments.file == "-":
        raise InvalidOptionError("Workers cannot read standard input. Name a folder of Parquet files.")
    files = parquet_files(Path(arguments.file))  # A mistyped path should not wait for a cluster to start.
    for name in "distributed", "distributed.client":
        logging.getLogger(name).setLevel(logging.CRITICAL)  # Failures reach the user as one-line errors.
    with connect(arguments.cluster, terminal.progress) as workers:
        yield Dataset.open(files, workers), workers
