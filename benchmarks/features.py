"""Every feature beside the obvious code for the same job: `python -m benchmarks.features [WORD]`.

The service is timed through HTTP, from the first byte sent to the last received. The obvious code
goes from the same bytes to its result in process. It is charged the time that an empty FastAPI route
takes to receive those bytes, and nothing for sending, checking or storing its result.
"""

import http.client
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance

from benchmarks import obvious
from benchmarks.measuring import figure, print_table, seconds
from benchmarks.serving import UVICORN
from mahal.tables import write_json, write_table
from tests.servers import MAHAL, Server

SIZES = [(300, 6), (100_000, 10), (1_000_000, 10), (4000, 500)]
Work = Callable[[], object]


def send(server: Server, path: str, body: bytes, headers: dict[str, str] | None = None) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", path if path.startswith("/") else f"/api/v1/{path}", body, headers or {})
        reply = connection.getresponse()
        content = reply.read()
    assert reply.status < 300, content


def jobs(server: Server, n: int, p: int, folder: Path) -> Iterator[tuple[str, partial, Work | None]]:
    """Each job's name, the service's way and the obvious way, which is None where it would take minutes."""
    rng, post = np.random.default_rng(n), partial(send, server)

    def encoded(rows: np.ndarray, form: str = "parquet", **more: np.ndarray) -> bytes:
        return write_table({f"x{at + 1}": column for at, column in enumerate(rows.T)} | more, form, {})

    rows = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 50).round(6)
    body, model, is_modest = encoded(rows), EmpiricalCovariance().fit(rows), n * p <= 10**6
    post("models/m/fit?method=classical", body)
    for method in obvious.ESTIMATORS:
        peer = partial(obvious.fit, body, method) if is_modest or method != "mcd" else None
        yield f"fit, {method}", partial(post, f"models/f/fit?method={method}", body), peer
    path = "models/f/fit?method=classical&cutoff=empirical"
    yield "fit, empirical cutoff", partial(post, path, body), partial(obvious.fit_empirical, body)
    yield (
        "detect, classical",
        partial(post, "detect?method=classical", body),
        partial(obvious.detect, body, "classical"),
    )

    records = pd.DataFrame(rows, columns=[f"x{at + 1}" for at in range(p)]).to_json(orient="records").encode()
    forms = {"JSON rows": write_json({"data": rows}), "JSON records": records}
    forms |= {"CSV": encoded(rows, "csv"), "Parquet": body, "Arrow": encoded(rows, "arrow")}
    for form, content in forms.items():
        path = f"models/m/score?format={form.split()[0].lower()}"
        yield f"score, {form} both ways", partial(post, path, content), partial(obvious.score, content, model, form)
    for form in "CSV", "Parquet":
        path, peer = (
            f"models/m/score?keep=all&format={form.lower()}",
            partial(obvious.score, forms[form], model, form, True),
        )
        yield f"keep=all, {form} both ways", partial(post, path, forms[form]), peer
    path, peer = "models/m/score?rows=flagged", partial(obvious.score, forms["JSON rows"], model, "JSON rows")
    yield "rows=flagged, JSON rows (against all rows)", partial(post, path, forms["JSON rows"]), peer
    tensor = {"name": "x", "shape": [n, p], "datatype": "FP64", "parameters": {"binary_data_size": rows.nbytes}}
    head = write_json({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    infer = partial(
        post, "/v2/models/m/infer", head + rows.tobytes(), {"inference-header-content-length": str(len(head))}
    )
    yield "score, binary tensors (against Arrow)", infer, partial(obvious.score, forms["Arrow"], model, "Arrow")

    yield "explain", partial(post, "models/m/score?explain=true", body), partial(obvious.explain, body, model)
    gappy = encoded(np.where(rng.random(rows.shape) < 0.05, np.nan, rows))
    yield "5% missing cells", partial(post, "models/m/score", gappy), partial(obvious.score_gaps, gappy, model)
    grouped = encoded(rows, unit=np.arange(n) % min(n // (4 * p), 1000))
    path = "detect?method=classical&group_by=unit"
    yield "up to 1,000 groups", partial(post, path, grouped), partial(obvious.detect_groups, grouped)
    yield "drift", partial(post, "models/m/drift", body), partial(obvious.drift, body, model, n)
    yield "whiten", partial(post, "models/m/whiten", body), partial(obvious.whiten, body, model)
    count = min(n, 10**6 // n, 2500 // p)
    path = f"distances?to_rows={','.join(map(str, range(count)))}"
    yield "distances", partial(post, path, body), partial(obvious.distances, body, count)
    yield "chart", partial(post, "models/m/score?chart=distance&format=png", body), partial(obvious.chart, body, model)
    yield "update", partial(post, "models/m/update", body), partial(obvious.update, body, model, n)

    (file := folder / "rows.csv").write_bytes(forms["CSV"])
    commands = [MAHAL, "detect", "--method", "classical", file], [sys.executable, "-c", obvious.SCRIPT, file]
    ours, script = (partial(subprocess.run, each, capture_output=True, check=True) for each in commands)
    yield "mahal detect, classical", ours, script


def main(word: str = "") -> None:
    warnings.simplefilter("ignore")
    cells: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder, Server() as server, Server(command=UVICORN) as plain:
        for n, p in SIZES:
            for name, ours, peer in jobs(server, n, p, Path(folder)):
                if word in name:
                    ours()
                    time = seconds(ours, 0.7)
                    is_http = ours.func is send
                    transport = seconds(partial(send, plain, "/empty", ours.args[2]), 0.3) if is_http else 0
                    ratio = f" ({figure((seconds(peer, 0.7) + transport) / time)}×)" if peer else ""
                    cells.setdefault(name, []).append(figure(time * 1000) + ratio)
        listing = seconds(partial(server.http.get, "/api/v1/models/f/versions"))
    header = ["Job", *(f"{n:,} × {p}" for n, p in SIZES)]
    print_table(
        "Milliseconds (and times faster than the obvious code)", header, ([name, *row] for name, row in cells.items())
    )
    print(f"\nA page of versions is listed in {figure(listing * 1000)} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
