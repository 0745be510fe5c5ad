import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from app.registry import Registry
from tests.service.registry.samples import Open


@pytest.fixture
def open_registry() -> Iterator[Open]:
    """Opens registries of JSON documents, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(closing(Registry(url, json.loads, **options)))


@pytest.fixture
def registry(open_registry: Open, database_url: str) -> Registry[Any]:
    return open_registry(database_url)


@pytest.fixture
def sqlite_url(tmp_path: Path) -> str:
    return f"sqlite:///{tmp_path / 'mahal.db'}"
