"""The service, the command line, the registry and the cluster, around the library `mahal`."""

import logging
import os

# Requests run side by side on small matrices, where BLAS threads only fight each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without a writable home, matplotlib keeps its font cache in a temporary folder, and warns of it in plain text.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
