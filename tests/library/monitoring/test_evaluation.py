"""An evaluation agrees with scikit-learn and with the flags, and a series' with incidents that are counted by hand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from mahal.errors import InvalidOptionError, UnusableDataError
from mahal.options import EvaluateOptions
from tests.library.real import bell, log, process
from tests.shortcuts import fit, notes, score


def evaluate(model, rows, **options):
    return model.evaluate(rows, EvaluateOptions(label="bad", **options))


@pytest.fixture
def table(rng):
    table = pd.DataFrame(bell(rng, 2000, 3), columns=list("abc")).assign(bad=np.arange(2000) >= 1900)
    table.loc[table.bad, "a"] += 3
    return table


@pytest.fixture
def model(table):
    return fit(table[:1000], exclude="bad", method="classical")


@pytest.mark.parametrize("decimals", [0, 9])
def test_it_agrees_with_scikit_learn_also_on_ties(model, table, decimals):
    later = table[1000:].round(decimals)
    result, p_values = evaluate(model, later, alpha=0.03), score(model, later).p_value
    assert result.auroc == approx(roc_auc_score(later.bad, -p_values))
    assert result.average_precision == approx(average_precision_score(later.bad, -p_values))
    assert {0.025, 0.03} < {each["alpha"] for each in result.by_alpha} and "incidents" not in result.to_document()
    for each in result.by_alpha:
        flags = score(model, later, alpha=each["alpha"]).is_outlier
        assert each["recall"] == approx(recall_score(later.bad, flags))
        assert each["false_alarm_rate"] == approx(flags[~later.bad].mean())
        assert each["precision"] == (approx(precision_score(later.bad, flags)) if flags.any() else None)


@pytest.mark.parametrize("normal, outlier", [(0, 1), (0.0, 1.0), ("FALSE", "True"), ("0", " 1")])
def test_labels_may_be_spelled_in_several_ways(model, table, normal, outlier):
    spelled = table.assign(bad=np.where(table.bad, outlier, normal)).to_csv(index=False).encode()
    assert evaluate(model, spelled).auroc == approx(evaluate(model, table).auroc)


def test_rows_with_no_label_do_not_count_and_those_with_no_score_are_missed(model, table):
    table = table.astype({"bad": float})
    table.loc[:9, "bad"] = np.nan
    table.loc[1950:, list("abc")] = np.nan
    result = evaluate(model, table)
    assert (result.n_rows, result.n_positive) == (1990, 100) and result.by_alpha[-1]["recall"] <= 0.5
    assert {"unlabelled_rows", "unscored_rows"} <= notes(result).keys()


def test_the_label_takes_no_place_among_unnamed_features(table):
    model = fit(table[:1000].drop(columns="bad").to_numpy(), method="classical")
    expected = roc_auc_score(table.bad, score(model, table.drop(columns="bad").to_numpy()).distance)
    assert model.evaluate(table.to_numpy(float), EvaluateOptions(label="x4")).auroc == approx(expected)


@pytest.mark.parametrize(
    "bad, message",
    [(0, "no row is an outlier"), (True, "no row is normal"), (2, "has '2' in row 0"), ("yes", "has 'yes'")],
)
def test_labels_of_one_class_or_of_other_values_are_refused(model, table, bad, message):
    with pytest.raises(UnusableDataError, match=message):
        evaluate(model, table.assign(bad=bad))


def test_a_label_that_is_absent_unnamed_or_a_feature_is_refused(model, table):
    with pytest.raises(UnusableDataError, match="no column 'bad'"):
        evaluate(model, table.drop(columns="bad"))
    with pytest.raises(InvalidOptionError, match="needs the option label"):
        model.evaluate(table)
    with pytest.raises(UnusableDataError, match="given the answers"):
        evaluate(fit(table, features="a,b,bad"), table)


def test_a_series_has_its_incidents_their_delays_and_its_false_episodes(rng):
    table = log(process(rng, 2440, 0.3)).assign(bad=0)
    model, later = fit(table[:1000], time="t", exclude="bad", alpha=1e-6), table[1000:].reset_index(drop=True)
    later.loc[100:149, "bad"] = later.loc[600:619, "bad"] = 1
    later.loc[[*range(110, 150), 900, 905, 1200], "a"] += 30
    result = evaluate(model, later[::-1])
    assert [(each["found"], each["delay_rows"], each["delay"]) for each in result.incidents] == [
        (True, 10, 600),
        (False, None, None),
    ]
    assert result.incidents[0]["start"] == later.t[100].isoformat()
    assert (result.incidents_found, result.false_episodes, result.false_episodes_per_day) == (1, 2, approx(2))
    page = result.encode("html").decode()
    assert "1 of 2 incidents found, with 2 false episodes" in page and "after 10 min" in page and "<svg" in page


def test_each_machine_has_its_own_incidents_and_its_name_stays_text(rng):
    machines = [log(process(rng, 1200, 0.3)).assign(m=name, bad=0) for name in ("<b>one", "two")]
    machines[0].loc[1100:1119, ["a", "bad"]] += [30, 1]
    table = pd.concat(machines).sort_values("t", kind="stable")
    result = evaluate(fit(table[:2000], time="t", group_by="m", exclude="bad", alpha=1e-6), table[2000:])
    assert [(each["group"], each["first_row"], each["found"]) for each in result.incidents] == [("<b>one", 200, True)]
    assert b"<b>" not in result.encode("html")


def test_a_silent_sensor_finds_an_incident_or_is_a_false_episode(rng):
    table = log(process(rng, 900, 0.3)).assign(bad=0)
    model = fit(table[:500], time="t", exclude="bad", alpha=1e-6)
    table.loc[600:639, ["a", "bad"]] = np.nan, 1
    table.loc[800:839, "a"] = np.nan
    result = evaluate(model, table[500:])
    assert (result.incidents_found, result.false_episodes) == (1, 1)
    assert 0 < result.incidents[0]["delay_rows"] < 40


def test_an_incident_spans_rows_with_no_label_but_not_a_long_gap(rng):
    table = log(process(rng, 900, 0.3)).assign(bad=0.0)
    model = fit(table[:500], time="t", exclude="bad")
    table.loc[600:799, "bad"] = 1
    table.loc[[610, 620], "bad"] = np.nan
    incidents = evaluate(model, table[500:].drop(range(650, 750))).incidents
    assert [(each["first_row"], each["last_row"]) for each in incidents] == [(100, 149), (150, 199)]


def test_the_incident_of_a_machine_with_no_fit_is_missed(rng):
    table = log(process(rng, 700, 0.3)).assign(m="one", bad=False)
    model = fit(table[:500], time="t", group_by="m", exclude="bad")
    other = table[500:].assign(m="two", bad=np.arange(200) >= 180)
    (incident,) = evaluate(model, pd.concat([table[500:], other])).incidents
    assert (incident["group"], incident["first_row"], incident["found"]) == ("two", 380, False)


def test_many_known_outliers_bring_no_advice(model, table):
    assert "many_flagged" not in notes(evaluate(model, table[1800:]))
