"""Model versions, served from memory and written through to SQLite or PostgreSQL, and the states of streams."""

from app.registry.conditions import Expected, Unless, Versions, check_expected, is_among
from app.registry.memory import Stored
from app.registry.pages import Page
from app.registry.registry import Registry
from app.registry.streams import StreamLimits
from app.registry.timing import Timing

__all__ = [
    "Expected",
    "Page",
    "Registry",
    "Stored",
    "StreamLimits",
    "Timing",
    "Unless",
    "Versions",
    "check_expected",
    "is_among",
]
