from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from app.cli import main
from tests.service.cluster.folders import N, fit_alone, normal_columns, save, save_split

SCORE = "score", "model.json", "data", "-o", "out"


@pytest.fixture(autouse=True)
def standard_model(run):
    Path("model.json").write_text('{"features": ["a", "b"], "mean": [0, 0], "covariance": [[1, 0], [0, 1]]}')


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_scores_keep_the_order_of_files_row_groups_and_batches(run, rng):
    a, b = rng.normal(size=(2, 1_200_000))
    ids = 2**62 + np.arange(len(a))
    table = pa.table({"b": b, "a": a, "key": ids})
    for number in range(11):
        save(f"data/part.{number}.parquet", table[10 * number : 10 * number + 10])
    save("data/part.11.parquet", table[110:], row_group_size=700_000)
    assert run(*SCORE, "--id", "key") is None
    scores, squares = pq.read_table("out"), a**2 + b**2
    np.testing.assert_array_equal(scores["id"], ids)
    np.testing.assert_allclose(scores["distance_squared"], squares)
    np.testing.assert_allclose(scores["p_value"], np.exp(-squares / 2), rtol=1e-8)
    summary = orjson.loads(Path("out/_SUCCESS").read_bytes())
    assert (summary["n_rows"], summary["n_outliers"]) == (len(a), (squares > stats.chi2.isf(0.025, 2)).sum())


@pytest.mark.parametrize("options", [{}, {"group_by": "site"}])
def test_scores_are_those_of_one_machine(run, rng, options):
    columns = normal_columns(rng) | {"site": rng.choice(["north", "south"], N), "tag": [f"{n:07}" for n in range(N)]}
    Path("model.json").write_bytes(orjson.dumps(fit_alone(columns, features="a,b,c", **options)))
    columns["a"][:100] = columns["b"][50:60] = columns["c"][55:60] = np.nan
    columns["site"][-3:] = "west"
    save_split(columns)
    save("whole.parquet", columns)
    flags = "--id", "tag", "--explain", "--alpha", "0.1"
    assert run(*SCORE, *flags) is None
    assert main(["score", "model.json", "whole.parquet", "-o", "alone.parquet", *flags]) == 0
    scores, alone = pq.read_table("out"), pq.read_table("alone.parquet")
    assert scores.schema == alone.schema
    for own, other in zip(scores.columns, alone.columns, strict=True):
        if pa.types.is_floating(own.type):
            np.testing.assert_allclose(own, other, rtol=1e-7)
        else:
            assert own == other
    notes = orjson.loads(Path("out/_SUCCESS").read_bytes())["notes"], orjson.loads(alone.schema.metadata[b"notes"])
    own, other = ([(note["code"], note["message"].split()[0]) for note in each] for each in notes)
    assert own == other


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([pa.array([7], pa.int32()), pa.array([2**62 + 1]), pa.nulls(1)], [7, 2**62 + 1, None]),
        ([pa.array(["007"]).dictionary_encode(), pa.array([8])], ["007", "8"]),
        ([pa.array([2**64 - 1], pa.uint64()), pa.array([-1])], [str(2**64 - 1), "-1"]),
    ],
)
def test_ids_of_different_types_get_one_schema_and_lose_nothing(run, ids, expected):
    for number, key in enumerate(ids):
        save(f"data/{number}.parquet", {"a": [number * 9.0], "b": [0], "key": key})
    assert run(*SCORE, "--id", "key", "--explain") is None
    first, *others = map(pq.read_schema, Path("out").glob("*.parquet"))
    assert all(first.equals(other, check_metadata=True) for other in others)
    assert pq.read_table("out")["id"].to_pylist() == expected


def test_a_folder_name_can_be_the_id(run):
    for site in "007", "__HIVE_DEFAULT_PARTITION__", "a%2Fb":
        save(f"data/site={site}/0.parquet", {"a": [1], "b": [2]})
    assert run(*SCORE, "--id", "site") is None
    assert pq.read_table("out")["id"].to_pylist() == ["007", None, "a/b"]


def test_a_model_without_names_matches_by_position(run):
    Path("model.json").write_text('{"mean": [0, 0], "covariance": [[1, 0], [0, 4]]}')
    save("data/0.parquet", {"a": [3], "b": [8]})
    save("data/1.parquet", {"b": [8], "a": [3]})
    assert run(*SCORE) is None
    assert pq.read_table("out")["distance"].to_pylist() == pytest.approx([5, 5])


def test_no_rows_give_an_empty_table(run):
    save("data/0.parquet", {"a": np.empty(0), "b": np.empty(0)})
    assert run(*SCORE) is None
    assert pq.read_table("out").shape == (0, 4)
    assert "no rows" in run("fit", "data")


def test_earlier_scores_are_replaced_only_when_asked_and_only_by_a_success(run):
    for number in range(3):
        save(f"data/{number}.parquet", {"a": [3], "b": [4]})
    Path("out").mkdir()
    assert run(*SCORE) is None
    save("data/2.parquet", {"a": ["broken"], "b": [4]})
    before = contents()
    assert "--overwrite" in run(*SCORE)
    assert "'broken'" in run(*SCORE, "--overwrite")
    assert "'broken'" in run(*SCORE[:-1], "new")
    assert contents() == before
    Path("data/2.parquet").unlink()
    assert run(*SCORE, "--overwrite") is None
    assert len(pq.read_table("out")) == 2
    assert sorted(each.name for each in Path().iterdir()) == ["data", "model.json", "out"]


def test_nothing_else_is_ever_replaced(run):
    save("data/0.parquet", {"a": [3], "b": [4]})
    assert run(*SCORE) is None
    save("out/scores-00001.parquet", {"mine": [1]})
    save("spark/part-00000.parquet", {"mine": [1]})
    Path("spark/_SUCCESS").touch()
    before = contents()
    for output, words in {
        "out": "not earlier scores",
        "spark": "not earlier scores",
        "spark/_SUCCESS": "is a file",
        "data/scores": "overlaps the input",
        ".": "overlaps the input",
        "absent/out": "no folder",
        "-": "Name it with -o",
    }.items():
        assert words in run(*SCORE[:-1], output, "--overwrite")
    assert contents() == before


def test_a_unit_in_the_cells_is_noted_once(run):
    for number in 1, 2:
        save(f"data/part.{number}.parquet", {"a": ["1 kg", "2 kg"], "b": [0.5, 0.1]})
    assert run(*SCORE) is None
    notes = orjson.loads(Path("out/_SUCCESS").read_bytes())["notes"]
    assert [note["message"] for note in notes] == ["Column 'a' is read as numbers in the unit 'kg'."]
