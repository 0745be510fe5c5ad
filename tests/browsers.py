"""Real browsers that can reach only the service."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import PATIENCE

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, OFFLINE, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a policy violation or a request that leaves the machine."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: line.type != "error" or "status of 4" in line.text or faults.append(line.text))
        page.on("request", lambda sent: re.match(r"http://127\.0\.0\.1:|blob:|data:", sent.url) or faults.append(sent))
        yield page
    assert not faults
