"""Scoring over HTTP beside a plain service and MLServer: `python -m benchmarks.serving [MLSERVER_VENV]`.

It needs wrk. No process is pinned to a core. MLServer is installed in the given environment if that is absent.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

import mahal
from benchmarks.measuring import print_table
from mahal.tables import MEDIA_TYPES, write_json, write_table
from tests.servers import Server, free_port, ok, wait_until

SECONDS, KEY = 6, "benchmark"
UVICORN = [sys.executable, "-m", "uvicorn", "--no-access-log", "benchmarks.plain_service:app"]
WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open(os.getenv("BODY"), "rb"):read("*a")
done = function(run, latency)
  local failed = run.errors.status + run.errors.read + run.errors.timeout
  print(run.requests / run.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, failed)
end
"""
ENVELOPE = """
import sys, joblib, numpy, sklearn.covariance
rows = numpy.random.default_rng(0).normal(size=(1000, 10))
joblib.dump(sklearn.covariance.EllipticEnvelope(random_state=0).fit(rows), sys.argv[1])
"""


class Load(NamedTuple):
    rate: float
    median_ms: float
    p99_ms: float


class Case(NamedTuple):
    label: str
    url: str
    body: bytes
    media_type: str = MEDIA_TYPES["json"]


def load(url: str, body: bytes, media_type: str, folder: Path) -> Load:
    (folder / "body").write_bytes(body)
    (folder / "post.lua").write_text(WRK_SCRIPT)
    headers = {"content-type": media_type, "accept": media_type, "authorization": f"Bearer {KEY}"}
    command = ["wrk", "-t1", f"-c{1 if len(body) > 10**6 else 16}", f"-d{SECONDS}s"]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    command += ["--timeout=30s", f"-s{folder}/post.lua", url]
    httpx.post(url, content=body, headers=headers, timeout=60, trust_env=False).raise_for_status()
    output = subprocess.check_output(command, env=os.environ | {"BODY": str(folder / "body")}, text=True)
    # One more request, so that the server is idle again when the next is measured.
    httpx.post(url, content=body, headers=headers, timeout=60, trust_env=False)
    *figures, failed = map(float, output.splitlines()[-1].split())
    assert not failed, output
    return Load(*figures)


@contextmanager
def mlserver(venv: Path, folder: Path) -> Iterator[str]:
    if not (venv / "bin/mlserver").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        packages = "mlserver==1.7.1", "mlserver-sklearn==1.7.1", "uvloop==0.21.0"
        # pip gives up on MLServer's pins, and uv resolves them.
        subprocess.run([venv / "bin/pip", "install", "--quiet", "uv"], check=True)
        subprocess.run([venv / "bin/uv", "pip", "install", "--quiet", "--python", venv, *packages], check=True)
    subprocess.run([venv / "bin/python", "-c", ENVELOPE, folder / "model.joblib"], check=True)
    ports = {f"{kind}_port": free_port() for kind in ("http", "grpc", "metrics")}
    (folder / "settings.json").write_text(
        json.dumps({"debug": False, "parallel_workers": 0, "host": "127.0.0.1"} | ports)
    )
    model = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (folder / "model-settings.json").write_text(json.dumps(model))
    url = f"http://127.0.0.1:{ports['http_port']}/v2/models/m"

    def is_ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/ready", trust_env=False).is_success
        return False

    command = [venv / "bin/mlserver", "start", folder]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready, 90)
            yield f"{url}/infer"
        finally:
            process.terminate()


def in_modes(n: int, rng: np.random.Generator) -> dict[str, list[object]]:
    """Return ten columns of numbers in eight modes, a column of labels that follows them, and one that does not."""
    modes = rng.integers(8, size=n)
    numbers = rng.normal(scale=6, size=(8, 10))[modes] + rng.normal(size=(n, 10))
    columns = {f"x{at + 1}": column.tolist() for at, column in enumerate(numbers.T)}
    plants = np.array(["north", "south", "east", "west"])[modes % 4]
    return columns | {"plant": plants.tolist(), "shift": rng.choice(["early", "late", "night"], n).tolist()}


def labelled_cases(ours: Server) -> list[Case]:
    """Fit a model of eight modes and two columns of labels, and return the requests that score a new row by it."""
    columns = in_modes(4001, np.random.default_rng(2))
    row = {name: column.pop() for name, column in columns.items()}
    fit = ok(ours.post("models/labelled/fit", write_json(columns)), 201)
    model = mahal.load(fit)
    assert (model.most_modes, len(model.categories)) == (8, 2)
    inputs = [
        {"name": name, "shape": [1], "datatype": "BYTES" if name in model.categories else "FP64", "data": [cell]}
        for name, cell in row.items()
    ]
    score, infer = f"{ours.url}/api/v1/models/labelled/score", f"{ours.url}/v2/models/labelled/infer"
    return [
        Case("8 modes and 2 labels, JSON", score, write_json({"data": [row]})),
        Case("8 modes and 2 labels, inference protocol", infer, write_json({"inputs": inputs})),
    ]


def rows(ours: Server, plain: Server, mlserver_url: str, folder: Path) -> Iterator[list[object]]:
    rng, as_json = np.random.default_rng(1), MEDIA_TYPES["json"]
    ours.http.headers["authorization"] = f"Bearer {KEY}"
    url = f"{ours.url}/api/v1/models/{ours.fit(rng.normal(size=(1000, 10)), name='m')['name']}/score"
    for n in 1, 1000, 100_000:
        table = rng.normal(size=(n, 10))
        body = write_json({"data": table})
        tensor = write_json({"inputs": [{"name": "rows", "shape": [n, 10], "datatype": "FP64", "data": table.ravel()}]})
        assert ok(ours.http.post(url, content=body))["n_rows"] == n
        peers = load(f"{plain.url}/score", body, as_json, folder), load(mlserver_url, tensor, as_json, folder)
        cases = [Case("JSON", url, body), Case("inference protocol, JSON", f"{ours.url}/v2/models/m/infer", tensor)]
        if n == 1:
            cases += labelled_cases(ours)
        if n == 100_000:
            arrow = write_table({f"x{at + 1}": column for at, column in enumerate(table.T)}, "arrow", {})
            cases.append(Case("JSON, rows=flagged", f"{url}?rows=flagged", body))
            cases.append(Case("Arrow both ways", url, arrow, MEDIA_TYPES["arrow"]))
        for label, target, payload, media_type in cases:
            result, empty = (load(each, payload, media_type, folder) for each in (target, f"{plain.url}/empty"))
            ratios = [result.rate / peer.rate for peer in peers]
            yield [f"{n:,} × 10, {label}", *result, *ratios, f"{result.rate / empty.rate:.0%}"]


def main(venv: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "mlserver").mkdir()
        with (
            mlserver(venv or folder / "venv", folder / "mlserver") as mlserver_url,
            Server(command=UVICORN) as plain,
            Server(f"sqlite:///{folder}/mahal.db", api_key=KEY) as ours,
        ):
            header = ["Request", "Requests/s", "p50, ms", "p99, ms", "× plain", "× MLServer", "Of an empty route"]
            print_table("Scoring over HTTP", header, rows(ours, plain, mlserver_url, folder))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
