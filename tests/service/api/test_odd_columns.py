import io
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.library.tables.saving import arrow, parquet
from tests.servers import ROOT, ok, refused

KEY = uuid.UUID(int=2**100)
# Two labels, then the first one's text as an id and as a model's group.
LABELS = {
    "uuid": (pa.array([KEY.bytes, b"\xff" * 16], pa.uuid()), str(KEY), str(KEY)),
    "json": (pa.array(['{"a":1}', "{}"], pa.json_()), '{"a":1}', '{"a":1}'),
    "bool8": (pa.array([0, 1], pa.int8()).cast(pa.bool8()), False, False),
    "opaque": (pa.array(["a", "b"]).cast(pa.opaque(pa.string(), "tag", "vendor")), "a", "a"),
    "interval": (
        pa.array([(1, 2, 3), (4, 5, 6)], pa.month_day_nano_interval()),
        *["MonthDayNano(months=1, days=2, nanoseconds=3)"] * 2,
    ),
    "binary": (pa.array([b"a", b"\xff"]), "61", "b'a'"),
    "binary view": (pa.array([b"a", b"\xff"], pa.binary_view()), "61", "b'a'"),
    "duration": (pa.array([5, 6], pa.duration("s")), "5", "0:00:05"),
    "half": (pa.array(np.array([0.5, 1.5], np.float16)), 0.5, 0.5),
    "short decimal": (pa.array([Decimal("1.50"), Decimal(2)], pa.decimal32(4, 2)), "1.50", "1.50"),
    "hundreds": (pa.array([Decimal(100), Decimal(200)], pa.decimal128(3, -2)), "1E+2", "1E+2"),
    "runs": (pa.array(["a", "b"]), "a", "a"),
    "zoned": (pa.array([0, 1], pa.timestamp("s", "+01:00")), "1970-01-01 01:00:00+0100", "1970-01-01 01:00:00+01:00"),
}
UNWRITABLE = {
    "zone": pa.array([0, 1], pa.timestamp("s", "Mars/Olympus")),
    "nanoseconds in a zone": pa.array([0, 1], pa.timestamp("ns", "Mars/Olympus")),
    "date": pa.array([0, 2**31 - 1], pa.date32()),
    "time": pa.array([-(2**62), 0], pa.timestamp("us")),
    "duration": pa.array([0, 2**62], pa.duration("s")),
    "lists": pa.DictionaryArray.from_arrays([0, 1], [[1], [2]]),
}


def labelled(pair, as_runs=False):
    labels, rows = pa.concat_arrays([pair[:1]] * 20 + [pair[1:]] * 20), np.random.default_rng(0).normal(size=(2, 40))
    rows[0, 0] = 50
    return pa.table({"g": pc.run_end_encode(labels) if as_runs else labels, "a": rows[0], "b": rows[1]})


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_in_every_format(server, kind):
    pair, as_id, as_group = LABELS[kind]
    body = arrow(labelled(pair, as_runs=kind == "runs"))
    model = server.fit(body, group_by="g")
    assert as_group in [each["group"] for each in model["groups"]]
    scores = server.score(model, body, id="g")
    assert scores["id"][0] == scores["group"][0] == as_id and None not in scores["distance"]
    replies = {
        form: server.post(f"models/{model['name']}/score", body, id="g", format=form).raise_for_status()
        for form in ("csv", "html", "arrow", "parquet")
    }
    assert str(as_id).lower() in replies["csv"].text.lower().replace('""', '"') and "<th>Id" in replies["html"].text
    for table in (
        pa.ipc.open_stream(replies["arrow"].content).read_all(),
        pq.read_table(io.BytesIO(replies["parquet"].content)),
    ):
        assert table["id"][0] == table["id"][19] != table["id"][20]


@pytest.mark.parametrize("kind", ["uuid", "json", "binary", "half", "duration"])
def test_labels_from_parquet(server, kind):
    pair, as_id, _ = LABELS[kind]
    assert server.detect(parquet(labelled(pair)), id="g", group_by="g")["id"][0] == as_id


@pytest.mark.parametrize("kind", UNWRITABLE)
def test_labels_that_cannot_be_written_are_refused_only_where_used(server, kind):
    body = arrow(labelled(UNWRITABLE[kind]))
    for option in "id", "group_by":
        assert "Column 'g'" in refused(server.post("detect", body, **{option: "g"}), 422)
    assert ok(server.post("detect", body))["n_rows"] == 40


def test_nanoseconds_need_no_pandas():
    script = """if True:
        import sys
        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ImportError
        sys.meta_path.insert(0, NoPandas())
        import pyarrow as pa
        from mahal.tables import Table, label_values
        table = Table.from_arrow(pa.table({"t": pa.array([0, 1], pa.timestamp("ns"))}))
        print(*label_values(table.labels("t")), sep=",")
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed == "1970-01-01 00:00:00,1970-01-01 00:00:00.000000001\n"
