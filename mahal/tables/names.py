"""Compare column names, and make up those that are not given."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from mahal.errors import InvalidOptionError, TooLargeError, quoted

LONGEST_NAME = 1000


def folded(name: str) -> str:
    """Return a name without what people do not tell apart: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def require_short_name(name: str) -> None:
    """Raise if a column's name is too long for results to repeat it."""
    if len(name) > LONGEST_NAME:
        raise TooLargeError(
            f"The name of column {quoted(name)} has {len(name):,} characters, over the limit of {LONGEST_NAME:,}. "
            "Shorten it, or name the columns with columns=."
        )


def shortened(name: str) -> str:
    """Return a name that is cut to the longest length allowed."""
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


@lru_cache(maxsize=64)
def numbered(count: int) -> tuple[str, ...]:
    """Return the names x1, x2 and so on for `count` columns."""
    return tuple(f"x{position + 1}" for position in range(count))


def completed(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """Return a name for each of `count` columns, without surrounding spaces. Raise if `names` has another length."""
    if not names or not any(names):
        return numbered(count)
    if len(names) != count:
        raise InvalidOptionError(
            f"`columns` gives {len(names):,} names, but the table has {count:,} columns. Give one name for each column."
        )
    stripped = tuple(map(str.strip, names))
    if all(stripped):
        return stripped
    return tuple(name or f"unnamed_{position + 1}" for position, name in enumerate(stripped))
