"""Chooses a reply's format from the Accept header."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Literal, TypeVar, get_args

from mahal import tables
from mahal.errors import NotAcceptableError, quoted
from mahal.options import ScoresFormat, TableFormat

FormatT = TypeVar("FormatT", bound=str)
MEDIA_TYPES = {name: tables.MEDIA_TYPES[name] for name in ("json", "csv", "arrow", "parquet", "xlsx")} | {
    "html": "text/html",
    "svg": "image/svg+xml",
    "png": "image/png",
}

LEAST_WEIGHT = 0.001  # RFC 9110 gives q three decimals.

TABLE_FORMATS = get_args(TableFormat)
SCORES_FORMATS = get_args(ScoresFormat)


@lru_cache(maxsize=128)
def negotiate(accept: str, offered: Collection[FormatT]) -> FormatT:
    """Return the offered format that the Accept header prefers. The first wins a tie."""
    ranges = _weights(accept)
    if ranges.get("*/*"):
        # Some HTTP libraries list pages and images by default, so with a wildcard those must be asked for by format.
        ranges = {each: q for each, q in ranges.items() if not (q and each.startswith(("text/html", "image/")))}
    return _best(offered, ranges, accept)


def chart_format(accept: str) -> Literal["svg", "png"]:
    """Return a chart's format. `chart` asks for an image, so one that Accept omits will do as the last choice."""
    return _best(("svg", "png"), {"*/*": LEAST_WEIGHT / 2} | _weights(accept), accept)


def _weights(accept: str) -> dict[str, float]:
    """Return the weight `q` of each media range in an Accept header."""
    ranges: dict[str, float] = {}
    for item in (accept.lower().strip() or "*/*").split(","):
        media_range, *parameters = (part.strip() for part in item.split(";"))
        text = next((each[2:] for each in parameters if each.startswith("q=")), "1")
        weight = float(text) if text.replace(".", "", 1).isdecimal() else 1.0
        ranges[media_range] = max(weight, ranges.get(media_range, 0))
    return ranges


def _best(offered: Collection[FormatT], ranges: Mapping[str, float], accept: str) -> FormatT:
    """Return the offered format of the highest weight, or raise if all have none."""

    def weight_of(name: str) -> float:
        media_type = MEDIA_TYPES[name]
        # The most specific range decides, and wins a tie against a format that only a wildcard covers.
        for n_wildcards, each in enumerate((media_type, media_type.partition("/")[0] + "/*", "*/*")):
            if each in ranges:
                return ranges[each] * (1 - n_wildcards * 1e-6)
        return 0

    best = max(offered, key=weight_of)
    if not weight_of(best):
        types = ", ".join(MEDIA_TYPES[name] for name in offered)
        raise NotAcceptableError(f"No format suits Accept {quoted(accept)}. Accept one of: {types}.")
    return best
