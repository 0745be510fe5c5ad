"""The manual says what the product does."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pytest import approx

from app.api.options import PageOptions
from app.api.problems import STATUSES
from app.settings import Settings
from mahal import options
from tests.servers import ROOT, Server

NUMBER = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(script, folder):
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment, text=True)


def test_the_commands_print_what_the_pages_show(tmp_path):
    make_run = [
        "sh",
        "-c",
        f'exec $(make -sn -C "{ROOT}" -o "{sys.prefix}/.service" run VENV="{sys.prefix}") "$@"',
        "-",
    ]
    with Server(command=make_run) as server:
        for block in (
            each for page in ("README.md", "docs/series.md", "docs/deployment.md") for each in blocks(page, "console")
        ):
            lines = block.replace("localhost:8000", server.url).splitlines()
            printed = run("\n".join(line[2:] for line in lines if line.startswith("$ ")), tmp_path).strip()
            shown = "\n".join(line for line in lines if not line.startswith("$ "))
            assert NUMBER.sub("", printed) == NUMBER.sub("", shown)
            assert list(map(float, NUMBER.findall(printed))) == approx(list(map(float, NUMBER.findall(shown))))
        (client,) = blocks("docs/api.md", "python")
        script = client.replace("localhost:8000", f"127.0.0.1:{server.port}")
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[False  True]\n"


def test_the_command_line_examples_run(tmp_path):
    assert '"n_rows":200' in run(blocks("docs/cli.md", "sh")[0], tmp_path)
    assert {"report.html", "model.json", "scores.parquet"} < {each.name for each in tmp_path.iterdir()}


def test_every_setting_option_and_error_is_documented():
    deployment, api = ((ROOT / "docs" / page).read_text() for page in ("deployment.md", "api.md"))
    assert [name for name in Settings.model_fields if f"`MAHAL_{name.upper()}`" not in deployment] == []
    kinds = options.DetectOptions, options.UpdateOptions, PageOptions
    names = [name for kind in kinds for name in kind.model_fields] + [error.code for error in STATUSES]
    assert [name for name in names if f"`{name}`" not in api] == []


def test_links_lead_somewhere():
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                assert re.search(rf"(?im)^#+ {anchor.replace('-', '[ -]')}$", target.read_text()), (page.name, anchor)


def test_the_example_estimator_takes_one_file_and_one_name(tmp_path):
    shutil.copytree(ROOT / "mahal", tmp_path / "mahal")
    (tmp_path / "mahal/covariance/diagonal.py").write_text(blocks("docs/architecture.md", "python")[0])
    table = tmp_path / "mahal/options.py"
    table.write_text(table.read_text().replace("Method = Literal[", 'Method = Literal["diagonal", '))
    script = """if True:
        import mahal
        model = mahal.load(mahal.fit([[0, 0], [2, 4]] * 10 + [[1, 2]], method="diagonal").to_json())
        print(model.method, model.score([[4, 10]], explain=True).distance)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "diagonal [5.]\n"
