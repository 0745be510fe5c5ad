"""Folders of Parquet files, and what one machine makes of the same rows."""

from itertools import pairwise
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

import mahal
from mahal.options import FitOptions

SAMPLE_ROWS = 4000
N = 40_000
MIXING = [[2, 1, 0], [0, 1, 0.5], [0, 0, 3]]


def normal_columns(rng, n=N):
    return dict(zip("abc", (rng.normal(size=(n, 3)) @ MIXING + [1e6, 0, -5]).T.copy(), strict=True))


def save(path, columns, **how):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **how)


def save_split(columns, folder="data", cuts=(0.001, 0.1, 0.3, 0.8)):
    """Files of very unequal sizes."""
    table = pa.table(columns)
    for number, (start, end) in enumerate(pairwise(round(cut * len(table)) for cut in (0, *cuts, 1))):
        save(f"{folder}/part.{number}.parquet", table[start:end], row_group_size=5000)


def fit_alone(columns, **options):
    return orjson.loads(mahal.fit(pa.table(columns), FitOptions(**options)).to_json())


def fit_folder(run, *flags, source="data"):
    assert run("fit", source, "-o", "model.json", *flags) is None
    return orjson.loads(Path("model.json").read_bytes())
