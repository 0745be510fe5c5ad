import re
from pathlib import Path

import pytest

import mahal
from app.cli import main


def test_the_version_is_the_changelogs_newest_release(capsys):
    changelog = (Path(__file__).parents[3] / "CHANGELOG.md").read_text(encoding="utf-8")
    newest = re.search(r"^## (\d+\.\d+\.\d+)$", changelog, re.MULTILINE)[1]
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"mahal {newest}\n"
    assert mahal.__version__ == newest
