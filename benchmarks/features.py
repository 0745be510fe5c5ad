"""Every feature beside the obvious code for the same job: `python -m benchmarks.features [WORD]`.

The obvious code stores nothing and speaks no HTTP, so the library is timed beside it, from the same bytes to the same
format. What the service adds is shown apart. Where a job exists only over HTTP, the obvious code is charged the time
that an empty FastAPI route takes to receive the body.
"""

import http.client
import io
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import IncrementalPCA

import mahal
from app.api.catalog import draft_of
from app.registry import Registry
from benchmarks import obvious, obvious_models
from benchmarks.measuring import figure, print_table, seconds
from benchmarks.serving import UVICORN
from mahal.tables import write_json, write_table
from tests.servers import MAHAL, Server

SIZES = [(300, 6), (100_000, 10), (1_000_000, 10), (4000, 500)]
# Beyond these, scikit-learn's MCD and imputer, and openpyxl, take minutes.
MOST_MODEST_CELLS, MOST_WORKBOOK_CELLS = 10**6, 50_000
MOST_BASELINE_ROWS = 20_000
# Seconds of repeats for each timing.
BUDGET = 0.3
Work = Callable[[], object]


class Job(NamedTuple):
    """`peer` is the obvious way, and None where that would take minutes."""

    name: str
    ours: Work
    peer: Work | None


class Case:
    """A table of correlated rows, as Parquet in `body`, with each side's classical model of it."""

    def __init__(self, n: int, p: int) -> None:
        self.n, self.p, self.rng = n, p, np.random.default_rng(n)
        self.rows = (self.rng.normal(size=(n, p)) + self.rng.normal(size=(n, 1)) + 50).round(6)
        self.frame = pd.DataFrame(self.rows, columns=[f"x{at + 1}" for at in range(p)])
        self.body = encoded(self.rows)
        self.gappy = encoded(np.where(self.rng.random((n, p)) < 0.05, np.nan, self.rows))
        self.model, self.peer = mahal.fit(self.body, method="classical"), EmpiricalCovariance().fit(self.rows)

    def if_modest(self, work: Work) -> Work | None:
        return work if self.rows.size <= MOST_MODEST_CELLS else None


def encoded(rows: np.ndarray, form: str = "parquet", **more: np.ndarray) -> bytes:
    return write_table({f"x{at + 1}": column for at, column in enumerate(rows.T)} | more, form, {})


def fit(body: bytes, **options: object) -> bytes:
    return mahal.fit(body, **options).to_json()


def answer(work: Callable[..., mahal.Scores], body: bytes, form: str = "json", **options: object) -> bytes:
    return work(body, **options).encode(form)


def evaluation(model: mahal.Model, body: bytes) -> bytes:
    return write_json(model.evaluate(body, label="known").to_document())


def drift(model: mahal.Model, body: bytes) -> bytes:
    return write_json(model.drift(body).to_document())


def fits(case: Case) -> Iterator[Job]:
    body, model, n = case.body, case.model, case.n
    for method in obvious.ESTIMATORS:
        peer = partial(obvious.fit, body, method)
        yield Job(
            f"fit, {method}", partial(fit, body, method=method), case.if_modest(peer) if method == "mcd" else peer
        )
    skewed = encoded(np.exp(case.rows - 50))
    yield Job("fit, auto on skewed rows", partial(fit, skewed), case.if_modest(partial(obvious.fit_skewed, skewed)))
    ours = partial(fit, body, method="classical", cutoff="empirical")
    yield Job("fit, empirical cutoff", ours, partial(obvious.fit_empirical, body))
    ours = partial(fit, case.gappy, method="classical", incomplete="use")
    yield Job("fit, 5% missing cells", ours, case.if_modest(partial(obvious.fit_gaps, case.gappy)))
    yield Job("update", lambda: model.update(body).to_json(), partial(obvious.update, body, case.peer, n))
    yield Job("drift", partial(drift, model, body), partial(obvious.drift, body, case.peer, n))
    detect = partial(answer, mahal.detect, method="classical")
    yield Job("detect, classical", partial(detect, body), partial(obvious.detect, body, "classical"))
    grouped = encoded(case.rows, unit=np.arange(n) % min(n // (4 * case.p), 1000))
    by_unit = partial(detect, grouped, group_by="unit")
    yield Job("detect, up to 1,000 groups", by_unit, partial(obvious.detect_groups, grouped))
    yield Job("detect, pooled groups", partial(by_unit, pooled=True), partial(obvious.detect_pooled, grouped))


def scores(case: Case) -> Iterator[Job]:
    body, peer, score = case.body, case.peer, partial(answer, case.model.score)
    forms = {
        "JSON rows": write_json({"data": case.rows}),
        "JSON records": case.frame.to_json(orient="records").encode(),
    }
    forms |= {"CSV": encoded(case.rows, "csv"), "Parquet": body, "Arrow": encoded(case.rows, "arrow")}
    for form, content in forms.items():
        ours, theirs = partial(score, content, form.split()[0].lower()), partial(obvious.score, content, peer, form)
        yield Job(f"score, {form} both ways", ours, theirs)
        if form in ("CSV", "Parquet"):
            yield Job(f"keep=all, {form} both ways", partial(ours, keep=["all"]), partial(theirs, keep=True))
    case.frame[: MOST_WORKBOOK_CELLS // case.p].to_excel(workbook := io.BytesIO(), index=False)
    ours = partial(score, workbook.getvalue(), "xlsx", keep=["all"])
    theirs = partial(obvious.score, workbook.getvalue(), peer, "xlsx", keep=True)
    yield Job(f"keep=all, xlsx both ways, up to {MOST_WORKBOOK_CELLS:,} cells", ours, theirs)
    yield Job("rows=flagged", partial(score, body, rows="flagged"), partial(obvious.flagged, body, peer))
    labelled = encoded(case.rows, known=case.rng.random(case.n) < 0.05)
    ours = partial(evaluation, case.model, labelled)
    yield Job("evaluate", ours, partial(obvious_models.evaluation, labelled, peer))
    yield Job("evaluate (against our own score)", ours, partial(score, labelled))
    yield Job("cells", partial(score, body, cells=True), partial(obvious.explain, body, peer))
    yield Job("explain", partial(score, body, explain=True), partial(obvious.explain, body, peer))
    yield Job("score, 5% missing cells", partial(score, case.gappy), partial(obvious.score_gaps, case.gappy, peer))
    yield Job("chart", partial(score, body, "png", chart="distance"), partial(obvious.chart, body, peer))
    yield Job("whiten", partial(answer, case.model.whiten, body), partial(obvious.whiten, body, peer))
    count = min(case.n, 10**6 // case.n, 2500 // case.p)
    ours = partial(answer, mahal.distances, body, to_rows=list(range(count)))
    yield Job("distances", ours, partial(obvious.distances, body, count))


def mixed_rows(case: Case) -> Iterator[Job]:
    kinds = case.rng.integers(obvious_models.MODES, size=case.n)
    rows = case.rows + case.rng.normal(0, 4, (obvious_models.MODES, case.p))[kinds]
    body, baseline = encoded(rows), rows[:MOST_BASELINE_ROWS]
    yield Job("modes, fit", partial(fit, body), case.if_modest(partial(obvious_models.Mixture.document_of, body)))
    model, peer = mahal.fit(baseline, modes=obvious_models.MODES), obvious_models.Mixture(baseline)
    yield Job("modes, score", partial(answer, model.score, body), partial(peer.score, body))
    detect = partial(answer, mahal.detect, method="classical")
    names = np.array(["north", "south", "harbour"])
    labelled = pd.DataFrame(rows).add_prefix("x").assign(site=names[kinds], crew=case.rng.choice(names, case.n))
    body = labelled.to_parquet()
    ours = partial(detect, body, categories="auto")
    yield Job("labels, detect", ours, partial(obvious_models.detect_labels, body))
    load = case.rng.uniform(0, 3, case.n)
    body = encoded(case.rows + load[:, None] ** 2, load=load)
    yield Job("context, detect", partial(detect, body, context="load"), partial(obvious_models.detect_in_context, body))


def subspaces(case: Case) -> Iterator[Job]:
    options = {"method": "pca", "components": obvious_models.COMPONENTS}
    body, baseline = case.body, case.rows[:MOST_BASELINE_ROWS]
    model, peer = mahal.fit(baseline, **options), obvious_models.Subspace(baseline)
    yield Job("pca, fit", partial(fit, body, **options), partial(obvious_models.Subspace.document_of, body))
    yield Job("pca, score", partial(answer, model.score, body), partial(peer.score, body))
    yield Job("pca, drift", partial(drift, model, body), partial(obvious.drift, body, case.peer, case.n))
    theirs = partial(obvious_models.update_subspace, body, IncrementalPCA(obvious_models.COMPONENTS).fit(baseline))
    yield Job("pca, update", lambda: model.update(body).to_json(), theirs)


def series(case: Case) -> Iterator[Job]:
    rows = lfilter([1], [1, -0.8], case.rows - 50, axis=0)
    body, baseline = encoded(rows), rows[:MOST_BASELINE_ROWS]
    model, peer = mahal.fit(baseline, series=True), obvious_models.Series(baseline)
    yield Job("series, fit", partial(fit, body, series=True), partial(obvious_models.Series.document_of, body))
    yield Job("series, score", partial(answer, model.score, body), partial(peer.score, body))
    times = pd.date_range("2024", periods=case.n, freq="10min")
    shifts = 4 * ((times.hour > 7) & (times.dayofweek < 5))
    timed = pd.DataFrame(rows + shifts[:, None]).add_prefix("x").assign(time=times).to_parquet()
    ours = partial(answer, mahal.detect, timed, time="time")
    yield Job("series with a routine, detect", ours, partial(obvious_models.detect_with_routine, timed))
    stream, arriving = model.stream(), cycle(write_json([row]) for row in rows[:300])
    stream.score(rows[-100:])  # Its first rows lack a past, and take longer.
    yield Job(
        "series, a streamed row",
        lambda: answer(stream.score, next(arriving)),
        lambda: peer.score_next(next(arriving)),
    )


def send(server: Server, path: str, body: bytes, headers: dict[str, str] | None = None) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", path, body, headers or {})
        reply = connection.getresponse()
        content = reply.read()
    assert reply.status < 300, content


def doors(case: Case, server: Server, plain: Server, folder: Path) -> Iterator[Job]:
    arrow, path = encoded(case.rows, "arrow"), "/api/v1/models/m/score"

    def received_and_scored() -> None:
        send(plain, "/empty", arrow)
        obvious.score(arrow, case.peer, "Arrow")

    by_alias = partial(send, server, f"{path}?version=live&format=arrow", arrow)
    yield Job("HTTP: score by alias, Arrow both ways", by_alias, received_and_scored)
    tensor = {"name": "x", "shape": case.rows.shape, "datatype": "FP64"}
    tensor["parameters"] = {"binary_data_size": case.rows.nbytes}
    head = write_json({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    headers = {"inference-header-content-length": str(len(head))}
    infer = partial(send, server, "/v2/models/m/infer", head + case.rows.tobytes(), headers)
    yield Job("HTTP: score, binary tensors (against Arrow)", infer, received_and_scored)
    with mahal.Client(server.url) as client:
        theirs = partial(obvious.request, server.http, path, case.frame)
        yield Job("Python client, frame to frame", lambda: client.score("m", case.frame).to_pandas(), theirs)
    (file := folder / "rows.csv").write_bytes(encoded(case.rows, "csv"))
    commands = [MAHAL, "detect", "--method", "classical", file], [sys.executable, "-c", obvious.SCRIPT, file]
    ours, script = (partial(subprocess.run, each, capture_output=True, check=True) for each in commands)
    yield Job("mahal detect, classical", ours, script)


def overheads(case: Case, server: Server, registry: Registry) -> dict[str, float]:
    """The trip is what a drift test takes longer over HTTP, as its answer is short and nothing is stored."""
    over_http = seconds(partial(send, server, "/api/v1/models/m/drift", case.body), 5 * BUDGET)
    draft = draft_of(case.model)
    return {
        "HTTP, and the trip to a worker": over_http - seconds(partial(case.model.drift, case.body), 5 * BUDGET),
        "Checking that a model will load": seconds(partial(draft_of, case.model)) - seconds(case.model.to_json),
        "Writing a version to SQLite": seconds(partial(registry.add, "m", partial(draft.finished, "m")), BUDGET),
    }


def warm_seconds(work: Work) -> float:
    """The first runs may load a module or touch fresh memory, which matters unless they are long."""
    first = seconds(work, 0)
    return first if first > 4 * BUDGET else min(first, seconds(work, np.clip(3 * first, BUDGET, 3 * BUDGET)))


def compared(job: Job) -> str:
    times = [warm_seconds(work) for work in (job.ours, job.peer) if work]
    return figure(times[0] * 1000) + (f" ({figure(times[1] / times[0])}×)" if job.peer else "")


def main(word: str = "") -> None:
    warnings.simplefilter("ignore")
    cells, added = defaultdict(list), defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server() as server,
        Server(command=UVICORN) as plain,
        mahal.Client(server.url) as client,
        closing(Registry(f"sqlite:///{folder}/models.db", mahal.Model.from_json, 10**8)) as registry,
    ):
        for size in SIZES:
            case = Case(*size)
            client.set_alias("m", "live", client.put("m", case.model).version)
            in_library = (jobs(case) for jobs in (fits, scores, mixed_rows, subspaces, series))
            for job in chain(*in_library, doors(case, server, plain, Path(folder))):
                if word in job.name:
                    cells[job.name].append(compared(job))
            for name, time in overheads(case, server, registry).items():
                added[name].append(time * 1000)
        listing = seconds(partial(server.http.get, "/api/v1/models/m/versions"))
    header = ["Job", *(f"{n:,} × {p}" for n, p in SIZES)]
    titles = "Milliseconds (and times faster than the obvious code)", "Milliseconds that the service adds"
    for title, table in zip(titles, (cells, added), strict=True):
        print_table(title, header, ([name, *row] for name, row in table.items()))
    print(f"\nA page of versions is listed in {figure(listing * 1000)} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
