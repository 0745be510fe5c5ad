import numpy as np

from tests.shortcuts import known, score


def test_empty_columns_do_not_change_whether_one_feature_accounts_for_a_row():
    """With d² = 36 in four cells, the excess is 32, and freeing one cell takes away only 9 of it."""
    model = known([0] * 24, np.eye(24).tolist())
    (why,) = score(model, np.array([[3.0] * 4 + [np.nan] * 20]), explain=True).explanations
    assert why["joint"]
    assert why["reason"].startswith("x1 is 3, usually 0")


def test_a_joint_rows_cause_is_compared_with_its_usual_value():
    """Two pairs of twins are far together, so each cell is about what its twin suggests."""
    model = known([10] * 4, np.kron(np.eye(2), [[1, 0.9], [0.9, 1]]).tolist())
    scores = score(model, [[16.1, 16, 16, 16]], explain=True)
    assert scores.explanations[0]["joint"]
    assert scores.to_pandas()[["cause", "cause_value", "cause_expected"]].to_numpy().tolist() == [["x1", 16.1, 10]]
