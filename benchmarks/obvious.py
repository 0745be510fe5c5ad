"""The pandas, SciPy and scikit-learn code that one would write for each of the service's jobs."""

import io
import json

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.covariance import EmpiricalCovariance, LedoitWolf, MinCovDet
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.model_selection import KFold

ESTIMATORS = {"mcd": MinCovDet, "classical": EmpiricalCovariance, "shrinkage": LedoitWolf}
READERS = {
    "JSON rows": lambda file: pd.DataFrame(json.load(file)["data"]),
    "JSON records": pd.read_json,
    "CSV": pd.read_csv,
    "Parquet": pd.read_parquet,
    "Arrow": lambda file: pa.ipc.open_stream(file).read_pandas(),
    "xlsx": lambda file: pd.read_excel(file, engine="openpyxl"),
}


def read(body: bytes, form: str = "Parquet") -> pd.DataFrame:
    return READERS[form](io.BytesIO(body))


def document(mean: np.ndarray, covariance: np.ndarray) -> str:
    return json.dumps({"mean": mean.tolist(), "covariance": covariance.tolist()})


def results(squares: np.ndarray, degrees: int | np.ndarray) -> pd.DataFrame:
    tails = stats.chi2.sf(squares, degrees)
    return pd.DataFrame(
        {"distance": squares**0.5, "distance_squared": squares, "p_value": tails, "is_outlier": tails < 0.025}
    )


def as_json(frame: pd.DataFrame) -> str:
    return json.dumps(frame.to_dict("list"))


def fit(body: bytes, method: str) -> str:
    model = ESTIMATORS[method]().fit(read(body).to_numpy())
    return document(model.location_, model.covariance_)


def fit_skewed(body: bytes) -> str:
    rows = read(body).to_numpy(copy=True)
    is_skewed = (stats.skew(rows) > 1) & (rows.min(axis=0) > 0)
    rows[:, is_skewed] = np.log(rows[:, is_skewed])
    model = MinCovDet().fit(rows)
    return document(model.location_, model.covariance_)


def fit_gaps(body: bytes) -> str:
    model = EmpiricalCovariance().fit(IterativeImputer().fit_transform(read(body).to_numpy()))
    return document(model.location_, model.covariance_)


def fit_empirical(body: bytes) -> tuple[str, float]:
    rows = read(body).to_numpy()
    held_out = [EmpiricalCovariance().fit(rows[rest]).mahalanobis(rows[block]) for rest, block in KFold().split(rows)]
    model = EmpiricalCovariance().fit(rows)
    return document(model.location_, model.covariance_), float(np.quantile(np.concatenate(held_out), 0.975))


def detect(body: bytes, method: str) -> str:
    rows = read(body).to_numpy()
    return as_json(results(ESTIMATORS[method]().fit(rows).mahalanobis(rows), rows.shape[1]))


def score(body: bytes, model: EmpiricalCovariance, form: str, keep: bool = False) -> object:
    table = read(body, form)
    frame = results(model.mahalanobis(table.to_numpy()), table.shape[1])
    if keep:
        frame = table.join(frame)
    if form == "Arrow":
        frame.to_feather(file := io.BytesIO(), compression="uncompressed")
        return file
    if form == "xlsx":
        frame.to_excel(file := io.BytesIO())
        return file
    return frame.to_csv() if form == "CSV" else frame.to_parquet() if form == "Parquet" else as_json(frame)


def flagged(body: bytes, model: EmpiricalCovariance) -> str:
    rows = read(body).to_numpy()
    frame = results(model.mahalanobis(rows), rows.shape[1])
    return as_json(frame[frame["is_outlier"]].reset_index())


def request(http: httpx.Client, path: str, frame: pd.DataFrame) -> pd.DataFrame:
    reply = http.post(path, content=frame.to_json(orient="values")).raise_for_status().json()
    return pd.DataFrame({name: reply[name] for name in ("distance", "distance_squared", "p_value", "is_outlier")})


def explain(body: bytes, model: EmpiricalCovariance) -> tuple[str, str]:
    table = read(body)
    frame = results(model.mahalanobis(table.to_numpy()), table.shape[1])
    flagged, stiffness = table[frame["is_outlier"]], model.precision_.diagonal()
    moves = (flagged.to_numpy() - model.location_) @ model.precision_ / stiffness
    causes = [
        sorted(
            (
                {"name": n, "value": v, "expected": v - m, "contribution": m * m * s}
                for n, v, m, s in zip(table, row, move, stiffness, strict=True)
            ),
            key=lambda cause: -cause["contribution"],
        )
        for row, move in zip(flagged.to_numpy(), moves, strict=True)
    ]
    return as_json(frame), json.dumps(causes)


def score_gaps(body: bytes, model: EmpiricalCovariance) -> str:
    offsets = read(body).to_numpy() - model.location_
    present, squares = pd.DataFrame(~np.isnan(offsets)), np.empty(len(offsets))
    for pattern, rows in present.groupby(list(present)).indices.items():
        has = np.array(pattern)
        part = offsets[rows][:, has]
        squares[rows] = (part * np.linalg.solve(model.covariance_[np.ix_(has, has)], part.T).T).sum(axis=1)
    return as_json(results(squares, present.sum(axis=1).to_numpy()))


def detect_groups(body: bytes) -> tuple[str, list[str]]:
    table = read(body)
    rows, squares, models = table.drop(columns="unit").to_numpy(), np.empty(len(table)), []
    for own in table.groupby("unit").indices.values():
        model = EmpiricalCovariance().fit(rows[own])
        squares[own] = model.mahalanobis(rows[own])
        models.append(document(model.location_, model.covariance_))
    return as_json(results(squares, rows.shape[1])), models


def detect_pooled(body: bytes) -> tuple[str, str]:
    table = read(body)
    means = table.groupby("unit").mean()
    offsets = table.drop(columns="unit").to_numpy() - means.loc[table["unit"]].to_numpy()
    model = EmpiricalCovariance(assume_centered=True).fit(offsets)
    return as_json(results(model.mahalanobis(offsets), offsets.shape[1])), document(means.to_numpy(), model.covariance_)


def update(body: bytes, model: EmpiricalCovariance, n: int) -> str:
    rows = read(body).to_numpy()
    m, step = len(rows), rows.mean(axis=0) - model.location_
    scatter = n * model.covariance_ + m * np.cov(rows.T, bias=True) + np.outer(step, step) * n * m / (n + m)
    return document(model.location_ + step * m / (n + m), scatter / (n + m))


def drift(body: bytes, model: EmpiricalCovariance, n: int) -> str:
    """Hotelling's and Box's tests, the count of gross outliers, the divergence, and how each feature moved."""
    rows = read(body).to_numpy()
    (m, p), own, step = rows.shape, np.cov(rows.T), rows.mean(axis=0) - model.location_
    pooled = (n * model.covariance_ + m * own) / (n + m)
    logs = [np.linalg.slogdet(each)[1] for each in (pooled, model.covariance_, own)]
    shift = step @ np.linalg.solve(pooled, step) * n * m / (n + m)
    tails = stats.chi2.sf([shift, np.dot([n + m, -n, -m], logs)], [p, p * (p + 1) / 2])
    offsets, precision, spread = rows - model.location_, model.precision_, model.covariance_.diagonal() ** 0.5
    n_gross = int((np.einsum("ij,ij->i", offsets @ precision, offsets) > stats.chi2.isf(1e-4, p)).sum())
    divergence = (np.sum(precision * own) + step @ precision @ step - p + logs[1] - logs[2]) / 2
    moves = {"mean_shift": (step / spread).tolist(), "spread_ratio": (own.diagonal() ** 0.5 / spread).tolist()}
    return json.dumps({"tests": tails.tolist(), "n_gross": n_gross, "kl_divergence": divergence} | moves)


def whiten(body: bytes, model: EmpiricalCovariance) -> str:
    variances, axes = np.linalg.eigh(model.covariance_)
    return json.dumps(((read(body).to_numpy() - model.location_) @ (axes / variances**0.5)).tolist())


def distances(body: bytes, count: int) -> str:
    rows = read(body).to_numpy()
    return json.dumps(cdist(rows, rows[:count], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T))).tolist())


def chart(body: bytes, model: EmpiricalCovariance) -> bytes:
    squares = model.mahalanobis(rows := read(body).to_numpy())
    cutoff, figure = stats.chi2.isf(0.025, rows.shape[1]), Figure(layout="tight")
    axes = figure.subplots()
    for chosen, label in (squares <= cutoff, "normal"), (squares > cutoff, "flagged"):
        axes.scatter(np.flatnonzero(chosen), squares[chosen] ** 0.5, s=8, label=label)
    axes.axhline(cutoff**0.5)
    axes.set(xlabel="Row", ylabel="Distance")
    axes.legend(loc="upper right")
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


SCRIPT = """
import sys, pandas, scipy.stats, sklearn.covariance
rows = pandas.read_csv(sys.argv[1]).to_numpy()
squares = sklearn.covariance.EmpiricalCovariance().fit(rows).mahalanobis(rows)
tails = scipy.stats.chi2.sf(squares, rows.shape[1])
pandas.DataFrame({"d": squares**0.5, "d2": squares, "p": tails, "flag": tails < 0.025}).to_csv(sys.stdout)
"""
