"""Cut a baseline into consecutive folds for cross-validation, and a fold into blocks of work."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mahal.arrays import Mask
from mahal.cutoffs import empirical

FOLDS = empirical.BLOCKS
BLOCK_SLOTS = 1000


def split_into_folds(is_trusted: Mask) -> list[slice]:
    """Return FOLDS slices that cover the n slots, each with about as many trusted ones."""
    trusted = np.flatnonzero(is_trusted)
    inner_edges = trusted[len(trusted) * np.arange(1, FOLDS) // FOLDS].tolist()
    return [slice(start, stop) for start, stop in pairwise([0, *inner_edges, len(is_trusted)])]


def blocks_of(fold: slice) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each block of up to BLOCK_SLOTS in a fold."""
    return pairwise([*range(fold.start, fold.stop, BLOCK_SLOTS), fold.stop])
