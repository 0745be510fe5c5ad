import base64
from typing import Any

import pytest

from app.registry import Page, Registry
from mahal.errors import InvalidOptionError
from tests.postgres import Postgres
from tests.service.registry.samples import Open, add

NAMES = ["B", "Z", "_x", "a", "a-b", "a.b", "ab", "é"]


def names_page_by_page(registry: Registry[Any]) -> list[list[str]]:
    for name in reversed(NAMES):
        add(registry, name)
    pages = [registry.list_models(4, None)]
    while pages[-1].next:
        pages.append(registry.list_models(4, pages[-1].next))
    return [[item["name"] for item in page.items] for page in pages]


def test_models_are_listed_in_byte_order(registry: Registry[Any]) -> None:
    assert names_page_by_page(registry) == [NAMES[:4], NAMES[4:]]


def test_the_order_ignores_the_locale_of_the_database(open_registry: Open, postgres: Postgres) -> None:
    url = postgres.new_database("--template=template0", "--locale-provider=icu", "--icu-locale=en")
    assert names_page_by_page(open_registry(url)) == [NAMES[:4], NAMES[4:]]


def test_lists_hold_live_versions_alone(registry: Registry[Any]) -> None:
    for name in ["gone", *["pump"] * 12]:
        add(registry, name)
    registry.delete("gone")
    registry.delete("pump", 12)
    assert registry.list_models(10**30, None) == Page([{"name": "pump", "version": 11}], None)

    first = registry.list_versions("pump", 9, None)
    registry.delete("pump", 9)  # the cursor outlives the item that it points at
    second = registry.list_versions("pump", 9, first.next)
    assert [item["version"] for item in first.items + second.items] == list(range(1, 12))
    assert second.next is None


def test_bad_cursors_and_limits_are_refused(registry: Registry[Any]) -> None:
    add(registry, "pump")
    texts = [b"name:a\0", b"name:\xff", b"version:" + b"9" * 30, b"version:x", b"1"]
    forged = [base64.urlsafe_b64encode(text).decode().rstrip("=") for text in texts]
    for cursor in ["", "\0", "é", "\ud800", "pump", "x", *forged]:
        with pytest.raises(InvalidOptionError, match="cursor"):
            registry.list_models(1, cursor)
        with pytest.raises(InvalidOptionError, match="cursor"):
            registry.list_versions("pump", 1, cursor)
    with pytest.raises(InvalidOptionError, match="limit"):
        registry.list_models(0, None)
