import pytest

from app.cli import main
from app.cli.arguments import as_flag, parse


@pytest.mark.parametrize(
    ("option", "flag"),
    [
        ("incomplete=use", "--incomplete use"),
        ("header=false", "--header false"),
        ("series=true", "--series"),
        ("group_by", "--group-by"),
        ("features=", "--features"),
    ],
)
def test_an_option_is_spelled_as_its_flag(option, flag):
    assert as_flag(option) == flag


@pytest.mark.parametrize("option", ["incomplete=use", "header=false", "series=true", "skip_rows=2"])
def test_a_spelled_option_can_be_typed(option):
    assert parse(["detect", "x.csv", *as_flag(option).split()]).raw_options == (tuple(option.split("=")),)


def test_a_remedy_names_flags(tmp_path, rng, capsys):
    rows = [f"{a},{b}" for a, b in rng.normal(size=(50, 2))]
    (tmp_path / "x.csv").write_text("\n".join(["a,b", *rows, "1,"]))
    assert main(["fit", str(tmp_path / "x.csv"), "--method", "classical"]) == 0
    assert "Use such rows with --incomplete use, or leave a column out with --exclude." in capsys.readouterr().err
