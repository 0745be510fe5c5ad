"""The Python library beside scikit-learn: `python -m benchmarks.library`."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats
from sklearn.covariance import EllipticEnvelope

import mahal
from benchmarks.measuring import print_table, seconds
from tests.library import real

DETECT = "import sys, app.cli; sys.exit(app.cli.main(['detect', 'examples/pumps.csv']))"
OBVIOUS_DETECT = """
import pandas, sklearn.covariance
rows = pandas.read_csv("examples/pumps.csv").select_dtypes("number").dropna()
print(rows.assign(flag=sklearn.covariance.EllipticEnvelope().fit_predict(rows)).to_csv())
"""


def start(code: str) -> float:
    return seconds(partial(subprocess.run, [sys.executable, "-c", code], check=True, capture_output=True), 3)


def rows(rng: np.random.Generator) -> Iterator[list[object]]:
    own, peer = start("import mahal"), start("import sklearn.covariance")
    yield ["Start Python and import", own * 1000, peer / own]
    own, peer = start(DETECT), start(OBVIOUS_DETECT)
    yield ["`mahal detect examples/pumps.csv`", own * 1000, peer / own]
    for shape, draw in ("bell-shaped", real.bell), ("lognormal", real.lognormal):
        training = draw(rng, 5000, 10)
        model, envelope = mahal.fit(training), EllipticEnvelope(random_state=0).fit(training)
        for n, repeats in (1, 1000), (10**6, 1):
            batches = [draw(rng, n, 10)] * repeats
            own = seconds(lambda model=model, batches=batches: [model.score(each).p_value for each in batches])
            peer = seconds(lambda e=envelope, batches=batches: [stats.chi2.sf(e.mahalanobis(b), 10) for b in batches])
            yield [f"Score {n:,} × 10, {shape}", own * 1000 / repeats, peer / own]


if __name__ == "__main__":
    print_table("Library", ["Job", "Time, ms", "× scikit-learn and SciPy"], rows(np.random.default_rng(13)))
