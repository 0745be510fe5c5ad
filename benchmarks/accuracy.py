"""Detection on labelled public data: `python -m benchmarks.accuracy FOLDER`.

FOLDER/adbench/*.csv.gz have a last column `label`.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.everyday import DETECTORS, ours
from benchmarks.measuring import print_table


def labelled(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1] == 1


def adbench_rows(folder: Path) -> Iterator[list[object]]:
    results: dict[str, list[tuple[float, float]]] = {}
    for path in sorted(folder.glob("*.csv.gz")):
        rows, is_anomaly = labelled(path)
        for name, detector in (DETECTORS | {"method=classical": partial(ours, method="classical")}).items():
            ranking, flagged = detector(rows)
            results.setdefault(name, []).append((roc_auc_score(is_anomaly, ranking), flagged[~is_anomaly].mean()))
    for name, each in results.items():
        area, alarms = np.mean(each, axis=0)
        yield [name, len(each), f"{area:.3f}", f"{alarms:.1%}"]


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    header = ["Method", "Sets", "Mean AUROC", "Labelled-normal rows flagged"]
    print_table("ADBench, detect", header, adbench_rows(folder / "adbench"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
