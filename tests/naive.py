"""Slow and obvious versions of the fast code."""

from itertools import combinations

import numpy as np
from scipy import stats


def squared_distance(row, mean, covariance):
    """On the cells that the row has."""
    has = ~np.isnan(row)
    offset = (row - mean)[has]
    return offset @ np.linalg.inv(covariance[np.ix_(has, has)]) @ offset if has.any() else np.nan


def explanation(row, mean, covariance, feature):
    """The fall in the squared distance without the feature, and its regression on the others."""
    without = row.copy()
    without[feature] = np.nan
    has = ~np.isnan(without)
    slopes = np.linalg.solve(covariance[np.ix_(has, has)], covariance[has, feature])
    fall = squared_distance(row, mean, covariance) - np.nan_to_num(squared_distance(without, mean, covariance))
    return fall, mean[feature] + slopes @ (row - mean)[has]


def log_determinant(rows):
    return np.linalg.slogdet(np.atleast_2d(np.cov(rows.T)))[1]


def least_log_determinant(rows, size):
    subsets = rows[np.array(list(combinations(range(len(rows)), size)))]
    centred = subsets - subsets.mean(axis=1, keepdims=True)
    return np.linalg.slogdet(centred.transpose(0, 2, 1) @ centred / (size - 1))[1].min()


def mardia_p_value(rows):
    n, p = rows.shape
    centred = rows - rows.mean(axis=0)
    products = centred @ np.linalg.inv(np.cov(rows.T, bias=True)) @ centred.T
    small_sample = (p + 1) * (n + 1) * (n + 3) / (n * ((n + 1) * (p + 1) - 6))
    skew = stats.chi2.sf(n * small_sample * np.mean(products**3) / 6, p * (p + 1) * (p + 2) / 6)
    mean = p * (p + 2) * (n - 1) / (n + 1)
    variance = 8 * p * (p + 2) * (n - 3) * (n - p - 1) * (n - p + 1) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    kurtosis = 2 * stats.norm.sf(abs(np.mean(products.diagonal() ** 2) - mean) / variance**0.5)
    return min(1, 2 * min(skew, kurtosis))
