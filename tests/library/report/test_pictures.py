import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from mahal.errors import InvalidOptionError
from mahal.options import Chart, ScoreOptions
from mahal.report import charts
from mahal.report.findings import Findings
from tests.servers import MAHAL, ROOT, environment
from tests.shortcuts import correlated, detect, fit, known, score

HOSTILE = ['<img src=x style="a:b" onerror=a()>', "$x_1^$", "流量 \x01\ufffe\u202e]]>", "W" * 1000]


def spoiled(rows):
    rows[:, 0] += 1e12
    rows[:, 2], rows[:, 3] = 5, rows[:, 1] * 2
    rows[[1, 2, 3, 4, 5], [0, 0, 1, 1, 1]] = np.inf, -1e308, -np.inf, 1e30, np.nan
    rows[6] = np.nan
    return rows


def grouped(rng, count, size):
    a, b = correlated(rng, count * size + 1, 2).T.tolist()
    return {"a": a, "b": b, "g": [f"<{row % count}>" for row in range(count * size)] + ["lonely"]}


CASES = {
    "one feature": lambda rng: detect(rng.normal(size=(40, 1))),
    "wide": lambda rng: detect(rng.normal(size=(30, 500)), method="shrinkage"),
    "empirical": lambda rng: detect(correlated(rng, 200, 3), cutoff="empirical", lof=5),
    "groups": lambda rng: detect(grouped(rng, 3, 30), group_by="g", cutoff="chi2"),
    "many groups": lambda rng: detect(grouped(rng, 1000, 6), group_by="g", method="classical"),
    "spoiled": lambda rng: detect(spoiled(rng.normal(size=(80, 4)))),
    "constant": lambda rng: detect(np.column_stack([np.zeros(30), rng.normal(size=30)])),
    "broken": lambda rng: score(fit(spoiled(rng.normal(size=(80, 4)))), rng.normal(size=(9, 4))),
    "tiny": lambda rng: detect(correlated(rng, 40, 2) * 1e-100, alpha=1e-15),
    "no rows": lambda rng: score(known([0, 0], np.eye(2)), np.empty((0, 2))),
    "no scores": lambda rng: score(known([0, 0], np.eye(2)), [[np.nan, np.nan]]),
    "at the centre": lambda rng: score(known([0, 0], np.eye(2)), [[0, 0]], alpha=0.999999),
    "all flagged": lambda rng: score(known([0, 0], np.eye(2)), rng.normal(50, size=(3000, 2))),
}


def drawn(scores, form="svg", **options):
    return replace(scores, options=ScoreOptions(**options)).encode(form)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize("case", CASES)
def test_every_result_can_be_drawn(case, rng):
    scores = CASES[case](rng)
    unsuited = {"ellipse": case == "one feature", "dd": not scores.require_rows().is_training, "timeline": True}
    unsuited |= dict.fromkeys(["map", "profile"], True)
    for chart in get_args(Chart):
        if unsuited.get(chart):
            with pytest.raises(InvalidOptionError, match="Use "):
                drawn(scores, chart=chart)
        else:
            assert not {"n/a", "nan"} & set(texts(drawn(scores, chart=chart)))
    assert drawn(scores, "png").startswith(b"\x89PNG")
    assert f"{len(scores.outliers):,} of {len(scores.distance_squared):,} row".encode() in drawn(scores, "html")


def test_names_stay_text(rng):
    columns = dict(zip(HOSTILE, correlated(rng, 60, 4).T.tolist(), strict=True)) | {"id": ["<script>"] * 60}
    scores = detect(columns, id="id", alpha=0.3)
    assert {"$x_1^$", "<script>"} <= set(texts(drawn(scores, axes=HOSTILE[1:3])))
    assert drawn(scores, "png", chart="contributions")
    page = drawn(scores, "html").decode()
    assert "<img" not in page and "<script" not in page and "&lt;script&gt;" in page


def test_the_ellipse_is_on_the_features_at_fault_and_at_the_cutoff(rng):
    rows = correlated(rng, 300, 6)
    rows[0, 4] += 30
    rows[1, 2] -= 30
    scores = detect(rows)
    plot, gaussian = charts.ellipse(Findings(scores)), scores.model.population.density.gaussian
    assert (plot.x.label, plot.y.label) == ("x3", "x5")
    inverse = np.linalg.inv(gaussian.covariance[np.ix_([2, 4], [2, 4])])
    for curve, radius in zip(plot.curves, [0, 1, 2, scores.threshold_squared**0.5], strict=True):
        assert_allclose(cdist(np.c_[curve.x, curve.y], [gaussian.mean[[2, 4]]], "mahalanobis", VI=inverse), radius)


def test_qq_and_dd_hold_the_textbook_values(rng):
    rows = correlated(rng, 500, 3)
    findings = Findings(detect(rows, cutoff="chi2"))
    quantiles = stats.chi.ppf((stats.rankdata(findings.distances) - 0.5) / 500, 3)
    assert_allclose(charts.qq(findings).x.values, quantiles, rtol=1e-3)
    classical = cdist(rows, [rows.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))
    assert_allclose(charts.dd(findings).x.values, classical[:, 0])


def test_a_crowd_is_thinned_but_not_the_farthest(rng):
    rows = rng.normal(size=(100_000, 2))
    rows[:150] = 9
    svg = drawn(score(known([0, 0], np.eye(2)), rows))
    places = [(each.get("x"), each.get("y")) for each in ElementTree.fromstring(svg).findall(".//{*}use")]
    assert len(places) < 5000 and places.count(max(places, key=lambda place: float(place[0]))) == 150


@pytest.mark.parametrize(
    "options", [{"axes": ["x1"]}, {"axes": ["x1", "X1"]}, {"axes": ["x1", "z"]}, {"row": 2}, {"row": 1}]
)
def test_impossible_choices_are_refused(options):
    with pytest.raises(InvalidOptionError):
        drawn(score(known([0, 0], np.eye(2)), [[1, 1], [np.nan, np.nan]]), **options)


def test_threads_draw_the_same_bytes(rng):
    scores, forms = detect(correlated(rng, 50, 3)), ["svg", "png"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scores.encode, forms * 4)) == [scores.encode(form) for form in forms] * 4


@pytest.mark.parametrize("form", ["svg", "png"])
def test_a_chart_does_not_depend_on_the_one_before(form, rng):
    scores, pictures = detect(correlated(rng, 50, 3)), set()
    odd_names = detect(dict(zip(HOSTILE[2:], correlated(rng, 60, 2).T.tolist(), strict=True)))
    for earlier in odd_names, *(CASES[case](rng) for case in ("spoiled", "no rows", "groups", "tiny")):
        earlier.encode("svg")
        pictures.add(scores.encode(form))
    assert len(pictures) == 1


def test_drawing_neither_changes_nor_follows_the_users_settings(tmp_path):
    settings = "font.size: 30", "text.usetex: True", "savefig.bbox: tight", "axes.grid: True", "svg.fonttype: path"
    (tmp_path / "matplotlibrc").write_text("\n".join(settings))
    script = """
import logging, sys, matplotlib.style, mahal
matplotlib.style.use("dark_background")
def state():
    return dict(dict.items(matplotlib.rcParams)), logging.getLogger("matplotlib").level
before, scores = state(), mahal.detect(sys.argv[1])
sys.stdout.buffer.write(scores.encode("html") + scores.encode("png"))
assert state() == before and "matplotlib.pyplot" not in sys.modules
"""
    source = ROOT / "examples/pumps.csv"
    variables = os.environ | {"MATPLOTLIBRC": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", script, source], env=variables, capture_output=True, check=True)
    scores = detect(source)
    assert run.stdout == scores.encode("html") + scores.encode("png")


def test_a_title_in_any_script_logs_no_warning(rng, caplog):
    scores = detect(dict(zip(["流量", "दबाव"], correlated(rng, 60, 2).T.tolist(), strict=True)))
    assert "दबाव against 流量" in texts(drawn(scores)) and drawn(scores, "png")
    assert not caplog.records


def test_the_service_starts_without_matplotlib():
    subprocess.run([sys.executable, "-c", "import sys, app.main; assert 'matplotlib' not in sys.modules"], check=True)


def test_the_command_writes_the_same_report_with_no_writable_home(server, tmp_path):
    source, report = ROOT / "examples/pumps.csv", tmp_path / "report.html"
    homeless = {name: value for name, value in environment().items() if not name.startswith(("XDG_", "MPL"))}
    command = [MAHAL, "detect", source, "-o", report]
    run = subprocess.run(command, env=homeless | {"HOME": os.devnull}, capture_output=True, check=True)
    assert b"matplotlib" not in run.stderr.lower()
    assert report.read_bytes() == server.post("detect", source.read_bytes(), format="html", source=source.name).content
