"""Counts a model up by reading, adding one and writing back. As a program: counter.py URL TIMES."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from app.registry import Registry
from mahal.errors import NotFoundError, StaleVersionError


def count_up(registry: Registry[Any], times: int) -> Iterator[int]:
    """The versions written. Each document should equal its version, if no update was lost."""
    while times:
        with suppress(StaleVersionError):
            yield _increment(registry)
            times -= 1


def _increment(registry: Registry[Any]) -> int:
    try:
        seen = registry.get("counter")
    except NotFoundError:
        return registry.add("counter", lambda version: (b"%d" % version, {})).version
    return registry.add("counter", lambda _: (b"%d" % (seen.model + 1), {}), expected={seen.version}).version


if __name__ == "__main__":
    print("ready", flush=True)
    sys.stdin.read()  # so that several processes can be set off together
    with closing(Registry(sys.argv[1], json.loads)) as opened:
        print(*count_up(opened, int(sys.argv[2])))
