"""The manual says what the product does."""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from pytest import approx
from scipy.spatial.distance import cdist
from scipy.stats import chi2

import mahal
from app.api.http.problems import STATUSES
from app.api.options import PageOptions, StoredUpdateOptions
from app.settings import Settings
from examples import generate
from mahal import options
from tests.prometheus import program, prometheus
from tests.servers import ROOT, Server, environment
from tests.terminals import run_on_terminal

NUMBER = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(script, folder):
    """What a terminal shows, since `mahal` writes a table for people there, and CSV to a pipe."""
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    variables = environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    variables |= {"TERM": "dumb", "COLUMNS": "100", "LINES": "25", "LC_ALL": "C", "PYTHONUTF8": "1"}
    code, shown = run_on_terminal(["sh", "-ec", script], cwd=folder, env=variables)
    assert code == 0, shown
    return COLOUR.sub("", shown)


def follow(page, folder, url="localhost:8000", alerts="localhost:9090"):
    """Runs the page's commands, and compares all that they print but the spacing."""
    sessions = blocks(page, "console")
    assert sessions
    for session in sessions:
        lines = session.replace("localhost:8000", url).replace("localhost:9090", alerts).splitlines()
        printed = run("\n".join(line[2:] for line in lines if line.startswith("$ ")), folder)
        shown = "\n".join(line for line in lines if not line.startswith("$ "))
        assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
        assert list(map(float, NUMBER.findall(printed))) == approx(list(map(float, NUMBER.findall(shown))), abs=0)


def cells(workbook):
    return list(openpyxl.load_workbook(workbook).worksheets[0].values)


def test_the_commands_print_what_the_pages_show(tmp_path):
    make_run = [
        "sh",
        "-c",
        f'exec $(make -sn -C "{ROOT}" -o "{sys.prefix}/.service" run VENV="{sys.prefix}") "$@"',
        "-",
    ]
    with Server(command=make_run) as server:
        for page in "README.md", "docs/tutorials/machine.md":
            follow(page, tmp_path, server.url)
        assert "flow is 16.3" in (tmp_path / "tuesday.html").read_text()
        (client,) = blocks("docs/api.md", "python")
        script = client.replace("localhost:8000", f"127.0.0.1:{server.port}")
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[False  True]\n"


@pytest.mark.external
def test_a_retrained_model_raises_an_alert_in_prometheus(tmp_path):
    with Server(metrics_key="secret") as server, prometheus(tmp_path / "prometheus", server.port, "secret") as address:
        follow("docs/deployment.md", tmp_path, server.url, address)


@pytest.mark.external
def test_the_alert_rules_pass_their_cases():
    result = subprocess.run([program("promtool"), "test", "rules", ROOT / "tests/alerts.yml"], capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/tutorials/spss-and-r.md"])
def test_python_gives_what_the_pages_show(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    session = doctest.DocTestParser().get_doctest("".join(blocks(page, "pycon")), {}, page, None, 0)
    failed, attempted = doctest.DocTestRunner().run(session)
    assert attempted and not failed


def test_the_spreadsheet_tutorial_finds_the_planted_errors(tmp_path):
    follow("docs/tutorials/spreadsheet.md", tmp_path)
    names, *rows = cells(tmp_path / "to-check.xlsx")
    assert {"sheet_row", "reason"} < set(names)
    flagged = [row[names.index("patient")] for row in rows if row[names.index("reason")]]
    assert flagged == ["P041", "P113", "P188", "P201"]
    sheet = openpyxl.load_workbook(tmp_path / "to-check.xlsx").worksheets[0]
    assert "height is 1.71, probably 171" in [cell.comment.text for row in sheet for cell in row if cell.comment]


def test_the_survey_tutorial_gives_the_textbooks_numbers(tmp_path):
    follow("docs/tutorials/spss-and-r.md", tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    rows = np.loadtxt(ROOT / "examples/survey.csv", delimiter=",", skiprows=1)[:, 1:]
    squares = cdist(rows, [rows.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))[:, 0] ** 2
    assert scores["distance_squared"] == approx(squares, rel=1e-9)
    assert scores["p_value"] == approx(chi2.sf(squares, 4), rel=1e-6, abs=0)
    assert list(mahal.detect(rows, alpha=0.001).outliers + 1) == [37, 102, 137]


def test_the_example_files_are_what_their_script_writes(tmp_path):
    generate.main(tmp_path)
    for written in tmp_path.iterdir():
        read = cells if written.suffix == ".xlsx" else Path.read_text
        assert read(written) == read(ROOT / "examples" / written.name), written.name


def test_the_command_line_examples_run(tmp_path):
    assert '"n_rows":200' in run(blocks("docs/cli.md", "sh")[0], tmp_path)
    assert {"report.html", "model.json", "scores.parquet"} < {each.name for each in tmp_path.iterdir()}


def test_every_setting_option_and_error_is_documented():
    deployment, api = ((ROOT / "docs" / page).read_text() for page in ("deployment.md", "api.md"))
    assert [name for name in Settings.model_fields if f"`MAHAL_{name.upper()}`" not in deployment] == []
    kinds = options.DetectOptions, options.EvaluateOptions, StoredUpdateOptions, PageOptions
    names = [name for kind in kinds for name in kind.model_fields] + [error.code for error in STATUSES]
    assert [name for name in names if f"`{name}`" not in api] == []


def test_links_lead_somewhere():
    for page in ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md"):
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                assert re.search(rf"(?im)^#+ {anchor.replace('-', '[ -]')}$", target.read_text()), (page.name, anchor)


def test_the_example_density_takes_one_folder_and_one_name(tmp_path):
    shutil.copytree(ROOT / "mahal", tmp_path / "mahal")
    (folder := tmp_path / "mahal/densities/diagonal").mkdir()
    (folder / "__init__.py").write_text(blocks("docs/architecture.md", "python")[0])
    table = tmp_path / "mahal/options.py"
    table.write_text(table.read_text().replace("Method = Literal[", 'Method = Literal["diagonal", '))
    script = """if True:
        import mahal
        rows = [[0, 0], [2, 4]] * 10 + [[1, 2]]
        model = mahal.load(mahal.fit(rows, method="diagonal").to_json())
        scores = model.score([[1, 12]])
        assert (model.method, scores.distance[0], scores.reasons) == ("diagonal", 5, ["x2 is 12, expected 2"])
        report = scores.encode("html").decode()
        assert "Each column is judged by itself" in report and "not fitted" not in report
        for pooled in False, True:
            grouped = [[*row, group] for group in (1, 2) for row in rows]
            fitted = mahal.detect(grouped, method="diagonal", group_by="x3", pooled=pooled).model
            assert mahal.load(fitted.to_json()).score([[1, 2], [1, 30]]).outliers.tolist() == [1]
        try:
            model.update(rows)
        except mahal.MahalError as error:
            print(error)
    """
    refusal = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert refusal.startswith("This model cannot be updated. Its method, diagonal, does not offer that.")
