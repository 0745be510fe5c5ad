from contextlib import closing

from sqlalchemy import insert, update

from app.registry import Registry, Timing
from app.registry.schema import models, versions, writes
from tests.service.registry.samples import Open, add, writing


def test_a_model_is_loaded_once_and_only_when_asked_for() -> None:
    loaded: list[bytes] = []
    with closing(Registry("memory", lambda document: loaded.append(document) or "model")) as registry:
        stored = add(registry, "pump", 7)
        assert loaded == []
        assert registry.peek("pump") is registry.get("pump", 1) is stored
        assert [stored.model, stored.model] == ["model", "model"]
        assert loaded == [b"7"]


def test_loading_models_evicts_the_least_recently_used(open_registry: Open) -> None:
    registry = open_registry("memory", cache_bytes=120_000)
    for name in "abc":
        add(registry, name, name)
    assert all(registry.peek(name) for name in "abc")
    assert [registry.get(name).model for name in "abac"] == list("abac")
    assert [name for name in "abc" if registry.peek(name)] == ["a", "c"]
    assert registry.get("b").model == "b"


def test_a_document_past_the_budget_is_still_served(open_registry: Open) -> None:
    registry = open_registry("memory", cache_bytes=1_000)
    stored = add(registry, "pump", "x" * 5_000)
    assert stored.model == "x" * 5_000
    assert registry.peek("pump") is stored


def test_a_start_preloads_the_latest_models_that_fit(open_registry: Open, database_url: str) -> None:
    open_registry(database_url).close()
    numbers = range(1, 301)
    with writing(database_url) as connection:
        connection.execute(
            insert(models).values(last_version=1, newest=1),
            [{"name": f"m{n}", "revision": n} for n in numbers],
        )
        connection.execute(
            insert(versions).values(version=1, summary="{}"),
            [{"name": f"m{n}", "document": b"%250d" % n} for n in numbers],
        )
        connection.execute(update(writes).values(revision=numbers[-1]))

    registry = open_registry(database_url, cache_bytes=100 * 2_000, timing=Timing(poll_seconds=600))
    assert len(registry.newest()) == 300
    assert [n for n in numbers if registry.peek(f"m{n}")] == list(numbers[-100:])
    assert registry.get("m1").model == 1


def test_a_superseded_version_leaves_memory_unless_it_is_asked_for_by_number():
    with closing(Registry("memory", bytes)) as registry:
        for version in 1, 2, 3:
            registry.add("m", lambda number: (b"%d" % number, {}))
            if version == 1:
                registry.get("m", 1)
        assert [registry.peek("m", version) is not None for version in (1, 2, 3)] == [True, False, True]
        assert registry.get("m", 2).document == b"2"
