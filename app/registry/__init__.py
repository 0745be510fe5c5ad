"""Keep model versions and the states of streams in SQLite or PostgreSQL, and serve the models from memory."""

from app.registry.cache import Stored
from app.registry.conditions import Expected, Unless, Versions, check_expected, is_among
from app.registry.pages import Page
from app.registry.registry import Registry
from app.registry.streams import StreamLimits, StreamStatus
from app.registry.timing import Timing

__all__ = [
    "Expected",
    "Page",
    "Registry",
    "Stored",
    "StreamLimits",
    "StreamStatus",
    "Timing",
    "Unless",
    "Versions",
    "check_expected",
    "is_among",
]
