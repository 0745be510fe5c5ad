import json

from pytest import approx

from benchmarks.simulate_mcd import fingerprint
from mahal.cutoffs.simulated_table import TABLE_FILE


def test_the_table_was_simulated_with_this_search():
    stored, found = json.loads(TABLE_FILE.read_bytes())["fingerprint"], fingerprint()
    changed = [cell for cell in stored | found if found.get(cell) != approx(stored.get(cell), abs=1e-4)]
    assert not changed, (
        "The MCD's results on Gaussian rows have changed, so its simulated cutoffs are stale. Undo the change, or run "
        "`python -m benchmarks.simulate_mcd EMPTY_FOLDER` (about 90 minutes) and commit simulated_table.json."
    )
