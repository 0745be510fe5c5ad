"""Multivariate outlier detection by Mahalanobis distance.

>>> import mahal
>>> rows = [[1, 2], [2, 3.1], [1.5, 2.4], [2.1, 2], [1.1, 3], [100, 100]]
>>> mahal.detect(rows).outliers
array([5])
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mahal import errors
from mahal.errors import MahalError
from mahal.notes import Note, NoteWarning

if TYPE_CHECKING:
    from mahal.client.client import Client
    from mahal.detector import MahalanobisDetector
    from mahal.explain.explanations import Explanations
    from mahal.functions import detect, distances, fit, load
    from mahal.model import Model
    from mahal.monitoring.drift import Drift
    from mahal.monitoring.evaluation import Evaluation
    from mahal.pairwise import DistanceMatrix
    from mahal.results import Result, Whitened
    from mahal.scores import Scores

__version__ = "0.2.0"

__all__ = [
    "Client",
    "DistanceMatrix",
    "Drift",
    "Evaluation",
    "Explanations",
    "MahalError",
    "MahalanobisDetector",
    "Model",
    "Note",
    "NoteWarning",
    "Result",
    "Scores",
    "Whitened",
    "detect",
    "distances",
    "errors",
    "fit",
    "load",
]

# Each name is imported when it is first used, so that nobody waits for scikit-learn or httpx who does not need them.
_MODULES = {
    "Client": "client.client",
    "DistanceMatrix": "pairwise",
    "Drift": "monitoring.drift",
    "Evaluation": "monitoring.evaluation",
    "Explanations": "explain.explanations",
    "MahalanobisDetector": "detector",
    "Model": "model",
    "Result": "results",
    "Scores": "scores",
    "Whitened": "results",
} | dict.fromkeys(["detect", "distances", "fit", "load"], "functions")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'mahal' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"mahal.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
