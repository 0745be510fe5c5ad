"""Read a mean and covariance from a model document, which may have been written by hand."""

import numpy as np

from mahal.covariance.gaussian import Gaussian
from mahal.document.schema import PopulationDocument
from mahal.document.strict import EXAMPLE
from mahal.errors import InvalidModelError


def stated_gaussian(document: PopulationDocument, p: int) -> Gaussian:
    """Return the document's mean and covariance for p features. Raise if they cannot be those of any rows."""
    if not (document.mean and document.covariance):
        raise InvalidModelError(f"A model needs a mean and a covariance. Send one like {EXAMPLE}.")
    if {len(document.mean), len(document.covariance), *map(len, document.covariance)} != {p}:
        raise InvalidModelError(f"With {p} features, the mean needs {p} numbers and the covariance {p} rows of {p}.")
    covariance = np.array(document.covariance)
    if (covariance.diagonal() < 0).any():
        raise InvalidModelError("The covariance has a negative variance on its diagonal. Correct it.")
    # The mean's own rounding is all the spread that a constant has.
    spread = np.sqrt(covariance.diagonal()) + 1e-12 * np.minimum(np.abs(document.mean), 1e150)
    largest = np.outer(spread, spread)
    if (np.abs(covariance - covariance.T) > 1e-8 * largest).any():
        raise InvalidModelError("The covariance is not symmetric. Make cell (i, j) equal to cell (j, i).")
    if (np.abs(covariance) > (1 + 1e-6) * largest).any():
        raise InvalidModelError(
            "The covariance is impossible: it implies a correlation beyond 1. Check the cells off the diagonal."
        )
    gaussian = Gaussian(np.array(document.mean), (covariance + covariance.T) / 2)
    if not gaussian.rank:
        raise InvalidModelError("Nothing varies in this covariance. Give at least one feature a positive variance.")
    return gaussian
