"""Convert a cell's number between units of one quantity, such as `ms` and `s`, or `MiB` and `GiB`."""

import re
from functools import lru_cache

from mahal.tables import spelling
from mahal.tables.options import DecimalMark

SECONDS = "s"
# Hours, minutes and seconds, or minutes and seconds.
DURATION = re.compile(r"(?:(\d{1,6}):(?=\d\d:))?(\d{1,6}):([0-5]\d(?:[.,]\d+)?)")
_IN_SECONDS = {"sec": 1, "min": 60, "mins": 60, "h": 3600, "hour": 3600, "hours": 3600, "day": 86400, "days": 86400}
_PREFIXES = {"": 1, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "K": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def quantity(text: str, unit: str, wanted: str, mark: DecimalMark) -> float | None:
    """Return the number that a text spells in its `unit`, converted to the `wanted` one, or None if that fails."""
    duration = DURATION.fullmatch(text) if wanted == SECONDS and not unit else None
    if duration:
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in duration.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    value = spelling.number(text, mark)
    factor = ratio(unit, wanted) if unit else 1
    return None if value is None or not factor else value * factor


@lru_cache(maxsize=256)
def ratio(unit: str, other: str) -> float | None:
    """Return how many of the `other` unit make one `unit`, or None unless the two differ in scale alone."""
    if unit == other:
        return 1
    sizes, other_sizes = _sizes(unit), _sizes(other)
    return next((size / other_sizes[base] for base, size in reversed(sizes.items()) if base in other_sizes), None)


def _sizes(unit: str) -> dict[str, float]:
    """Return a unit's size in each base unit that it may be a multiple of, the shortest last. A power has no prefix."""
    if unit in _IN_SECONDS:
        return {SECONDS: _IN_SECONDS[unit]}
    prefixes = _PREFIXES if re.fullmatch(r"[^\W\d²³]+(/.*)?", unit) else {"": 1}
    return {unit.removeprefix(prefix): size for prefix, size in prefixes.items() if re.match(f"{prefix}.", unit)}
