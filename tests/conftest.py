import app  # noqa: F401, I001  (sets the BLAS threads, which must happen before NumPy loads)
import numpy as np
import pytest

pytest_plugins = ["tests.browsers", "tests.postgres", "tests.servers"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def server():
    from tests.servers import Server

    with Server() as running:
        yield running
