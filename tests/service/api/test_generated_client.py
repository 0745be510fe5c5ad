"""A client that openapi-python-client makes of the served document. The references are SciPy and the library."""

import io
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

from tests import shortcuts
from tests.servers import ROOT, new_name, ok

GENERATOR = Path(sys.executable).with_name("openapi-python-client")
COLUMNS = ["flow", "pressure, bar", "heat"]


def typed(value):
    """The client leaves a part that does not fit its class as a dict, and a field that it does not know in one."""
    assert not isinstance(value, dict), value
    if attrs.has(type(value)):
        fields = attrs.asdict(value, recurse=False)
        further = fields.pop("additional_properties", {})
        assert not (fields and further), further
        typed([*fields.values(), *further.values()])
    for each in value if isinstance(value, list) else ():
        typed(each)
    return value


@pytest.fixture(scope="module")
def package(server, tmp_path_factory):
    if not GENERATOR.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("openapi-python-client is missing: run .ci/generator")
    folder = tmp_path_factory.mktemp("client")
    (folder / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    (folder / "config.json").write_text('{"post_hooks": []}')  # They only format the code.
    options = ["--path", "openapi.json", "--config", "config.json", "--meta", "none", "--output-path", "generated"]
    result = subprocess.run([GENERATOR, "generate", *options, "--fail-on-warning"], cwd=folder, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder / "generated"


@pytest.fixture(scope="module")
def api(package, server):
    """Each route's function by its name, bound to the server."""

    def bound(path):
        module = import_module(f"generated.api.{path.parent.name}.{path.stem}")
        return lambda *arguments, **options: typed(module.sync_detailed(*arguments, client=client, **options).parsed)

    settings = {"raise_on_unexpected_status": True, "httpx_args": {"trust_env": False}}
    with import_module("generated").Client(server.url, **settings) as client:
        yield SimpleNamespace(**{path.stem: bound(path) for path in package.glob("api/*/[a-z]*.py")})


@pytest.fixture(scope="module")
def models(package):
    return import_module("generated.models")


def test_every_route_has_a_function_with_a_short_name(api, server):
    paths = ok(server.http.get("/openapi.json"))["paths"]
    assert len(vars(api)) == sum(map(len, paths.values()))
    assert {"detect", "fit", "score", "get_model", "infer", "infer_version"} <= vars(api).keys()


def test_fit_and_score_in_each_layout_with_nulls(api, models, rng):
    name, rows, new = new_name(), rng.normal(size=(60, 3)), rng.normal(size=(4, 3))
    body = models.TableBody(data=rows.tolist(), columns=COLUMNS)
    model = api.fit(name, body=body, method=models.FitMethod.CLASSICAL, alpha=0.01)
    assert isinstance(model, models.ModelDocument) and (model.features, model.alpha) == (COLUMNS, 0.01)
    assert model.mean == approx(rows.mean(axis=0)) and np.array(model.covariance) == approx(np.cov(rows.T))
    want = cdist(new, [rows.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))[:, 0]
    cells = [*new.tolist(), [None] * 3]
    records = [models.Record.from_dict(dict(zip(COLUMNS, row, strict=True))) for row in cells]
    columns = models.Columns.from_dict({column: [row[i] for row in cells] for i, column in enumerate(COLUMNS)})
    for data in cells, records, columns:
        scores = api.score(name, body=models.TableBody(data=data), version=1)
        assert isinstance(scores, models.ScoresReply) and scores.distance[:4] == approx(want)
        assert (scores.distance[4], scores.is_outlier[4]) == (None, None)
        assert isinstance(scores.notes[0], models.NoteDocument)
    copy = api.put_model(new_name(), body=api.get_model(name))
    assert api.score(copy.name, body=models.TableBody(data=cells[0])).distance == approx(want[:1])


def test_detect_in_a_file_with_groups(api, models, server):
    content, file = (ROOT / "examples/pumps.csv").read_bytes(), import_module("generated.types").File
    want = server.detect(content, group_by="site", id="reading", explain=True, features="flow,pressure")
    for body in file(io.BytesIO(content)), models.TableForm(file(io.BytesIO(content), "pumps.csv")):
        scores = api.detect(body=body, group_by="site", id="reading", explain=True, features=["flow", "pressure"])
        assert scores.to_dict() == want and scores.threshold is None and scores.id[87] == "R088"
        assert {type(each) for each in scores.fit.groups} == {models.GroupDocument}
        assert isinstance(scores.explanations[0].features[0], models.Cause)


def test_the_other_results_are_typed(api, models):
    name, content = new_name(), (ROOT / "examples/pumps.csv").read_bytes()

    def file():
        return import_module("generated.types").File(io.BytesIO(content))

    assert api.detect(body=file(), group_by="site", pooled=True, keep=["site"]).kept["site"]
    assert api.fit(name, body=file(), method=models.FitMethod.CLASSICAL).n_rows == 200
    assert len(api.whiten(name, body=file()).data) == api.drift(name, body=file()).n_rows == 200
    assert len(api.distances(body=file(), to_rows=[0, 1]).distances[0]) == 2
    assert api.update(name, body=file()).version == api.list_versions(name).items[-1].version == 2
    tensor = {"name": "rows", "shape": [1, 3], "datatype": "FP64", "data": [1, 2, 3]}
    assert api.infer(name, body=models.InferJsonInferRequest.from_dict({"inputs": [tensor]})).model_version == "2"


def test_a_series_has_episodes(api, models, rng):
    name, rows = new_name(), rng.normal(size=(540, 3))
    rows[520:525, 1] += 30
    model = api.fit(name, body=models.TableBody(data=rows[:500].tolist()), series=True)
    assert isinstance(model.series, models.SeriesDocument)
    scores = api.score(name, body=models.TableBody(data=rows[500:].tolist()), stream="a")
    assert (scores.episodes[0].first_row, scores.episodes[0].kind) == (20, models.EpisodeKind.DEVIATION)


def test_pca_has_its_two_statistics(api, models, rng):
    rows = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 30)) + rng.normal(size=(80, 30)) / 10
    scores = api.detect(body=models.TableBody(data=rows.tolist()), method=models.DetectMethod.PCA, components=2)
    want = shortcuts.detect(rows, method="pca", components=2)
    assert isinstance(scores.fit.pca, models.PcaDocument)
    assert scores.t2 == approx(want.t2) and scores.q == approx(want.q)


def test_an_alias_stands_for_a_version(api, models, rng):
    name, body = new_name(), models.TableBody(data=rng.normal(size=(30, 2)).tolist())
    api.fit(name, body=body)
    assert api.put_alias(name, "live", body=models.PutAliasAliasTarget(version=1)).version == 1
    assert api.refit(name, body=body).version == 2
    assert api.score(name, body=body, version="live").version == 1


def test_a_refusal_is_a_problem(api, models):
    problem = api.score(new_name(), body=models.TableBody(data=[[1, 2]]))
    assert isinstance(problem, models.Problem) and problem.type_ == "urn:mahal:problem:not-found"
