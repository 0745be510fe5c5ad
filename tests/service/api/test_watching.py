"""Evaluations, open episodes and their gauges, through the service."""

import json

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import mahal
from mahal.options import EvaluateOptions
from tests.library.real import log, process
from tests.servers import mahal as run_mahal
from tests.servers import new_name, ok, refused


@pytest.fixture
def table(rng):
    table = log(process(rng, 700, 0.3))
    table.loc[680:, "a"] += 30
    return table


def csv(table):
    return table.to_csv(index=False)


def gauges(server, key=None, family="mahal_stream_in_episode"):
    text = server.http.get("/metrics", headers={"authorization": f"Bearer {key}"}).text
    samples = (each for own in text_string_to_metric_families(text) for each in own.samples if each.name == family)
    return {tuple(each.labels.values()): each.value for each in samples}


@pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
def test_all_three_interfaces_evaluate_alike(server, table, tmp_path):
    model = server.fit(csv(table[:500]), time="t")
    labelled = table[500:].assign(bad=table.index[500:] >= 680)
    path = f"models/{model['name']}/evaluate"
    served = ok(server.post(path, csv(labelled), label="bad"))
    own = mahal.load(model).evaluate(labelled, EvaluateOptions(label="bad"))
    with mahal.Client(server.url) as client:
        assert client.evaluate(model["name"], labelled, label="bad").by_alpha == own.by_alpha == served["by_alpha"]
    (tmp_path / "model.json").write_text(json.dumps(model))
    printed = run_mahal("evaluate", tmp_path / "model.json", "-", "--label", "bad", stdin=csv(labelled).encode()).stdout
    assert json.loads(printed) == served and served["incidents_found"] == 1
    assert server.post(path, csv(labelled), label="bad", format="csv").text.startswith('"alpha","precision"')
    assert "1 of 1 incident found" in server.post(path, csv(labelled), label="bad", format="html").text
    assert "needs the option label" in refused(server.post(path, csv(labelled)), 422)
    assert "one class" in refused(server.post(path, csv(labelled.assign(bad=0)), label="bad"), 422)


def test_an_episode_stays_listed_while_another_machine_sends_and_until_it_closes(server, table, rng):
    calm = log(process(rng, 800, 0.3))
    name = server.fit(
        csv(pd.concat([table[:500].assign(m="one"), calm[:500].assign(m="two")])), time="t", group_by="m", alpha=1e-6
    )["name"]

    def episode_after(rows):
        ok(server.post(f"models/{name}/score", csv(rows), stream="line"))
        (item,) = ok(server.http.get(f"/api/v1/models/{name}/streams"))["items"]
        assert gauges(server)[name, "line"] == (item["episode"] is not None)
        return item["episode"]

    assert episode_after(table[500:600].assign(m="one")) is None
    opened = episode_after(table[600:].assign(m="one"))
    assert (opened["group"], opened["start"]) == ("one", table.t[680].isoformat())
    assert episode_after(calm[500:].assign(m="two")) == opened
    assert episode_after(calm[700:].assign(m="one")) is None


def test_embeddings_are_fitted_scored_tested_and_updated(server, rng):
    def records(n):
        return json.dumps(
            [{"key": f"k{at}", "embedding": row} for at, row in enumerate(rng.normal(size=(n, 60)).tolist())]
        )

    name = new_name()
    assert server.fit(records(100), name=name)["method"] == "pca"
    far = json.dumps({"key": "k", "embedding": np.full(60, 9).tolist()})
    assert ok(server.post(f"models/{name}/score", far, id="key"))["is_outlier"] == [True]
    assert ok(server.post(f"models/{name}/drift", records(50)))["n_rows"] == 50
    assert ok(server.post(f"models/{name}/update", records(50)), 201)["n_rows"] > 140
