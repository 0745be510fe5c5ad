from pathlib import Path

import numpy as np
import pytest

from app.cluster import partitions
from app.cluster.listing import parquet_files
from tests.service.cluster.folders import fit_folder, normal_columns, save, save_split


def test_only_visible_parquet_files_are_listed_and_each_once(tmp_path):
    wanted = ["000000_0", "day=2/x.PQ", "day=10/deep/x.parquet"]
    for name in [*wanted, ".hidden.parquet", "_temporary/x.parquet"]:
        save(tmp_path / name, {"a": [1]})
    for name in "_SUCCESS", "README", "model.json":
        (tmp_path / name).write_text("text")
    (tmp_path / "loop").symlink_to(tmp_path)
    keys = [{}, {"day": "2"}, {"day": "10"}]
    assert parquet_files(tmp_path) == [(tmp_path / name, each) for name, each in zip(wanted, keys, strict=True)]


def test_a_large_file_is_split_between_row_groups(tmp_path):
    save(tmp_path / "x.parquet", {"a": np.arange(75)}, row_group_size=10)
    found = partitions.partitions_of(tmp_path / "x.parquet", {}, cells=25)
    assert [each.rows for each in found] == [range(30), range(30, 60), range(60, 75)]
    batches = [(row, batch["a"].to_pylist()) for each in found for row, batch in each.batches(each.stored, cells=20)]
    assert batches == [(row, list(range(row, end))) for row, end in [(0, 20), (20, 30), (30, 50), (50, 60), (60, 75)]]


def test_a_single_file_will_do(run, rng):
    save("rows.parquet", normal_columns(rng, 5000))
    assert fit_folder(run, source="rows.parquet")["n_rows"] == 5000


def test_absent_input(run):
    assert "There is no 'data'" in run("fit", "data")
    Path("data").mkdir()
    assert "has no Parquet files" in run("fit", "data")
    assert "standard input" in run("fit", "-")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: b"", "as Parquet:"),
        (lambda content: content[:-20], "as Parquet:"),
        (lambda content: content[:4] + bytes(500) + content[504:], "as Parquet from row 0 on"),
    ],
)
def test_a_damaged_file_is_named(run, rng, damage, words):
    save_split(normal_columns(rng))
    path = Path("data/part.2.parquet")
    path.write_bytes(damage(path.read_bytes()))
    assert f"part.2.parquet' cannot be read {words}" in run("fit", "data")


@pytest.mark.parametrize("n", [500, 600_000], ids=["in the sample", "in a later batch"])
def test_a_bad_cell_is_named_by_file_and_row(run, rng, n):
    save("data/0.parquet", {"a": rng.normal(size=100), "b": rng.normal(size=100)})
    save("data/1.parquet", {"a": np.ones(n), "b": ["1.5"] * (n - 7) + ["about 12"] + ["2"] * 6})
    assert f"1.parquet': Column 'b' has the text 'about 12' in row {n - 7}." in run("fit", "data")


def test_a_file_without_a_feature_is_named(run, rng):
    save_split(normal_columns(rng))
    save("data/late.parquet", {"a": [1.0], "c": [2.0]})
    assert "late.parquet': The table has no column 'b'" in run("fit", "data")
    assert fit_folder(run, "--exclude", "b")["features"] == ["a", "c"]
