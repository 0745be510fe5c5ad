"""Model versions, served from memory and written through to SQLite or PostgreSQL."""

from app.registry.memory import Stored
from app.registry.pages import Page
from app.registry.registry import Registry
from app.registry.rows import Expected, check_expected
from app.registry.timing import Timing

__all__ = ["Expected", "Page", "Registry", "Stored", "Timing", "check_expected"]
