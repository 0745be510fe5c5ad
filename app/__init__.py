"""The service, the command line, the registry and the cluster, around the library `mahal`."""

import os

# Requests run side by side on small matrices, where BLAS threads only fight each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
