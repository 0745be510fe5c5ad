import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from app.cli import main
from tests import shortcuts


@pytest.fixture
def series(tmp_path, monkeypatch, rng):
    """Writes a model and two batches. Gives the p-values of those as one batch."""
    monkeypatch.chdir(tmp_path)
    rows = rng.normal(size=(320, 2)).cumsum(axis=0)
    (model := shortcuts.fit(rows[:300], series=True)).save("model.json")
    for name, batch in ("first.json", rows[300:310]), ("second.json", rows[310:]):
        Path(name).write_text(json.dumps(batch.tolist()))
    return shortcuts.score(model, rows[300:]).p_value


def test_a_file_carries_the_stream_between_runs(series):
    def score(batch):
        assert main(["score", "model.json", batch, "--stream", "state", "-o", "out.json"]) == 0
        return json.loads(Path("out.json").read_text())

    first, second = score("first.json"), score("second.json")
    assert np.array(first["p_value"] + second["p_value"]) == approx(series)
    assert second["stream_row"] == 10 and score("second.json") | {"notes": []} == second | {"notes": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("score model.json first.json --stream model.json", "also an input"),
        ("score model.json first.json --stream out.csv -o out.csv", "also an input"),
        ("score model.json first.json --stream absent/state", "no folder"),
        ("score model.json first.json --stream .", "no file"),
        ("score model.json first.json --stream second.json", "stream"),
        ("score model.json data -o out --cluster local", "not supported with --cluster"),
        ("fit data --series --cluster local", "series=true is not supported with --cluster"),
        ("fit data --time at --cluster local", "time is not supported with --cluster"),
    ],
)
def test_a_refusal_changes_no_file(series, capsys, arguments, cause):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert main(arguments.split()) == 1
    assert cause in capsys.readouterr().err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
