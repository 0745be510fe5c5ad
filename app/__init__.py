"""Multivariate outlier detection: bytes → Table → Model → Scores → bytes."""

import os

# Requests run side by side on small matrices, where BLAS threads only fight each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
