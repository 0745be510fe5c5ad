"""Describe rows in time order by a forecast from the rows before each, and by control charts of its errors."""

from mahal.densities.forecast.fitting import ForecastEstimator

ESTIMATOR = ForecastEstimator()
