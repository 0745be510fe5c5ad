"""Check the conditions that a write puts on the present version, as HTTP's If-Match and If-None-Match do."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from mahal.errors import StaleVersionError, quoted

# A set of version numbers, or "*" for any version.
Versions = Collection[int] | Literal["*"]


@dataclass(frozen=True)
class Unless:
    """The present version must be none of `unwanted`, and one of `wanted` if those are given."""

    unwanted: Versions
    wanted: Versions | None = None


Expected = Versions | Unless | None


def is_among(version: int | None, versions: Versions) -> bool:
    """Return whether the version exists and is one of `versions`."""
    return version is not None and (versions == "*" or version in versions)


def check_expected(name: str, present: int | None, expected: Expected, kind: str = "Model") -> None:
    """Raise unless the `present` version meets the condition. It is None if the model or alias does not exist."""
    subject = f"{kind} {quoted(name)}"
    if isinstance(expected, Unless):
        if is_among(present, expected.unwanted):
            raise StaleVersionError(f"{subject} is already at version {present}. Leave out If-None-Match to change it.")
        expected = expected.wanted
    if expected is None or is_among(present, expected):
        return
    if present is None:
        raise StaleVersionError(f"{subject} was expected to exist, and does not. Leave out If-Match to create it.")
    raise StaleVersionError(
        f"{subject} is at version {present}, which is not the one expected. Read it again, then repeat the request."
    )
