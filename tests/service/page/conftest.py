"""Chromium and Firefox, driven by Selenium, as Playwright cannot drive a released Firefox."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from selenium import webdriver

from tests.browsers import OFFLINE, QUIET
from tests.servers import free_port
from tests.service.page.visitor import Visitor


def program(name):
    return shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


def chromium(downloads):
    if not (program("chromium") and program("chromedriver")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in *QUIET, OFFLINE, "--no-proxy-server", "--headless", "--no-sandbox", "--disable-dev-shm-usage":
        options.add_argument(argument)
    preferences = {"download.default_directory": str(downloads)}
    preferences["profile.default_content_setting_values.automatic_downloads"] = 1
    options.add_experimental_option("prefs", preferences)
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"), port=free_port()))


def firefox(downloads):
    if not (program("firefox") and program("geckodriver")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "firefox and geckodriver are not both on PATH; .ci/firefox installs them"
        )
    options = webdriver.FirefoxOptions()
    options.binary_location = os.path.realpath(program("firefox"))
    options.add_argument("--headless")
    preferences = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
    preferences |= {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    preferences |= {"browser.download.alwaysOpenPanel": False}
    for name, value in preferences.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"), port=free_port()))


@pytest.fixture(scope="module", params=[chromium, firefox])
def driven(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        with request.param(downloads) as driver:
            driver.set_window_size(1280, 900)
            yield driver, downloads


@pytest.fixture
def user(driven, server, tmp_path):
    """Fails the test on a script error or a policy violation."""
    visitor = Visitor(*driven, tmp_path)
    visitor.visit(server)
    yield visitor
    assert visitor.script("return faults") == []
