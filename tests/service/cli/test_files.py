import io
import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest
from pytest import approx

from app.cli import main
from tests.servers import MAHAL, ROOT, environment, mahal, ok
from tests.terminals import run_on_terminal

PUMPS = ROOT / "examples/pumps.csv"


def test_a_pipe_gets_plain_data_and_the_services_scores(server):
    result = mahal("detect", "-", "--id", "reading", "--support-fraction", "0.8", stdin=PUMPS.read_bytes())
    frame, want = pd.read_csv(io.BytesIO(result.stdout)), server.detect(PUMPS.read_bytes(), support_fraction=0.8)
    assert frame["p_value"].tolist() == approx(want["p_value"]) and frame["id"][0] == "R001"
    assert b"'site' holds text" in result.stderr


def test_a_fitted_document_scores_alike_here_and_in_the_service(server, tmp_path):
    assert mahal("fit", PUMPS, "--group-by", "site", "-o", tmp_path / "model.json").returncode == 0
    assert mahal("score", tmp_path / "model.json", PUMPS, "-o", tmp_path / "scores.parquet").returncode == 0
    stored = ok(server.put(json.loads((tmp_path / "model.json").read_text())), 201)
    assert (
        pd.read_parquet(tmp_path / "scores.parquet")["distance"].tolist()
        == server.score(stored, PUMPS.read_bytes())["distance"]
    )


def test_a_terminal_gets_the_flagged_rows_and_why_with_names_as_text(tmp_path):
    (tmp_path / "a.csv").write_text(PUMPS.read_text().replace("R088", "[red]\x1b[2J"))
    ours, theirs = pty.openpty()
    command = [MAHAL, "detect", tmp_path / "a.csv", "--id", "reading", "--top", "1"]
    subprocess.run(command, stdout=theirs, env=os.environ | {"COLUMNS": "150"}, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "of 200 rows flagged" in shown and r"[red]\x1b[2J" in shown and "is 18.5, expected" in shown


def on_a_terminal(*arguments):
    return run_on_terminal([MAHAL, *arguments], env=os.environ | {"TERM": "dumb"})[1]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_control_characters_are_escaped_on_a_terminal_alone(tmp_path, form):
    (tmp_path / "a.csv").write_text(PUMPS.read_text().replace("R088", "a\x1b[2J\x9b2J"), "utf-8")
    arguments = "detect", tmp_path / "a.csv", "--id", "reading", "--format", form
    assert r"a\u001b[2J\u009b2J" in on_a_terminal(*arguments)
    assert "\x9b2J" in mahal(*arguments).stdout.decode()


def test_an_error_does_not_command_the_terminal(tmp_path):
    (tmp_path / "a.csv").write_text("a\x1b[2J,b\n" + "1,2\n" * 9 + "oops,3\n1,2\n")
    shown = on_a_terminal("detect", tmp_path / "a.csv")
    assert "oops" in shown and "\x1b[2J" not in shown


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["detect", "absent.csv"], "No such file"),
        (["detect", PUMPS, "--alpha", "2"], "less than 1"),
        (["detect", PUMPS, "--alhpa", "2"], "--help"),
        (["detect", PUMPS, "-o", "scores.docx"], "no format"),
        (["detect", "kept.csv", "-o", "kept.csv"], "also an input"),
        (["detect", PUMPS, "--features", "site", "-o", "kept.csv"], "'north'"),
        (["fit", PUMPS, "-o", "absent/model.json"], "no folder"),
        (["score", PUMPS, PUMPS], "not JSON"),
        (["serve", "--port", "0", "--database", "memory", "--workers", "2"], "one worker"),
        (["serve", "--port", "0", "--database", "sqlite:///kept.csv"], "kept.csv"),
    ],
)
def test_errors_are_one_line_and_cost_no_file(tmp_path, monkeypatch, capfd, arguments, words):
    (tmp_path / "kept.csv").write_bytes(PUMPS.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", environment())  # `serve` writes to it.
    with pytest.raises(SystemExit) as ending:
        sys.exit(main(list(map(str, arguments))))
    printed = capfd.readouterr()
    (line,) = printed.err.splitlines()
    assert ending.value.code and words in line and not printed.out
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [PUMPS.read_bytes()]


def loaded_by(module):
    listing = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", listing], text=True).split())


@pytest.mark.parametrize(
    "module, heavy",
    [
        ("app.cli", "numpy"),
        ("app.cli.files", "sqlalchemy scipy.ndimage"),
        ("app.main", "sklearn matplotlib dask pandas"),
    ],
)
def test_heavy_libraries_load_only_when_needed(module, heavy):
    assert not set(heavy.split()) & loaded_by(module)


def test_the_command_loads_scipy_linalg_only_if_scipy_special_does():
    # SciPy 1.18 imports it with the special functions, which every score needs.
    assert "scipy.linalg" not in loaded_by("app.cli.files") - loaded_by("scipy.special")


def test_a_terminal_gets_the_episodes_of_a_series(tmp_path, rng, monkeypatch):
    monkeypatch.setenv("COLUMNS", "150")
    log = pd.DataFrame(rng.normal(size=(900, 2)), columns=["[red]\x1b[2J", "b"])
    log.iloc[[300, 600], 0] = 40, 90
    log.assign(at=pd.date_range("2024-03-04", periods=900, freq="min")).to_csv(tmp_path / "a.csv", index=False)
    shown = on_a_terminal("detect", tmp_path / "a.csv", "--time", "at", "--top", "1")
    assert "episodes in 900 rows" in shown and "These are the worst 1." in shown and "\x1b[2J" not in shown
    assert "is 90" in " ".join(shown.split()) and "is 40" not in shown and "2024-03-04" in shown


def test_a_terminal_shows_kept_columns():
    shown = on_a_terminal("detect", PUMPS, "--keep", "reading", "--top", "1")
    assert "reading" in str(shown) and "R088" in str(shown)
