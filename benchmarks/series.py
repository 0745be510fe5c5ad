"""Series models beside the classical distance and Isolation Forest: `python -m benchmarks.series [FOLDER]`.

FOLDER/skab/*.csv.gz are SKAB's labelled runs, and FOLDER/tep/d*.csv.gz have a last column `fault`.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

from benchmarks.accuracy import labelled
from benchmarks.measuring import print_table, seconds
from mahal.densities.forecast.moving import stretches
from mahal.series.tracking import MOST_QUIET
from mahal.tables import write_table
from tests.library.real import daily_load, log, process
from tests.servers import Server
from tests.shortcuts import fit, score

ALPHA = 0.01
# From a baseline, which may have a column `t` of times, to what flags later rows.
Fit = Callable[[pd.DataFrame], Callable[[pd.DataFrame], np.ndarray]]


def ours(baseline: pd.DataFrame, **options: str) -> Callable[[pd.DataFrame], np.ndarray]:
    model = fit(baseline, alpha=ALPHA, **(options or {"time": "t" if "t" in baseline else None, "series": True}))
    return lambda rows: score(model, rows).is_outlier


def forest(baseline: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    fitted = IsolationForest(contamination=ALPHA, random_state=0).fit(baseline.select_dtypes("number"))
    return lambda rows: fitted.predict(rows.select_dtypes("number")) < 0


METHODS: dict[str, Fit] = {
    "Series model": ours,
    "method=classical, cutoff=empirical": partial(ours, method="classical", cutoff="empirical"),
    "method=classical": partial(ours, method="classical"),
    "scikit-learn IsolationForest": forest,
}


def labelled_rows(folder: Path) -> Iterator[list[object]]:
    runs = [pd.read_csv(path, sep=";", parse_dates=[0]) for path in sorted(folder.glob("skab/*.csv.gz"))]
    pumps = [run.drop(columns=["anomaly", "changepoint"]).rename(columns={"datetime": "t"}) for run in runs]
    is_fault = np.concatenate([run.anomaly[400:] > 0 for run in runs])
    plant, normal, *faulty = (
        labelled(folder / f"tep/d{run}.csv.gz") for run in ["00", *(f"{n:02}_te" for n in range(22))]
    )
    for name, method in METHODS.items():
        found = np.concatenate([method(run[:400])(run[400:]) for run in pumps])
        f1 = 2 * (found & is_fault).sum() / (found.sum() + is_fault.sum())
        flags = method(pd.DataFrame(plant[0]))
        in_runs = [flags(pd.DataFrame(rows)) for rows, _ in faulty]
        detected = np.mean([own[is_late].mean() for own, (_, is_late) in zip(in_runs, faulty, strict=True)])
        alarms = np.mean([len(stretches(np.flatnonzero(own), MOST_QUIET + 1)[0]) for own in in_runs])
        shares = found[~is_fault].mean(), detected, flags(pd.DataFrame(normal[0])).mean()
        yield [name, f"{f1:.3f}", *(f"{share:.1%}" for share in shares), f"{alarms:.1f}"]


def clean_rows(rng: np.random.Generator) -> Iterator[list[object]]:
    def drifting(size: float) -> pd.DataFrame:
        return log(process(rng, 1500, 0, 6) + size * process(rng, 1500, 1, 6), 1)

    makers: dict[str, Callable[[], pd.DataFrame]] = {
        "Independent rows": lambda: log(process(rng, 1500, 0, 6), 1),
        "AR(1), 0.9": lambda: log(process(rng, 1500, 0.9, 6), 1),
        "A daily cycle, hourly": lambda: daily_load(rng, 62.5, 3600, 6),
        "Noise on a walk of 1% its size a row": lambda: drifting(0.01),
        "The same, 3%": lambda: drifting(0.03),
        "The same, 10%": lambda: drifting(0.1),
        "Random walks": lambda: log(process(rng, 1500, 1, 6), 1),
    }
    for name, make in makers.items():
        tables = [make() for _ in range(40)]
        shares = (np.mean([method(each[:500])(each[500:]) for each in tables]) for method in METHODS.values())
        yield [name, *(f"{share:.1%}" for share in shares)]


def speed_rows(rng: np.random.Generator, http: httpx.Client) -> Iterator[list[object]]:
    def compared(task: str, own: Callable[[], object], peer: str, other: Callable[[], object]) -> list[object]:
        return [task, (took := seconds(own)) * 1000, peer, seconds(other) / took]

    def post(path: str, rows: np.ndarray, form: str = "arrow", **options: object) -> Callable[[], object]:
        table = pd.DataFrame(rows).add_prefix("x")
        body = table.to_json(orient="values").encode() if form == "json" else as_arrow(table)
        return lambda: http.post(f"/api/v1/models/{path}", content=body, params=options).raise_for_status()

    for n in 250_000, 25_000:
        rows = process(rng, n, 0.8, 40)
        both = partial(lambda own: IsolationForest().fit(own).score_samples(own), rows)
        yield compared(f"Fit {n:,} × 40", partial(fit, rows, series=True), "IsolationForest, fit and score", both)
    series, plain = fit(rows, series=True), fit(rows, method="classical")
    yield compared("Score 25,000 × 40", partial(score, series, rows), "A plain model", partial(score, plain, rows))
    post("series/fit", rows, series=True)(), post("plain/fit", rows, method="classical")()
    for form in "json", "arrow":
        own, other = (post(f"{name}/score", rows, form, format=form) for name in ("series", "plain"))
        yield compared(f"The same with its episodes, over HTTP as {form}", own, "A plain model", other)
    rising = count()

    def streamed() -> object:
        return http.post("/api/v1/models/series/score?stream=a", json=[rows[next(rising)].tolist()]).raise_for_status()

    yield compared("A streamed row over HTTP", streamed, "A one-row update", post("plain/update", rows[:1], "json"))


def as_arrow(frame: pd.DataFrame) -> bytes:
    return write_table({name: own.to_numpy() for name, own in frame.items()}, "arrow", {})


def main() -> None:
    warnings.simplefilter("ignore")
    header = ["Method", "SKAB: F1", "False alarms", "Tennessee Eastman: detected", "False alarms", "Alarms a fault"]
    for folder in sys.argv[1:2]:
        print_table("Labelled series", header, labelled_rows(Path(folder)))
    print_table("Clean series", ["Rows flagged", *METHODS], clean_rows(np.random.default_rng(13)))
    with Server() as server, httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
        header = ["Task", "ms", "Peer", "× its speed"]
        print_table("Series' speed", header, speed_rows(np.random.default_rng(14), http))


if __name__ == "__main__":
    main()
