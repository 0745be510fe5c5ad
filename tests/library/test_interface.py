"""`import mahal`, as a Python user sees it."""

import doctest
import json
import os
import subprocess
import sys
from importlib import import_module
from typing import get_type_hints

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import mahal
from mahal import keywords, options
from mahal.errors import InvalidOptionError, UnsupportedFormatError, UnusableDataError
from tests.servers import ROOT


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(120, 3)) * [1e-5, 1, 1e4], columns=list("abc"), index=np.arange(120) * 3 + 7)
    frame.loc[22, "a"], frame.loc[10, "b"] = 1e-3, np.nan
    return frame


FORMS = {
    "polars": lambda frame: pl.from_pandas(frame),
    "arrow": lambda frame: pa.Table.from_pandas(frame),
    "record batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "array": lambda frame: frame.to_numpy(),
    "object array": lambda frame: frame.to_numpy(object),
    "masked array": lambda frame: np.ma.masked_equal(frame.fillna(-1).to_numpy(), -1),
    "structured array": lambda frame: frame.to_records(index=False),
    "tuples": lambda frame: list(frame.itertuples(index=False)),
    "records": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "bytes": lambda frame: frame.to_csv(index=False).encode(),
}


@pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_same_scores(frame, form):
    assert mahal.detect(FORMS[form](frame)).distance == approx(mahal.detect(frame).distance)


@pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
def test_frames_come_back_with_their_index(frame):
    frame.loc[13] = np.nan
    scores = mahal.detect(frame, alpha=1e-6, explain=True)
    result = scores.to_pandas()
    assert list(frame[result.is_outlier].index) == [22] and result.cause[22] == "a"
    assert result.is_outlier[13] is pd.NA and np.isnan(result.distance[13])
    assert scores.model.whiten(frame).to_pandas().index.equals(frame.index)
    assert mahal.distances(frame.dropna(), to_rows=[0]).to_pandas().index.equals(frame.dropna().index)


def test_a_model_and_its_scores_are_saved_and_read_again(frame, tmp_path):
    frame = frame.dropna()
    frame.to_parquet(tmp_path / "rows.parquet", index=False)
    model = mahal.fit(tmp_path / "rows.parquet")
    model.save(tmp_path / "model.json")
    scores = mahal.load(str(tmp_path / "model.json")).score(frame[list("cab")])
    assert np.array_equal(scores.p_value, model.score(frame).p_value)
    scores.save(tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv").distance.to_numpy() == approx(scores.distance)
    scores.save(tmp_path / "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_one_row_may_be_a_list_a_record_or_a_row_of_a_frame(frame):
    model, row = mahal.fit(frame.dropna()), frame.loc[22]
    want = model.score(frame.loc[[22]]).distance
    for form in row.tolist(), row.to_numpy(), row.to_dict(), row, row[::-1]:
        assert model.score(form).distance == approx(want)


def test_labels_keep_their_values_and_dates_are_no_features(frame):
    frame = frame.dropna().assign(
        key=lambda own: 2**60 + np.arange(len(own)),
        site=lambda own: pd.Categorical(np.where(np.arange(len(own)) % 2, "north", "south")),
        when=pd.Timestamp("2026-01-01"),
    )
    with pytest.warns(mahal.NoteWarning, match="'when' holds dates") as caught:
        scores = mahal.detect(frame, id="key", group_by="site")
    assert caught[0].filename == __file__ and scores.features == tuple("abc")
    assert scores.id.to_pylist() == frame.key.tolist() and scores.group.to_pylist() == frame.site.tolist()


def test_explain_covers_rows_that_are_not_flagged():
    model = mahal.load({"mean": [0, 0], "covariance": np.array([[1, 0.5], [0.5, 1]])})
    (only,) = model.explain([[1, 0]])
    assert only["features"][0] == only["features"][0] | {"name": "x1", "value": 1, "expected": approx(0)}


def test_errors_are_the_services(frame):
    with pytest.raises(InvalidOptionError, match="Did you mean alpha"):
        mahal.detect(frame, alhpa=0.1)
    with pytest.raises(UnusableDataError, match="no column 'b'"):
        mahal.fit(frame.dropna()).score(frame[["a", "c"]])
    with pytest.raises(UnsupportedFormatError, match="not a table"):
        mahal.detect(object())


@pytest.mark.parametrize("use", ["Table", "Fit", "Score", "Detect", "Update", "Drift", "Metric"])
def test_the_keywords_are_the_options(use):
    typed, parsed = getattr(keywords, f"{use}Keywords"), getattr(options, f"{use}Options")
    assert set(get_type_hints(typed)) == set(parsed.model_fields) - {"format", "model", "version"}


def test_it_changes_nothing_in_the_process_and_loads_no_service(tmp_path):
    (tmp_path / "app.py").write_text("raise SystemExit('the library imported app')")
    script = """if True:
        import json, os, sys
        before = dict(os.environ)
        import mahal
        at_import = set(sys.modules)
        mahal.detect([[row, row * row % 17] for row in range(40)])
        print(json.dumps([dict(os.environ) == before, "numpy" in at_import, sorted(sys.modules)]))
    """
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    is_unchanged, loads_numpy, modules = json.loads(printed)
    assert is_unchanged and not loads_numpy
    assert not {"fastapi", "httpx", "sqlalchemy", "matplotlib", "sklearn", "pandas"} & set(modules)


@pytest.mark.parametrize("module", ["", ".functions", ".model", ".scores", ".detector", ".client.client"])
def test_the_docstrings_examples(module, server):
    failed, attempted = doctest.testmod(import_module(f"mahal{module}"), extraglobs={"url": server.url})
    assert attempted and not failed


@pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
def test_the_manuals_examples(server, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/python.md").read_text().replace("http://localhost:8000", server.url).replace("```", "")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(doctest.DocTestParser().get_doctest(text, {}, "python.md", None, 0))
    assert attempted and not failed
