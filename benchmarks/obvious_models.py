"""The models that one would write with pandas and scikit-learn for wide tables and for series."""

import json
from collections import deque

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import RobustScaler

from benchmarks.obvious import as_json, document, read

COMPONENTS = 3
LAGS, WIDTHS = 2, (1, 4, 16)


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


def lagged(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.hstack([rows[LAGS - lag : -lag] for lag in range(1, LAGS + 1)]), rows[LAGS:]


def moving_means(errors: np.ndarray) -> list[np.ndarray]:
    return [pd.DataFrame(errors).rolling(width, min_periods=1).mean().to_numpy() for width in WIDTHS]
