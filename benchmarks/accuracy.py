"""Detection on labelled public data: `python -m benchmarks.accuracy FOLDER`.

FOLDER/adbench/*.csv.gz have a last column `label`, and FOLDER/tep/d*.csv.gz a last column `fault`.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.covariance import EmpiricalCovariance, MinCovDet
from sklearn.metrics import roc_auc_score

from benchmarks.everyday import DETECTORS, ours
from benchmarks.measuring import print_table
from tests.shortcuts import fit, score

Detector = Callable[[np.ndarray], np.ndarray]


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


def tennessee_rows(folder: Path) -> Iterator[list[object]]:
    baseline = labelled(folder / "d00.csv.gz")[0]
    normal, *faulty = (labelled(folder / f"d{run:02}_te.csv.gz") for run in range(22))

    def fitted(**options: str) -> Detector:
        model = fit(baseline, alpha=0.01, **options)
        return lambda rows: score(model, rows).is_outlier

    def peer(estimator: EmpiricalCovariance) -> Detector:
        scale = baseline.std(axis=0)
        estimator.fit(baseline / scale)
        return lambda rows: estimator.mahalanobis(rows / scale) > stats.chi2.isf(0.01, len(scale))

    for name, flags in {
        "method=classical, cutoff=empirical": fitted(method="classical", cutoff="empirical"),
        "method=classical": fitted(method="classical"),
        "cutoff=empirical": fitted(cutoff="empirical"),
        "Default": fitted(),
        "scikit-learn EmpiricalCovariance, chi-square": peer(EmpiricalCovariance()),
        "scikit-learn MinCovDet, chi-square": peer(MinCovDet(random_state=0)),
    }.items():
        found = np.mean([flags(rows[is_fault]).mean() for rows, is_fault in faulty])
        yield [name, f"{flags(normal[0]).mean():.1%}", f"{found:.1%}"]


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    header = ["Method", "Sets", "Mean AUROC", "Labelled-normal rows flagged"]
    print_table("ADBench, detect", header, adbench_rows(folder / "adbench"))
    header = ["Method", "False alarms", "Fault rows detected"]
    print_table("Tennessee Eastman, alpha 0.01", header, tennessee_rows(folder / "tep"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
