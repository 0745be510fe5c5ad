from typing import Any

import pytest

from app.registry import Registry
from mahal.errors import InUseError, InvalidOptionError, NotFoundError, StaleVersionError
from tests.service.registry.samples import Open, add


def test_versions_count_from_one_and_survive_a_restart(open_registry: Open, database_url: str) -> None:
    first = open_registry(database_url)
    assert [add(first, "pump", value).version for value in "ab"] == [1, 2]
    first.add("raw", lambda version: (b"\0\xff", {}))
    first.close()

    second = open_registry(database_url)
    assert second.newest() == {"pump": 2, "raw": 1}
    assert (second.get("pump").model, second.get("pump", 1).model) == ("b", "a")
    assert second.get("raw").document == b"\0\xff"
    assert second.versions("pump") == [1, 2]


def test_deleted_numbers_are_never_reused(registry: Registry[Any]) -> None:
    for value in "abc":
        add(registry, "pump", value)
    registry.delete("pump", 3)
    assert registry.get("pump").model == "b"
    assert add(registry, "pump").version == 4

    registry.delete("pump", 1)
    assert registry.versions("pump") == [2, 4]
    with pytest.raises(NotFoundError, match="no version 1; its newest is 4"):
        registry.get("pump", 1)

    registry.delete("pump")
    assert registry.newest() == {}
    with pytest.raises(NotFoundError, match="no model named 'pump'"):
        registry.get("pump", 2)
    assert add(registry, "pump").version == 5
    assert registry.versions("pump") == [5]


def test_an_alias_set_by_another_replica_protects_the_model(open_registry: Open, database_url: str) -> None:
    one, other = open_registry(database_url), open_registry(database_url)
    for name in "pump", "pump", "fan":
        add(one, name)
    other.move_alias("pump", "live", 1)
    with pytest.raises(InUseError, match="alias 'live'"):
        one.delete("pump")
    assert (one.versions("pump"), one.aliases("pump")) == ([1, 2], {"live": 1})
    one.delete("fan")
    one.delete("pump", force=True)
    assert one.newest() == {}


def test_expected_is_matched_against_the_newest_version(registry: Registry[Any]) -> None:
    for expected in ("*", {1}):
        with pytest.raises(StaleVersionError, match="expected to exist"):
            add(registry, "pump", expected=expected)
    add(registry, "pump")
    assert add(registry, "pump", expected="*").version == 2
    assert add(registry, "pump", expected=[2, 10**30]).version == 3
    with pytest.raises(StaleVersionError, match="at version 3"):
        add(registry, "pump", expected={2})
    with pytest.raises(StaleVersionError):
        registry.delete("pump", 1, expected=())
    registry.delete("pump", 1, expected={3})
    assert registry.versions("pump") == [2, 3]


def test_a_failing_build_changes_nothing(registry: Registry[Any]) -> None:
    with pytest.raises(ZeroDivisionError):
        registry.add("pump", lambda version: (b"", {"share": version / 0}))
    assert registry.healthy
    assert add(registry, "pump").version == 1


def test_absurd_versions_and_names_are_refused_politely(registry: Registry[Any]) -> None:
    add(registry, "pump")
    for version in (0, -1, 2, 2**63, 10**30, -(10**5000)):
        assert registry.peek("pump", version) is None
        for action in (registry.get, registry.delete):
            with pytest.raises(NotFoundError):
                action("pump", version)
    for name in ("", "a\0", "\ud800", "x" * 10_000):
        for lookup in (registry.get, registry.delete, registry.versions):
            with pytest.raises(NotFoundError):
                lookup(name)
        with pytest.raises(NotFoundError):
            registry.list_versions(name, 1, None)
        with pytest.raises(InvalidOptionError):
            add(registry, name)
    assert registry.versions("pump") == [1]


def test_memory_databases_keep_nothing_and_share_nothing(open_registry: Open) -> None:
    registry = open_registry("memory", cache_bytes=0)
    add(registry, "pump", "a")
    add(registry, "pump", "b")
    assert registry.get("pump", 1).model == "a"
    assert registry.location == "memory"
    assert open_registry("memory").newest() == {}
