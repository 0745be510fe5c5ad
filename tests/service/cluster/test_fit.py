import numpy as np
import pyarrow as pa
import pytest
from scipy.linalg import eigvalsh

import mahal
from app.cluster.workers import Workers
from tests.library import real
from tests.service.cluster.folders import SAMPLE_ROWS, N, fit_alone, fit_folder, normal_columns, save, save_split

CLASSICAL = "--method", "classical"


def assert_textbook(model, rows):
    assert model["n_rows"] == len(rows)
    np.testing.assert_allclose(model["mean"], rows.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(model["covariance"], np.cov(rows.T), rtol=1e-9, atol=1e-12)


def assert_alike(model, alone, tolerance=0.01):
    """The sample alone would be off by several times this."""
    assert (model["features"], model["rank"], model["n_rows"]) == (alone["features"], alone["rank"], alone["n_rows"])
    assert [note["code"] for note in model["notes"]] == [note["code"] for note in alone["notes"]]
    own, other = np.array(model["covariance"]), np.array(alone["covariance"])
    spread = np.sqrt(other.diagonal()) + 1e-9
    assert (np.abs(np.subtract(model["mean"], alone["mean"])) < tolerance * spread).all()
    assert (np.abs(own - other) < tolerance * np.outer(spread, spread)).all()
    assert model["threshold"] == pytest.approx(alone["threshold"], rel=1e-3)


def test_a_classical_fit_is_the_textbook_one_in_one_pass(run, rng, monkeypatch):
    passes, original = [], Workers.map

    def watched(self, name, task, items):
        passes.extend([name] if items else [])
        return original(self, name, task, items)

    monkeypatch.setattr(Workers, "map", watched)
    save_split(columns := normal_columns(rng))
    model = fit_folder(run, *CLASSICAL)
    assert_textbook(model, np.column_stack(list(columns.values())))
    assert model["laws"] == fit_alone(columns, method="classical")["laws"]
    assert model["diagnostics"]["flagged_share"] == pytest.approx(0.025, abs=0.01)
    assert passes == ["Opening", "Reading"]


@pytest.mark.parametrize("method", ["mcd", "classical"])
def test_rows_that_fit_in_the_sample_give_the_very_same_document(run, rng, method):
    save_split(columns := normal_columns(rng, SAMPLE_ROWS))
    assert fit_folder(run, "--method", method) == fit_alone(columns, method=method)


def test_gaps_and_fill_values_are_left_out_and_counted(run, rng):
    columns = normal_columns(rng)
    columns["a"][:4000] = np.nan  # All of two files.
    columns["b"][[9000, 20_000, 39_999]] = 1e30, -1e300, np.inf
    save_split(columns)
    model = fit_folder(run, *CLASSICAL)
    assert_textbook(model, np.delete(np.column_stack(list(columns.values())), [*range(4000), 9000, 20_000, 39_999], 0))
    assert model["notes"] == fit_alone(columns, method="classical")["notes"]


@pytest.mark.parametrize("method", ["mcd", "classical"])
def test_complete_rows_are_found_however_rare(run, rng, method):
    columns = normal_columns(rng)
    columns["a"][:-60] = columns["b"][:-200] = np.nan
    save_split(columns)
    model = fit_folder(run, "--method", method, "--features", "a,b,c")
    assert_alike(model, fit_alone(columns, method=method), 0.1)


@pytest.mark.parametrize(("share", "fraction"), [(0, None), (0.1, None), (0.3, None), (0.3, 0.5), (0, 1.0)])
def test_mcd_resists_whole_files_of_outliers(run, rng, share, fraction):
    columns = normal_columns(rng)
    columns["b"][: int(share * N)] += 15
    save_split(columns)
    model = fit_folder(run, *(["--support-fraction", fraction] if fraction else []))
    alone = fit_alone(columns, support_fraction=fraction)
    assert_alike(model, alone)
    assert model["mcd"]["support_size"] == pytest.approx(alone["mcd"]["support_size"], rel=0.05)
    assert eigvalsh(model["covariance"], alone["covariance"]) == pytest.approx(1, abs=0.02)


def test_sorted_rows_are_sampled_evenly(run, rng):
    table = pa.table(normal_columns(rng)).sort_by("a")
    save_split(table)
    assert_alike(fit_folder(run), fit_alone(table))


def test_degenerate_columns_behave_as_on_one_machine(run, rng):
    columns = normal_columns(rng)
    columns |= {"on": 1.0 * (rng.random(N) < 0.3), "fixed": np.full(N, 7.0), "total": columns["b"] + columns["c"]}
    save_split(columns)
    assert_alike(fit_folder(run), fit_alone(columns))


@pytest.mark.parametrize(("method", "rank"), [("mcd", 3), ("classical", 5)])
def test_exceptions_too_rare_for_the_sample(run, rng, method, rank):
    columns = normal_columns(rng)
    columns |= {"alarm": np.zeros(N), "total": columns["b"] + columns["c"]}
    columns["alarm"][12_345] = 1
    columns["total"][np.argmin(np.abs(columns["b"]) + np.abs(columns["c"] + 5) + np.abs(columns["a"] - 1e6))] += 500
    save_split(columns)
    model = fit_folder(run, "--method", method)
    assert model["rank"] == rank
    assert_alike(model, fit_alone(columns, method=method))


def test_a_table_that_hardly_varies(run):
    save_split(columns := {"a": 1.0 * (np.arange(N) == 12_345), "b": np.ones(N)})
    assert_alike(fit_folder(run), fit_alone(columns))
    assert "Nothing varies: all 40,000" in run("fit", "data", "--features", "b")


def test_columns_are_chosen_as_on_one_machine(run, rng):
    labels = {"row": np.arange(N), "site": ["north"] * N, "time": np.arange(N) // 3, "void": pa.nulls(N, pa.float64())}
    save_split(columns := labels | normal_columns(rng))
    for flags, options in [
        ((), {}),
        (("--exclude", "B"), {"exclude": "B"}),
        (("--features", "c,row"), {"features": "c,row"}),
    ]:
        model, alone = fit_folder(run, *CLASSICAL, *flags), fit_alone(columns, method="classical", **options)
        assert (model["features"], model["notes"]) == (alone["features"], alone["notes"])
        assert_textbook(model, np.column_stack([columns[name] for name in model["features"]]))
    assert "no column 'd'" in run("fit", "data", "--exclude", "d")
    assert "Choose one" in run("fit", "data", "--features", "a,b", "--exclude", "a")


def test_files_may_differ_in_order_type_and_letter_case(run, rng):
    rows = rng.integers(0, 100, (9000, 2)).astype(float)
    a, b = rows.T
    save("data/1.parquet", {"a": a[:3000], "b": b[:3000].astype(np.int16)})
    save("data/2.parquet", {"B": b[3000:6000].astype(np.float32), "a": a[3000:6000].astype(str), "extra": ["x"] * 3000})
    save("data/3.parquet", {"a": a[6000:].astype(np.uint64), "b": b[6000:]})
    save("data/4.parquet", {"a": pa.nulls(5), "b": [1.0] * 5})
    save("data/5.parquet", {"other": pa.nulls(0)})
    assert_textbook(fit_folder(run, *CLASSICAL), rows)


def test_pandas_indexes_and_folder_names_are_not_features(run, rng):
    frame = pa.table(normal_columns(rng) | {"line": rng.integers(1, 4, N)}).to_pandas()
    frame.set_index(rng.normal(size=N)).to_parquet("data", partition_cols=["line"])
    model = fit_folder(run, *CLASSICAL)
    assert model["features"] == ["a", "b", "c"]
    assert [note["columns"] for note in model["notes"]] == [["line"], ["__index_level_0__"]]
    assert_textbook(fit_folder(run, *CLASSICAL, "--features", "b,line"), frame[["b", "line"]].to_numpy())


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_skewed_rows_get_the_model_of_one_machine(run, rng, gaps):
    columns = dict(zip("abc", real.with_gaps(rng, np.exp(real.bell(rng, N, 3)), gaps).T.copy(), strict=True))
    save_split(columns)
    model, new = fit_folder(run), np.exp(real.bell(rng, 20_000, 3))
    own, alone = (mahal.load(each).score(new) for each in (model, fit_alone(columns)))
    assert (model["method"], len(model["transforms"])) == ("student", 3) and model["n_rows"] > 0.99 * N
    # The cutoff rests on the cluster's sample alone, so it is less exact than one machine's.
    assert 0.018 < own.is_outlier.mean() < 0.04 and np.corrcoef(own.distance, alone.distance)[0, 1] > 0.99


@pytest.mark.parametrize("code, flags", [(-9999, ()), (-77, ("--missing=-77",))])
def test_missing_codes_are_left_out_of_every_partition(run, rng, code, flags):
    columns = normal_columns(rng)
    rows = np.column_stack(list(columns.values()))[3000:]
    columns["b"][:3000] = code
    save_split(columns)
    assert_textbook(fit_folder(run, *CLASSICAL, *flags), rows)
