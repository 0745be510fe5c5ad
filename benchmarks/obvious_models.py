"""The models that one would write with pandas and scikit-learn for modes, labels, context, wide tables and series."""

import json
from collections import deque
from copy import deepcopy

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, SplineTransformer

from benchmarks.obvious import as_json, document, read, results

COMPONENTS, MODES = 3, 3
LAGS, WIDTHS = 2, (1, 4, 16)


def evaluation(body: bytes, model: EmpiricalCovariance) -> str:
    table = read(body)
    known = table.pop("known")
    squares = model.mahalanobis(table.to_numpy())
    precision, recall, thresholds = precision_recall_curve(known, squares)
    at = thresholds.searchsorted(stats.chi2.isf(np.geomspace(1e-6, 0.1, 10), table.shape[1]))
    ranking = roc_auc_score(known, squares), average_precision_score(known, squares)
    return json.dumps([ranking, precision[at].tolist(), recall[at].tolist()])


class Mixture:
    """The Gaussian mixture that BIC prefers, of up to one mode more than there are."""

    def __init__(self, rows: np.ndarray) -> None:
        fits = (GaussianMixture(count, random_state=0).fit(rows) for count in range(1, MODES + 2))
        self.mixture = min(fits, key=lambda each: each.bic(rows))
        self.quantiles = np.quantile(self.mixture.score_samples(rows), np.linspace(0, 1, 1000))

    @classmethod
    def document_of(cls, body: bytes) -> str:
        mixture = cls(read(body).to_numpy()).mixture
        return document(mixture.means_, mixture.covariances_)

    def score(self, body: bytes) -> str:
        rows = read(body).to_numpy()
        tails = self.quantiles.searchsorted(self.mixture.score_samples(rows)) / len(self.quantiles)
        return as_json(
            pd.DataFrame({"mode": self.mixture.predict(rows), "p_value": tails, "is_outlier": tails < 0.025})
        )


def detect_labels(body: bytes) -> str:
    """A row is also flagged if its numbers make one of its labels unlikely."""
    table = read(body)
    rows = table.select_dtypes("number").to_numpy()
    frame = results(EmpiricalCovariance().fit(rows).mahalanobis(rows), rows.shape[1])
    for _, labels in table.select_dtypes(exclude="number").items():
        codes, _ = pd.factorize(labels)
        chances = LinearDiscriminantAnalysis(solver="lsqr").fit(rows, codes).predict_proba(rows)
        frame["is_outlier"] |= chances[np.arange(len(rows)), codes] < 0.001
    return as_json(frame)


def detect_in_context(body: bytes) -> str:
    table = read(body)
    load = table.pop("load").to_frame()
    curve = make_pipeline(SplineTransformer(), LinearRegression()).fit(load, table)
    errors = table.to_numpy() - curve.predict(load)
    return as_json(results(EmpiricalCovariance().fit(errors).mahalanobis(errors), errors.shape[1]))


def update_subspace(body: bytes, before: IncrementalPCA) -> str:
    pca = deepcopy(before).partial_fit(read(body).to_numpy())
    return document(pca.mean_, pca.components_)


class Subspace:
    """PCA, refitted a few times on the three quarters of the rows that it suits best, with T² and Q."""

    def __init__(self, rows: np.ndarray) -> None:
        self.scaler = RobustScaler().fit(rows)
        scaled, is_kept = self.scaler.transform(rows), np.ones(len(rows), bool)
        for _ in range(5):
            self.pca = PCA(COMPONENTS, random_state=0).fit(scaled[is_kept])
            t2, q = self.statistics(scaled)
            farness = np.maximum(t2 / np.median(t2), q / np.median(q))
            is_kept = farness <= np.quantile(farness, 0.75)
        self.q_law = stats.norm(np.median(np.log(q)), stats.median_abs_deviation(np.log(q), scale="normal"))

    @classmethod
    def document_of(cls, body: bytes) -> str:
        pca = cls(read(body).to_numpy()).pca
        return document(pca.mean_, pca.components_)

    def statistics(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = self.pca.transform(scaled)
        residuals = scaled - self.pca.inverse_transform(scores)
        return (scores**2 / self.pca.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)

    def score(self, body: bytes) -> str:
        t2, q = self.statistics(self.scaler.transform(read(body).to_numpy()))
        tails = 2 * np.minimum(stats.chi2.sf(t2, COMPONENTS), self.q_law.sf(np.log(q)))
        return as_json(pd.DataFrame({"t2": t2, "q": q, "p_value": tails, "is_outlier": tails < 0.025}))


class Series:
    """A vector autoregression, with charts of its errors' moving means and a cutoff from held-out errors."""

    def __init__(self, rows: np.ndarray) -> None:
        past, now = lagged(rows)
        self.regression = LinearRegression().fit(past, now)
        means = moving_means(now - cross_val_predict(LinearRegression(), past, now, cv=KFold()))
        self.charts = [EmpiricalCovariance().fit(each) for each in means]
        self.quantiles = np.quantile(self.squares(means), np.linspace(0, 1, 1000))
        self.recent = deque(rows, maxlen=LAGS + max(WIDTHS))

    @classmethod
    def document_of(cls, body: bytes) -> list[str]:
        model = cls(read(body).to_numpy())
        charts = (document(each.location_, each.covariance_) for each in model.charts)
        return [document(model.regression.intercept_, model.regression.coef_), *charts]

    def squares(self, means: list[np.ndarray]) -> np.ndarray:
        return np.max([chart.mahalanobis(each) for chart, each in zip(self.charts, means, strict=True)], axis=0)

    def results(self, rows: np.ndarray) -> pd.DataFrame:
        past, now = lagged(rows)
        squares = self.squares(moving_means(now - self.regression.predict(past)))
        tails = 1 - self.quantiles.searchsorted(squares) / len(self.quantiles)
        return pd.DataFrame({"distance": squares**0.5, "p_value": tails, "is_outlier": tails < 0.01})

    def score(self, body: bytes) -> str:
        return as_json(self.results(read(body).to_numpy()))

    def score_next(self, body: bytes) -> str:
        self.recent.extend(json.loads(body))
        return as_json(self.results(np.array(self.recent)).tail(1))


def detect_with_routine(body: bytes) -> str:
    """A series, less its mean at each hour of the week."""
    table = read(body).set_index("time").sort_index()
    usual = table.groupby([table.index.dayofweek, table.index.hour]).transform("mean")
    rows = (table - usual).to_numpy()
    return as_json(Series(rows).results(rows))


def lagged(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.hstack([rows[LAGS - lag : -lag] for lag in range(1, LAGS + 1)]), rows[LAGS:]


def moving_means(errors: np.ndarray) -> list[np.ndarray]:
    return [pd.DataFrame(errors).rolling(width, min_periods=1).mean().to_numpy() for width in WIDTHS]
