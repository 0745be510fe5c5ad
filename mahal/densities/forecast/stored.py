"""A monitor's part of the model document."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mahal.covariance.moments import Moments
from mahal.densities.forecast.charts import WIDTHS, Charts
from mahal.densities.forecast.cycles import Cycles
from mahal.densities.forecast.forecast import LAGS, Forecast
from mahal.densities.forecast.frozen import Freezes
from mahal.densities.forecast.monitor import Monitor, Scaling
from mahal.document.schema import SeriesDocument
from mahal.errors import InvalidModelError


def to_document(monitor: Monitor, features: Sequence[str]) -> dict[str, Any]:
    charts = monitor.charts
    return {
        "step": monitor.step,
        **monitor.scaling._asdict(),
        "cycles": monitor.cycles,
        "wandering": [features[at] for at in monitor.forecast.wandering.tolist()],
        "reach": monitor.forecast.reach,
        "windows": monitor.forecast.moments,
        "charts": {name: getattr(charts, name) for name in charts.__dataclass_fields__},
        "frozen_after": monitor.freezes.limits,
        "rests": monitor.freezes.rests,
        "frozen_at_rest_after": monitor.freezes.rest_limits,
    }


def from_document(stated: SeriesDocument, features: Sequence[str]) -> Monitor:
    p, windows, charts, cycles = len(features), stated.windows, stated.charts, stated.cycles
    size, n_charts = (LAGS + 1) * p, len(WIDTHS)
    try:
        scatter = np.reshape(windows.scatter, (size, size))
        moments = Moments(windows.weight, windows.squared_weight, np.reshape(windows.mean, size), scatter)
        forecast = Forecast(
            moments,
            np.unique([features.index(name) for name in stated.wandering]).astype(np.intp),
            np.reshape(stated.reach, p),
        )
        np.linalg.cholesky(forecast.covariance)
        return Monitor(
            stated.step,
            Scaling(np.reshape(stated.centre, p), np.reshape(stated.spread, p)),
            Cycles(np.array(cycles.frequencies), np.reshape(cycles.amplitudes, (p, 2 * len(cycles.frequencies))))
            if cycles
            else None,
            forecast,
            Charts(
                charts.cap,
                charts.allowance,
                charts.usual_length,
                np.reshape(charts.covariances, (2, p, p)),
                np.reshape(charts.slopes, n_charts),
                np.reshape(charts.intercepts, n_charts),
            ),
            Freezes(
                np.reshape(stated.frozen_after, p),
                np.array(stated.rests, float).reshape(p, 2),
                np.reshape(stated.frozen_at_rest_after, p),
            ),
        )
    except (ValueError, ArithmeticError):  # LinAlgError is one too.
        raise InvalidModelError("The arrays in `series` do not suit the features. Export the model again.") from None
