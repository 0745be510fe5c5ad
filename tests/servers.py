"""The real `mahal` command and real servers on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import numpy as np

ROOT = Path(__file__).parents[1]
MAHAL = str(Path(sys.executable).with_name("mahal"))
# Seconds to wait for what must happen. Only a failing test waits this long, so it can allow for a very busy machine.
PATIENCE = 180


def free_port():
    """A port that refuses connections until a server is told to use it, and again after that server has gone.

    Linux gives a bound port to nobody else, yet lets a server that names it listen there. So it stays bound to the end.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform == "linux":
            holder.detach()
        return port


def environment(**settings):
    """This process's environment, with only the given MAHAL_* settings."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MAHAL_")}
    return clean | {f"MAHAL_{name.upper()}": str(value) for name, value in settings.items()}


def mahal(*arguments, stdin=None, cwd=None, **settings):
    command = [MAHAL, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, env=environment(**settings), timeout=300)


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Server:
    """A running service. Paths given to its helpers are below /api/v1."""

    def __init__(self, database="memory", workers=1, command=None, **settings):
        command = command or [MAHAL, "serve", "--workers", str(workers)]
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "--port", "0"],
            env=environment(database=database, **settings),
            stdout=self._log,
            stderr=self._log,
        )
        self.http = httpx.Client(timeout=PATIENCE, trust_env=False, verify=False)
        try:
            self.port = wait_until(self._logged_port)
            self.url = f"http://127.0.0.1:{self.port}"
            self.http.base_url = self.url
            wait_until(self._is_ready)
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(PATIENCE)
        self._log.close()

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def post(self, path, rows, columns=None, **options):
        if isinstance(rows, str | bytes):
            return self.http.post(f"/api/v1/{path}", content=rows, params=options)
        if isinstance(rows, np.ndarray):
            rows = np.where(np.isnan(rows), None, rows).tolist()
        body = {"data": rows} | ({"columns": columns} if columns else {})
        return self.http.post(f"/api/v1/{path}", json=body, params=options)

    def detect(self, rows, columns=None, **options):
        return ok(self.post("detect", rows, columns, **options))

    def fit(self, rows, columns=None, name=None, **options):
        return ok(self.post(f"models/{name or new_name()}/fit", rows, columns, **options), 201)

    def put(self, document, name=None):
        return self.http.put(f"/api/v1/models/{name or new_name()}", json=document)

    def score(self, model, rows, columns=None, **options):
        return ok(self.post(f"models/{model['name']}/score", rows, columns, **options))

    def _logged_port(self):
        """Return the port that the system gave this server, or None until the server has logged it."""
        assert self.process.poll() is None, self.log
        found = re.search(r"running on http://127\.0\.0\.1:(\d+) ", self.log)
        return int(found[1]) if found else None

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False


def new_name():
    return f"m{uuid.uuid4().hex[:12]}"


def ok(response, status=200):
    assert response.status_code == status, response.text[:500]
    return response.json()


def refused(response, status):
    """The detail of a problem with this status."""
    assert response.headers["content-type"] == "application/problem+json", response.text[:500]
    return ok(response, status)["detail"]
