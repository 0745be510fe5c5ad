"""R's covMcd, run through Rscript."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

SCRIPT = """
suppressMessages(library(robustbase))
stopifnot(packageVersion("robustbase") >= "0.99")
set.seed(0)
input <- file(commandArgs(TRUE)[1], "rb")
while (length(head <- readBin(input, "double", 4)) == 4) {
  x <- matrix(readBin(input, "double", head[1] * head[2]), ncol = head[2], byrow = TRUE)
  seconds <- Inf
  for (run in seq_len(head[4])) {
    began <- Sys.time()
    fit <- tryCatch(suppressWarnings(covMcd(x, alpha = head[3])), error = function(e) NULL)
    seconds <- min(seconds, as.numeric(Sys.time() - began, units = "secs"))
  }
  size <- h.alpha.n(head[3], head[1], head[2])
  cat(sprintf("%.17g", c(seconds, size, fit$raw.center, fit$raw.cov)), "\\n")
}
"""


class CovMcd(NamedTuple):
    seconds: float
    support_size: int
    raw_mean: np.ndarray
    raw_covariance: np.ndarray


def cov_mcd(jobs: list[tuple[np.ndarray, float]], repeats: int = 1) -> list[CovMcd]:
    """Fit each (rows, alpha). The estimates are empty where R gave up."""
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "rows")
        script.write_text(SCRIPT)
        with data.open("wb") as file:
            for rows, alpha in jobs:
                np.array([*rows.shape, alpha, repeats], float).tofile(file)
                rows.tofile(file)
        command = [os.environ.get("RSCRIPT", "Rscript"), str(script), str(data)]
        lines = subprocess.check_output(command, text=True).splitlines()
    fits = []
    for (rows, _), line in zip(jobs, lines, strict=True):
        numbers, p = np.array(line.split(), float), rows.shape[1]
        fits.append(CovMcd(numbers[0], int(numbers[1]), numbers[2 : 2 + p], numbers[2 + p :].reshape(-1, p)))
    return fits
