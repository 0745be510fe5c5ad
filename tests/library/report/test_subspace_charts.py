import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import InvalidOptionError
from mahal.report.findings import Findings
from mahal.report.subspace_charts import outlier_map, profile

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


def spectra(n=60, p=200):
    """Row 7 has a band at three fifths of the way, far too small to see at the spectra's own scale."""
    rng, x = np.random.default_rng(0), np.linspace(0, 1, p)
    rows = rng.normal(size=(n, 2)) @ np.sin([3 * x, 7 * x]) + rng.normal(0, 0.01, (n, p))
    rows[7] += 0.2 * np.exp(-(((x - 0.6) / 0.02) ** 2))
    return pd.DataFrame(rows, columns=[str(900 + 2 * at) for at in range(p)])


@pytest.mark.parametrize("group_by", [None, "site"])
def test_the_maps_cutoffs_divide_the_flagged_rows_from_the_others(group_by):
    table = spectra(120).assign(site=["a", "b"] * 60) if group_by else spectra()
    scores = mahal.detect(table, group_by=group_by, method="pca", alpha=0.1)
    plot = outlier_map(Findings(scores))
    is_past = (plot.y.values > plot.curves[0].y[0]) | (plot.x.values > plot.curves[1].x[0])
    assert np.array_equal(is_past, scores.is_outlier) and 7 in plot.tags
    assert b"<title>Outlier map" in scores.encode("svg")


def test_the_profile_shows_the_planted_band():
    scores = mahal.detect(table := spectra())
    plot = profile(Findings(scores))
    assert plot.numbers[[0, -1]].tolist() == [900, 1298]
    assert 110 < plot.stretch[0] < 119 < plot.stretch[1] < 128
    assert plot.residuals.values.max() == approx(0.2, abs=0.03)
    assert plot.residuals.high.mean() == approx(0.02, rel=0.2)
    assert plot.values.low == approx(table[~scores.is_outlier].quantile(0.025).to_numpy())


def test_a_lone_row_has_the_models_band():
    table = spectra(200).add_prefix("w")
    plot = profile(Findings(mahal.fit(table).score(table[7:8])))
    assert plot.numbers is None
    assert (plot.values.high - plot.values.low).mean() == approx(4 * table.std().mean(), rel=0.2)


@pytest.mark.parametrize("cells", [np.nan, np.inf, 1e308, -1e30])
@pytest.mark.parametrize("transform", [None, "log"])
def test_rows_with_awkward_cells_are_drawn(cells, transform):
    model = mahal.fit(table := spectra() + 10, transform=transform)
    table.iloc[7, 5:9] = cells
    assert b"Row 7 against the normal rows" in model.score(table).encode("html")
    assert b"No rows to show" in model.score(table[:0]).encode("html")


def test_the_report_lists_more_cells_than_can_be_explained_at_once():
    table = spectra(260, 10_000)
    scores = mahal.fit(table[10:40]).score(table + 1, top=1000)
    page = scores.encode("html").decode()
    assert page.count('<td class="reason">') == 260 and page.count("are too high") > 1
    assert len(page) < 500_000


@pytest.mark.parametrize(("chart", "p"), [("ellipse", 200), ("dd", 200), ("map", 3), ("profile", 3)])
def test_charts_of_other_methods_are_refused(chart, p):
    with pytest.raises(InvalidOptionError, match=f"chart={chart} .*(pca model|full covariance)"):
        mahal.detect(spectra(p=p), chart=chart).encode("svg")
