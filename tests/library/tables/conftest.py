import numpy as np
import pytest
from numpy.typing import NDArray


@pytest.fixture(params=[7, 700], ids=["short", "long"])
def rows(request: pytest.FixtureRequest) -> NDArray[np.float64]:
    """Give a short and a long table. Only the long one outlasts a CSV's head, and takes the fast path in JSON."""
    return np.round(np.random.default_rng(0).normal([1700, 0], [900, 8], (request.param, 2)), 2)
