"""Someone who uses the page."""

import json
import subprocess

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.servers import environment, wait_until

WATCH = """
window.faults = [];
for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
  addEventListener(kind, (event) => faults.push(String(event.message ?? event.reason ?? event.violatedDirective)));
delete Set.prototype.difference;
"""
# Requests whose URL holds the given text wait for `release()`.
HOLD = """
const [text, send] = [arguments[0], fetch];
const gate = new Promise((resolve) => (window.release = resolve));
window.fetch = async (url, init) => {
  if (String(url).includes(text)) await ((window.isHeld = true), gate);
  return send(url, init);
};
"""


class Visitor:
    def __init__(self, driver, downloads, folder):
        self.driver, self.downloads, self.folder = driver, downloads, folder
        self.script = driver.execute_script

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def visit(self, server):
        self.driver.get(server.url)
        self.script(WATCH)

    def wait(self):
        wait_until(lambda: self["main"].get_attribute("aria-busy") == "false")

    def choose(self, name, content):
        (self.folder / name).write_bytes(content)
        self["#file"].send_keys(str(self.folder / name))
        wait_until(lambda: name in self["#status"].text)

    def open(self, name, content):
        self.choose(name, content)
        self.wait()

    def type(self, selector, text):
        self[selector].send_keys(Keys.CONTROL, "a")
        self[selector].send_keys(text or Keys.DELETE)

    def select(self, selector, value):
        Select(self[selector]).select_by_value(value)

    def press(self, selector):
        self[selector].click()
        self.wait()

    def roles(self):
        return dict(self.script("return [...document.querySelectorAll('#rows select')].map((m) => [m.name, m.value])"))

    def give(self, column, role):
        self.script("document.querySelector('#reading').open = true")
        menus = self.driver.find_elements("css selector", "#rows select")
        Select(next(each for each in menus if each.get_property("name") == column)).select_by_value(role)

    def report(self, selector="main"):
        self.wait()
        return self["#report"].shadow_root.find_element("css selector", selector).text

    def download(self, what, name):
        self.press(f"#download-{what}")
        file = self.downloads / name
        wait_until(lambda: list(self.downloads.iterdir()) == [file] and file.stat().st_size)
        content = file.read_bytes()
        file.unlink()
        return content

    def hold(self, text):
        self.script(HOLD, text)

    def run(self, line, **settings):
        variables = environment(**settings) | {"no_proxy": "*"}
        return json.loads(
            subprocess.run(["sh", "-c", line], cwd=self.folder, env=variables, capture_output=True).stdout
        )
