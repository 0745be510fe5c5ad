import app  # noqa: F401, I001  (sets the BLAS threads, which must happen before NumPy loads)
import os

import numpy as np
import pytest

from app.importing import lasting_imports

pytest_plugins = ["tests.servers", "tests.browsers", "tests.postgres"]
# The tests start Python hundreds of times, and each would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with lasting_imports():
        return (yield)


@pytest.hookimpl(tryfirst=True)  # Before pytest selects by mark.
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "postgres"} & set(item.fixturenames):
            item.add_marker("external")
    # The library's files are short, so with them last the parallel runners finish together.
    items.sort(key=lambda item: item.nodeid.startswith("tests/library/"))


@pytest.fixture
def rng():
    """Draws from the seed in the variable SEED, so that CI can run the statistical tests on other data too."""
    return np.random.default_rng(int(os.environ.get("SEED", "0")))


@pytest.fixture(scope="session")
def server():
    from tests.servers import Server

    with Server() as running:
        yield running
