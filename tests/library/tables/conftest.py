import numpy as np
import pytest
from numpy.typing import NDArray


@pytest.fixture(params=[7, 700], ids=["short", "long"])
def rows(request: pytest.FixtureRequest) -> NDArray[np.float64]:
    """Only the long one goes past the rows that settle a CSV's layout, and takes the fast path in JSON."""
    return np.round(np.random.default_rng(0).normal([1700, 0], [900, 8], (request.param, 2)), 2)
