"""Prints every table of docs/benchmarks.md: `python -m benchmarks [DATA_FOLDER]`."""

import os
import subprocess
import sys

# Where these two are set, they hold OpenBLAS to an older processor's kernels.
environment = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}
environment |= {"OPENBLAS_NUM_THREADS": "1"}
parts = [
    ["serving"],
    ["features"],
    ["library"],
    ["mcd"],
    ["everyday"],
    ["rules"],
    ["wide"],
    ["pooled"],
    ["calibration"],
    ["reading"],
    ["operations"],
    ["cluster"],
]
parts += [["logs", *sys.argv[1:2]], ["series", *sys.argv[1:2]], *(["accuracy", folder] for folder in sys.argv[1:2])]
for name, *arguments in parts:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], env=environment, check=True)
