import json

import httpx
import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

import mahal
from app.api.openapi.schemas import ScoresReply
from mahal.errors import InvalidOptionError
from mahal.tables import read_table
from tests.servers import PATIENCE, new_name

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


@pytest.fixture
def rows(rng):
    rows = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 2100)) + rng.normal(0, 0.1, (40, 2100))
    rows[7, 100:150] += 2
    return rows


def test_the_service_gives_the_librarys_t2_and_q(server, rows):
    with mahal.Client(server.url) as client:
        own = client.fit(name := new_name(), rows).score(rows)
        remote = client.score(name, rows, explain=True, top=1)
        with pytest.raises(InvalidOptionError, match="Whiten the rows"):
            client.distances(rows, model=name)
        with pytest.raises(InvalidOptionError, match="do not fit in a URL"):
            client.detect(rows, exclude=[f"column {at}" for at in range(9000)])
    assert np.r_[remote.t2, remote.q, remote.q_threshold] == approx(np.r_[own.t2, own.q, own.q_threshold])
    assert remote.explanations[0]["stretch"] == ["x101", "x150"]

    reply = httpx.post(f"{server.url}/api/v1/models/{name}/score?explain=true&top=1", json=rows.tolist())
    described = ScoresReply.model_validate_json(reply.content)
    assert (described.q, described.explanations[0].stretch) == (approx(own.q), ["x101", "x150"])

    tensor = {"name": "rows", "shape": rows.shape, "datatype": "FP64", "data": rows.tolist()}
    inferred = httpx.post(f"{server.url}/v2/models/{name}/infer", json={"inputs": [tensor]}).json()
    outputs = {each["name"]: each["data"] for each in inferred["outputs"]}
    assert list(outputs) == [each["name"] for each in httpx.get(f"{server.url}/v2/models/{name}").json()["outputs"]]
    assert (outputs["t2"], inferred["parameters"]["q_threshold"]) == (approx(own.t2), approx(own.q_threshold))


def test_the_detector_takes_components(rows):
    detector = mahal.MahalanobisDetector(components=3).fit(rows)
    assert (detector.model_.population.density.rank, detector.covariance_, detector.predict(rows)[7]) == (3, None, -1)


def test_standardized_distances_have_no_limit_of_a_covariance(rows):
    expected = cdist(rows[:, 300:], rows[:, 300:], "seuclidean", V=rows[:, 300:].var(axis=0, ddof=1))
    rows[:, :300] = 1
    assert np.asarray(mahal.distances(rows, metric="standardized")) == approx(expected)


@pytest.mark.parametrize("step", [1, -1])
def test_long_records_are_read_by_their_keys(rows, step):
    records = [{f"w{at}": cell for at, cell in enumerate(row)} for row in rows.tolist()]
    records[20] = dict(list(records[20].items())[::step])
    assert np.array_equal(np.column_stack(read_table(json.dumps(records).encode(), None).columns), rows)


def test_the_widest_table_has_room_for_an_id(server, rng):
    rows = rng.normal(size=(12, 10_000)).tolist()
    records = [{"sample": f"s{n}"} | {f"g{at}": cell for at, cell in enumerate(row)} for n, row in enumerate(rows)]
    reply = httpx.post(f"{server.url}/api/v1/detect?id=sample", json=records, timeout=PATIENCE).json()
    assert (reply["id"][-1], len(reply["fit"]["features"])) == ("s11", 10_000)
