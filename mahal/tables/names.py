"""Column names: how they compare, and what stands in for those that are not given."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from mahal.errors import InvalidOptionError, TooLargeError, quoted

LONGEST_NAME = 1000


def folded(name: str) -> str:
    """The name without what people do not tell apart: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def require_short_name(name: str) -> None:
    """For a column that is used, as results repeat its name."""
    if len(name) > LONGEST_NAME:
        raise TooLargeError(
            f"The name of column {quoted(name)} has {len(name):,} characters, over the limit of {LONGEST_NAME:,}. "
            "Shorten it, or name the columns with columns=."
        )


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


@lru_cache(maxsize=64)
def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{position + 1}" for position in range(count))


def completed(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """A name for each of `count` columns, without surrounding spaces."""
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
