"""Write a monitor to its part of the model document, and read it back."""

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
    """Return the fields of a `SeriesDocument`."""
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
    """Return the monitor that a document states. Raise if its arrays do not suit the features."""
    p = len(features)
    try:
        return Monitor(
            step=stated.step,
            scaling=Scaling(np.reshape(stated.centre, p), np.reshape(stated.spread, p)),
            cycles=_read_cycles(stated, p),
            forecast=_read_forecast(stated, features),
            charts=_read_charts(stated, p),
            freezes=Freezes(
                limits=np.reshape(stated.frozen_after, p),
                rests=np.array(stated.rests, float).reshape(p, 2),
                rest_limits=np.reshape(stated.frozen_at_rest_after, p),
            ),
        )
    except (ValueError, ArithmeticError):  # LinAlgError is a ValueError.
        raise InvalidModelError("The arrays in `series` do not suit the features. Export the model again.") from None


def _read_cycles(stated: SeriesDocument, p: int) -> Cycles | None:
    if not stated.cycles:
        return None
    frequencies = np.array(stated.cycles.frequencies)
    return Cycles(frequencies, np.reshape(stated.cycles.amplitudes, (p, 2 * len(frequencies))))


def _read_forecast(stated: SeriesDocument, features: Sequence[str]) -> Forecast:
    windows = stated.windows
    size = (LAGS + 1) * len(features)
    mean = np.reshape(windows.mean, size)
    scatter = np.reshape(windows.scatter, (size, size))
    forecast = Forecast(
        moments=Moments(windows.weight, windows.squared_weight, mean, scatter),
        wandering=np.unique([features.index(name) for name in stated.wandering]).astype(np.intp),
        reach=np.reshape(stated.reach, len(features)),
    )
    np.linalg.cholesky(forecast.covariance)  # It raises unless the covariance is positive definite.
    return forecast


def _read_charts(stated: SeriesDocument, p: int) -> Charts:
    charts = stated.charts
    return Charts(
        cap=charts.cap,
        allowance=charts.allowance,
        usual_length=charts.usual_length,
        covariances=np.reshape(charts.covariances, (2, p, p)),
        slopes=np.reshape(charts.slopes, len(WIDTHS)),
        intercepts=np.reshape(charts.intercepts, len(WIDTHS)),
    )
