"""Reads the If-Match and If-None-Match headers, whose ETags are versions' numbers."""

import re

from app.registry import Expected, Unless, Versions

_ETAG = re.compile(r'"?(\d{1,18})"?')


def expected_by(if_match: str | None, if_none_match: str | None = None) -> Expected:
    """Return the versions that these headers allow a write to follow."""
    wanted = None if if_match is None else _versions_in(if_match)
    return wanted if if_none_match is None else Unless(unwanted_by(if_none_match), wanted)


def unwanted_by(if_none_match: str) -> Versions:
    """Return the versions that If-None-Match names. It compares weakly (RFC 9110), as a proxy may weaken an ETag."""
    return _versions_in(if_none_match.replace("W/", ""))


def _versions_in(header: str) -> Versions:
    tags = [tag.strip() for tag in header.split(",")]
    return "*" if "*" in tags else {int(match[1]) for match in map(_ETAG.fullmatch, tags) if match}
