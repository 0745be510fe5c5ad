"""The names of the methods. This module imports nothing, so that `mahal --help` stays quick."""

from typing import Literal

Method = Literal["mcd", "classical", "shrinkage"]
SearchName = Literal["fast", "sklearn"]
Cutoff = Literal["chi2_corrected", "chi2", "empirical"]
