"""A model's life: aliases, refits, conditions and pruning."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import mahal
from tests.servers import Server, new_name, ok, refused

COLUMNS = list("abc")


def path(model, rest=""):
    return f"/api/v1/models/{model['name']}{rest}"


def point(server, model, version, alias="live", **headers):
    return server.http.put(path(model, f"/aliases/{alias}"), json={"version": version}, headers=headers)


def write(server, model, action, rows, columns=COLUMNS, **options):
    return ok(server.post(f"models/{model['name']}/{action}", rows, columns, **options), 201)


def versions(server, model):
    return [each["version"] for each in ok(server.http.get(path(model, "/versions")))["items"]]


@pytest.fixture
def rows(rng):
    return rng.normal(size=(100, 3))


def test_a_model_with_an_alias_is_deleted_only_whole_and_by_force(server, rows):
    model = server.fit(rows, method="classical")
    ok(point(server, model, 1))
    assert "force=true" in refused(server.http.delete(path(model)), 409)
    refused(server.http.delete(path(model), params={"force": False}), 409)
    refused(server.http.delete(path(model), params={"version": 1, "force": True}), 409)
    assert server.score(model, rows[:1], version="live")["version"] == 1
    assert server.http.delete(path(model), params={"force": True}).status_code == 204
    server.fit(rows, name=model["name"])
    assert ok(server.http.get(path(model, "/aliases"))) == {"items": []}


def test_an_alias_works_wherever_a_number_does(server, rows):
    model = server.fit(rows, COLUMNS, method="classical")
    write(server, model, "fit", rows + 50)
    ok(point(server, model, 1, "candidate"))
    assert ok(point(server, model, "candidate")) == {"alias": "live", "version": 1}
    for action in "score", "drift", "refit":
        in_body = server.http.post(path(model, f"/{action}"), json={"data": rows.tolist(), "version": "live"}).json()
        assert in_body.get("origin", in_body)["version"] == 1
    assert abs(ok(server.post(f"models/{model['name']}/whiten", rows, version="live"))["data"][0][0]) < 5
    by_alias, by_number = (ok(server.post("distances", rows[:2], model=model["name"], version=v)) for v in ("live", 1))
    assert by_alias == by_number and ok(server.http.get(path(model), params={"version": "live"})) == model
    assert "no alias" in refused(server.http.get(path(model), params={"version": "dead"}), 404)
    refused(point(server, model, 99), 404), refused(point(server, model, 1, "7"), 422)


def test_of_two_promotions_from_one_version_just_one_wins(server, rows):
    model = server.fit(rows, COLUMNS, method="classical")
    for _ in range(4):
        write(server, model, "update", rows[:2])
    ok(point(server, model, 1, **{"if-none-match": "*"}))
    refused(point(server, model, 1, **{"if-none-match": "*"}), 412)
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda at: point(server, model, at, **{"if-match": '"1"'}).status_code, range(2, 6))
    assert sorted(replies) == [200, 412, 412, 412]


def test_if_none_match(server):
    name, document, only_new = new_name(), {"mean": [0], "covariance": [[1]]}, {"if-none-match": "*"}
    model = ok(server.http.put(f"/api/v1/models/{name}", json=document, headers=only_new), 201)
    refused(server.http.put(path(model), json=document, headers=only_new), 412)
    statuses = [
        server.http.get(path(model), headers={"if-none-match": tag}).status_code for tag in ('"2", W/"1"', '"2"')
    ]
    assert statuses == [304, 200]


def test_each_version_says_how_it_was_made(server, rows):
    model = server.fit(rows, COLUMNS, support_fraction=0.9, alpha=0.01)
    write(server, model, "update", rows[:5])
    ok(server.http.put(path(model), json=model), 201)
    changed = write(server, model, "refit", rows, method="classical", alpha="")
    assert changed["origin"]["options"] == {"method": "classical"} and changed["alpha"] == 0.025
    assert write(server, model, "refit", rows, version=2)["mcd"]["support_size"] == 90
    made = [tuple(each["origin"].values()) for each in ok(server.http.get(path(model, "/versions")))["items"]]
    assert made == [("fit", None), ("update", 1), ("restore", 1), ("refit", 3), ("refit", 2)]


def test_a_refit_takes_another_form_of_table(server, rows):
    table = pd.DataFrame(rows + [0, 10, 20] * rows**0, columns=COLUMNS)
    options = {"skip_rows": 1, "columns": "a,b,c", "header": False}
    text = "Export\n" + table.to_csv(index=False, header=False)
    model = ok(server.http.post(f"/api/v1/models/{new_name()}/fit", content=text, params=options), 201)
    assert ok(server.http.post(path(model, "/refit"), content=text), 201)["features"] == COLUMNS
    again = ok(server.http.post(path(model, "/refit"), content=table[list("cab")].to_json(orient="records")), 201)
    assert dict(zip(again["features"], map(round, again["mean"]), strict=True)) == {"a": 0, "b": 10, "c": 20}


def test_a_refit_keeps_the_names_and_an_edited_alpha(server, rows):
    model = server.fit(rows, COLUMNS)
    ok(server.http.put(path(model), json=model | {"alpha": 0.3}), 201)
    again = write(server, model, "refit", rows, None)
    assert (again["features"], again["alpha"]) == (COLUMNS, 0.3)
    assert write(server, model, "refit", rows, list("abz"))["notes"][0]["columns"] == ["c", "z"]
    refused(server.post(f"models/{model['name']}/refit", rows[:, :2]), 422)
    refused(server.put(model | {"origin": {"action": "fit", "options": {"version": 2}}}), 422)


def test_options_that_no_longer_apply_lapse(server, rows):
    def options_after(**sent):
        body = {"data": table.to_dict("records"), "version": 1, **sent}
        return ok(server.http.post(path(model, "/refit"), json=body), 201)["origin"]["options"]

    table = pd.DataFrame(rows, columns=COLUMNS).assign(g=[0, 1] * 50)
    model = server.fit(table.to_numpy(), list(table), support_fraction=0.8, group_by="g", pooled=True)
    assert options_after(method="mcd")["support_fraction"] == 0.8
    assert options_after(method="classical", group_by=None) == {"method": "classical"}


def test_a_refit_of_a_released_document_keeps_what_that_shows(server, rows):
    stored = server.fit(rows, COLUMNS, method="classical", exclude="c", alpha=0.2)
    model = ok(server.put({key: own for key, own in stored.items() if key != "origin"} | {"format": 1}), 201)
    again = write(server, model, "refit", rows)
    assert [again[key] for key in ("method", "features", "alpha")] == ["classical", ["a", "b"], 0.2]


def test_a_range_of_versions_goes_and_the_file_shrinks(tmp_path, rng):
    with Server(f"sqlite:///{tmp_path}/mahal.db") as server:
        model = server.fit(rng.normal(size=(200, 50)), method="classical")
        for _ in range(20):
            write(server, model, "update", rng.normal(size=(1, 50)), None)
        before = (tmp_path / "mahal.db").stat().st_size
        refused(server.http.delete(path(model, "/versions?last=99")), 409)
        ok(point(server, model, 1))
        refused(server.http.delete(path(model, "/versions?last=20")), 409)
        refused(server.http.delete(path(model, "/versions")), 422)
        assert server.http.delete(path(model, "/versions?first=2&last=20")).status_code == 204
        assert versions(server, model) == [1, 21] and (tmp_path / "mahal.db").stat().st_size < before / 3
        refused(server.http.get(path(model), params={"version": 20}), 404)


def test_the_client(server, rows):
    with mahal.Client(server.url) as client:
        client.fit(name := new_name(), rows, method="classical", columns=COLUMNS, exclude=["c"])
        client.set_alias(name, "live", 1)
        assert client.refit(name, rows, columns=COLUMNS, alpha=0.5).origin.options["exclude"] == ["c"]
        for _ in range(3):
            client.update(name, rows[:, :2], keep_versions=1)
        assert [each["version"] for each in client.versions(name)] == [1, 2, 5]
        assert (client.aliases(name), client.score(name, rows[:, :2], version="live").version) == ({"live": 1}, 1)
        client.delete_alias(name, "live")
        assert client.aliases(name) == {}
