"""The report in Chromium: on a phone, in the dark and on paper."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import mahal
from mahal.report.palette import DARK
from tests.library.report.test_subspace_charts import spectra
from tests.servers import ROOT
from tests.shortcuts import detect

OFFLINE = ["--disable-gpu", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
# In px, within the margins.
A4 = 718
TEXTS = """() => [...document.querySelectorAll("svg text")].filter(text => text.getBoundingClientRect().width).map(text => {
    const own = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
    const {a, b} = text.getScreenCTM();
    const isInside = own.left >= chart.left && own.right <= chart.right && own.top >= chart.top && own.bottom <= chart.bottom;
    return [text.textContent, parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b), isInside];
})"""  # noqa: E501
# The words of the tables' headings that lie on more than one line.
BROKEN_WORDS = """() => [...document.querySelectorAll("th, th bdi")].flatMap(each => [...each.childNodes])
    .filter(node => node.nodeType == Node.TEXT_NODE)
    .flatMap(node => [...node.data.matchAll(/[^ ]+/g)].filter(word => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(word => word[0]))"""
COLOURS = """() => [
    getComputedStyle(document.body).backgroundColor,
    ...["svg path", "svg text"].map(each => getComputedStyle(document.querySelector(each)).fill),
]"""


def long_names():
    names = [f"Concentration_measured_at_point_{at}_of_the_treatment_plant_in_mg_per_litre" for at in range(6)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 6)) / 1e3, columns=names)
    labels = {"id": [f"{'specimen' * 4}{at}" for at in range(300)], "g": ["northern_station" * 3, "south"] * 150}
    return detect(table.assign(**labels), id="id", group_by="g", alpha=0.2, lof=5)


def series():
    table = pd.read_csv(ROOT / "examples/pump-monday.csv")
    table.loc[100:130, "flow"] += 30
    table.loc[200:260, "pressure"] = 4
    return detect(table, time="time")


def wide():
    table = spectra()
    table.iloc[7, 5:9] += 5
    return detect(table)


def wordy():
    names = "Kühlwassertemperatur", "suction_pressure_bar", "Sepal.Length", "motorCurrent", "Relative humidity", "pH"
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 6)), columns=names)
    return detect(table.assign(site=["north", "south"] * 150), group_by="site", lof=5)


@pytest.fixture(scope="module")
def tab():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE).new_page()


@pytest.fixture(scope="module", params=[long_names, series, wide])
def page(request, tab, tmp_path_factory):
    scores: mahal.Scores = request.param()
    scores.save(file := tmp_path_factory.mktemp("report") / "report.html")
    tab.goto(file.as_uri())
    return tab


def show(page, width, media="screen", scheme="light"):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media, color_scheme=scheme)


def overflow(page):
    return page.locator("html, .scroll").evaluate_all("all => all.some(each => each.scrollWidth > each.clientWidth)")


def test_a_phone_shows_readable_charts_and_does_not_scroll_sideways(page):
    show(page, 390)
    texts = page.evaluate(TEXTS)
    assert len(texts) > 10 and not [text for text, size, is_inside in texts if size < 11 or not is_inside]
    assert not overflow(page)
    hidden = page.locator(".wide [id]").evaluate_all("all => all.map(each => each.id)")
    assert not any(page.locator(f".narrow #{each}").count() for each in hidden)


def test_a_dark_screen_is_followed_and_print_stays_light(page):
    def brightness(media, scheme):
        show(page, 1200, media, scheme)
        return [np.mean(list(map(int, re.findall(r"\d+", colour)))) > 128 for colour in page.evaluate(COLOURS)]

    assert brightness("screen", "dark") == [False, False, True]
    assert brightness("print", "dark") == brightness("screen", "light") == [True, True, False]
    assert set(re.findall(r'(?:fill|stroke)="(#\w+)"', page.content())) <= DARK.keys()


def test_print_cuts_nothing_off_the_table(page):
    show(page, A4, "print")
    assert page.locator("tbody tr").count() and not overflow(page)
    assert page.locator(".scroll").evaluate("box => box.scrollHeight == box.clientHeight")


@pytest.mark.parametrize(("width", "media"), [(1200, "screen"), (600, "screen"), (A4, "print")])
def test_headings_break_only_between_words(tab, width, media):
    page = tab.context.browser.new_page()
    page.set_content(wordy().encode("html").decode())
    show(page, width, media)
    assert "suction_pressure_bar" in page.locator("thead").first.text_content()
    assert page.evaluate(BROKEN_WORDS) == []
    assert media == "screen" or not overflow(page)
    page.close()
