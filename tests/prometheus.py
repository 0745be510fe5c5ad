"""A throw-away Prometheus on loopback, with the project's own configuration and rules."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.servers import PATIENCE, ROOT, free_port


def program(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing: install Debian's prometheus")
    return name


@contextmanager
def prometheus(folder, port, key):
    """Scrape the service at this port, every second, and yield Prometheus's own address."""
    shutil.copytree(ROOT / "monitoring", folder)
    (folder / "key").write_text(key)
    config = folder / "prometheus.yml"
    text = config.read_text().replace("mahal:8000", f"127.0.0.1:{port}").replace("15s", "1s")
    config.write_text(text.replace("/run/secrets/metrics_key", str(folder / "key")))
    address = f"127.0.0.1:{free_port()}"
    options = f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}", f"--web.listen-address={address}"
    process = subprocess.Popen([program("prometheus"), *options], stderr=subprocess.DEVNULL)
    try:
        yield address
    finally:
        process.terminate()
        process.wait(PATIENCE)
