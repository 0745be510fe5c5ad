"""Seeded damage to every input format, through HTTP: `python -m benchmarks.fuzzing [N [FORMAT ...]]`.

It fails on any 5xx, on a dead server and on a stall. A fault is named by its format and number, and
`case(form, number)` gives that request again.
"""

import gzip
import io
import json
import random
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import httpx
import numpy as np
import pyarrow as pa

from benchmarks.measuring import print_table
from tests.library.tables.saving import arrow, npy, parquet, statistical, xlsx
from tests.servers import Server, ok
from tests.shortcuts import fit

STALL_SECONDS = 20
FEATURES = ["flow", "head"]
# Most random bytes only break the syntax. These get further.
TOKENS = [
    *(b"", b"0", b"-1", b"1e308", b"-1e308", b"1e999", b"5e-324", b"1e-300", b"9" * 25, b"NaN", b"null", b"true"),
    *(b"[]", b"{}", b"[[1]]", b'""', b'"x"', b'"\\ud800"', b"1,5", b"=1", b"\n", b"\0", b'"', b"2147483648"),
]
_WORD = re.compile(rb'"[\w ]*"|-?\d[\d.e-]*|\w+')


class Request(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str] | None = None
    method: str = "POST"


def damaged(body: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        if not body:
            break
        # Binary formats describe themselves at one end or the other.
        near = min(int(rng.expovariate(1 / 300)), len(body) - 1)
        start = rng.choice([rng.randrange(len(body)), near, len(body) - 1 - near])
        match rng.choices(["bit", "byte", "integer", "word", "cut", "repeat", "end"], [4, 4, 2, 6, 1, 1, 1])[0]:
            case "bit":
                end, new = start + 1, bytes([body[start] ^ 1 << rng.randrange(8)])
            case "byte":
                end, new = start + 1, rng.randbytes(1)
            case "integer":
                end, new = start + 4, rng.choice([0, 1, 2**16, 2**31 - 1, 2**32 - 1]).to_bytes(4, "little")
            case "word":
                word = _WORD.search(body, start)
                (start, end), new = word.span() if word else (start, start), rng.choice(TOKENS)
            case "cut":
                end, new = start + rng.randrange(1, 40), b""
            case "repeat":
                end, new = start, body[start : start + rng.randrange(1, 200)]
            case _:
                end, new = len(body), b""
        body = body[:start] + new + body[end:]
    return body


def sample(n_rows: int) -> pa.Table:
    values = np.random.default_rng(0).normal([30, 4], [2, 0.3], (n_rows, 2)).round(3)
    return pa.table(
        {
            "key": [f"R{row}" for row in range(n_rows)],
            "site": pa.array(["east", "west"] * (n_rows // 2)).dictionary_encode(),
            "when": pa.array(range(1_700_000_000, 1_700_000_000 + n_rows), pa.timestamp("s", "UTC")),
            "spare": pa.nulls(n_rows),
            "flow": values[:, 0],
            "head": pa.array(values[:, 1], mask=np.arange(n_rows) == 5),
        }
    )


# Short and long inputs go through different parsers.
SHORT, LONG = sample(16), sample(140)


def rows_of(table: pa.Table) -> list[list[Any]]:
    return [table.column_names, *(list(record.values()) for record in records_of(table))]


def records_of(table: pa.Table) -> list[dict[str, Any]]:
    return [record | {"when": str(record["when"])} for record in table.to_pylist()]


def csv_files(table: pa.Table) -> Iterator[bytes]:
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows_of(table)]
    yield "\n".join(map(",".join, cells)).encode()
    report = "Pumps at 20 °C\r\n" + "\r\n".join(map(";".join, cells)).replace(".", ",") + "\r\nTotal;;;;1;2\r\n"
    yield from (report.encode("cp1252"), report.encode("utf-16"))
    lines = list(map(",".join, cells))
    yield "\n".join(["Serial,12", "", "Pump,,,,Water,", lines[0], ",,,,l/s,m", *lines[1:], "Sum,a,,,3,4"]).encode()
    attributes = [f"@attribute {name} {'{east,west}' if name == 'site' else 'real'}" for name in cells[0]]
    yield "\n".join(["@relation pumps", *attributes, "@data", *lines[1:]]).encode()


def json_files(table: pa.Table) -> Iterator[bytes]:
    records, (names, *rows) = records_of(table), rows_of(table)
    shapes = [
        records,
        records[0],
        {"data": rows, "columns": names, "id": "key"},
        {"data": [names, *rows], "header": True, "decimal": "point"},
        [row[-2:] for row in rows],
        [row[-2] for row in rows],
        {name: [record[name] for record in records] for name in names},
        {name: {at: record[name] for at, record in enumerate(records)} for name in names},
        dict(enumerate(records)),
    ]
    return (json.dumps(shape).encode() for shape in shapes)


def json_lines(table: pa.Table) -> Iterator[bytes]:
    for lines in records_of(table), rows_of(table):
        yield "\n".join(map(json.dumps, lines)).encode()


def with_rare_types(table: pa.Table) -> pa.Table:
    keys = pa.array([row.to_bytes(16) for row in range(len(table))], pa.uuid())
    table = table.set_column(0, "key", keys).append_column("tags", pa.array([[1, 2]] * len(table)))
    return table.append_column("cost", table["flow"].cast(pa.decimal128(9, 3)))


def parquet_files(table: pa.Table) -> Iterator[bytes]:
    yield parquet(table)
    yield parquet(with_rare_types(table), compression="none", store_schema=False, row_group_size=100)
    yield parquet(table, use_dictionary=False, column_encoding={"key": "DELTA_BYTE_ARRAY"}, data_page_version="2.0")


def arrow_files(table: pa.Table, new: Any) -> Iterator[bytes]:
    yield from (arrow(table, new), arrow(table, new, "zstd"), arrow(with_rare_types(table), new))
    yield arrow(table.set_column(0, "key", table["key"].cast(pa.string_view())), new)


def npy_files(table: pa.Table) -> Iterator[bytes]:
    numbers = [table[name].to_numpy() for name in FEATURES]
    yield npy(np.column_stack(numbers))
    labels = [table["key"].to_pylist(), np.array(table["site"].to_pylist(), "S4"), table["when"].to_numpy()]
    yield npy(np.rec.fromarrays([*labels, *numbers], names=["key", "site", "when", *FEATURES]))


def statistical_files(table: pa.Table, suffix: str, *variants: dict[str, Any]) -> Iterator[bytes]:
    """Without the time of saving, which would change the bodies from run to run."""
    frame = table.drop_columns("spare").to_pandas().astype({"site": str})
    frame["when"] = frame["when"].dt.tz_localize(None)
    stamp = re.compile(rb"\d\d \w{3} (?:\d{4} \d\d:\d\d|\d{4}:\d\d:\d\d)")
    fixed = b"01 Jan 2024 00:00" if suffix == "dta" else b"01 Jan 2400:00:00"
    return (stamp.sub(fixed, statistical(frame, suffix, **options), 1) for options in variants)


def zipped(members: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@cache
def workbook_members() -> dict[str, bytes]:
    """Without the time of saving, which would change the bodies from run to run."""
    with zipfile.ZipFile(io.BytesIO(xlsx(notes=[["Version", 2]], pumps=rows_of(SHORT)))) as archive:
        stamp = re.compile(rb"\d{4}-\d\d-\d\dT[\d:]+Z")
        return {name: stamp.sub(b"2024-01-01T00:00:00Z", archive.read(name)) for name in archive.namelist()}


FILES: dict[str, Callable[[pa.Table], Iterator[bytes]]] = {
    "csv": csv_files,
    "json": json_files,
    "jsonl": json_lines,
    "parquet": parquet_files,
    "arrow-stream": lambda table: arrow_files(table, pa.ipc.new_stream),
    "arrow-file": lambda table: arrow_files(table, pa.ipc.new_file),
    "npy": npy_files,
    "sav": lambda table: statistical_files(
        table, "sav", {"missing_ranges": {"flow": [99]}}, {"row_compress": True}, {"compress": True}
    ),
    "dta": lambda table: statistical_files(table, "dta", {"version": 15}, {"version": 12}),
}


@cache
def files(form: str) -> list[bytes]:
    return [*FILES[form](SHORT), *FILES[form](LONG)]


def table_path(rng: random.Random) -> str:
    route = rng.choice(["detect?method=classical&", "detect?", "models/plain/score?", "models/grouped/score?"])
    options = rng.choice(["", "", "id=key&", "id=when&", "id=spare&", "id=site&explain=true&"])
    if route.startswith("detect"):
        options += rng.choice(["", "", "group_by=site&", "group_by=when&"])
    form = rng.choices(["json", "csv", "arrow", "parquet", "svg"], [20, 4, 4, 4, 1])[0]
    others = ["models/plain/drift", "models/grouped/drift", "distances?metric=hamming"]
    return "/api/v1/" + (rng.choice(others) if rng.random() < 0.1 else f"{route}{options}format={form}")


def workbook_request(rng: random.Random) -> Request:
    members = workbook_members()
    if rng.random() < 0.2:
        return Request(table_path(rng), damaged(zipped(members), rng))
    name = rng.choice([rng.choice(list(members)), "xl/worksheets/sheet2.xml"])
    return Request(table_path(rng), zipped(members | {name: damaged(members[name], rng)}))


def gzip_request(rng: random.Random) -> Request:
    content = rng.choice(files(rng.choice(list(FILES))))
    inside = rng.random() < 0.5
    body = gzip.compress(damaged(content, rng), mtime=0) if inside else damaged(gzip.compress(content, mtime=0), rng)
    return Request(table_path(rng), body, rng.choice([None, {"content-encoding": "gzip"}]))


def form_request(rng: random.Random) -> Request:
    part = b'--edge\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    content = files(rng.choice(list(FILES)))[0]
    body = part % (b"alpha", b"", b"0.05") + part % (b"file", b'; filename="pumps"', content) + b"--edge--\r\n"
    return Request(table_path(rng), damaged(body, rng), {"content-type": "multipart/form-data; boundary=edge"})


def tensor_request(rng: random.Random) -> Request:
    rows = [[30.5, 4.1], [33.0, 3.6], [29.0, 4.0]]
    raw = rng.choice([b"", np.array(rows).tobytes()])
    tensor = {"name": "rows", "shape": [3, 2], "datatype": "FP64"}
    tensor |= {"parameters": {"binary_data_size": len(raw)}} if raw else {"data": rows}
    message = {"id": "a", "parameters": {"alpha": 0.1}, "inputs": [tensor], "outputs": [{"name": "distance"}]}
    head = json.dumps(message).encode()
    head, raw = (head, damaged(raw, rng)) if raw and rng.random() < 0.3 else (damaged(head, rng), raw)
    headers = {"inference-header-content-length": str(len(head))} if raw else None
    return Request("/v2/models/plain/infer", head + raw, headers)


@cache
def documents() -> list[bytes]:
    columns = LONG.select(["site", *FEATURES]).to_pydict()
    recipes = [{}, {"group_by": "site"}, {"method": "shrinkage"}, {"method": "classical", "cutoff": "empirical"}]
    fitted = [fit(columns, **recipe).to_json() for recipe in recipes]
    return [*fitted, b'{"mean": [30, 4], "covariance": [[4, 0.1], [0.1, 0.09]], "features": ["flow", "head"]}']


def case(form: str, number: int) -> list[Request]:
    """Requests to send for as long as they succeed."""
    rng = random.Random(f"{form} {number}")
    if form == "model":  # A document that is accepted must also be usable.
        path = "/api/v1/models/damaged"
        use = rng.choice(["score", "score?explain=true", "score?chart=ellipse", "score?chart=qq", "drift", "update"])
        stored = Request(path, damaged(rng.choice(documents()), rng), method="PUT")
        return [stored, Request(f"{path}/{use}", files("csv")[0]), Request(path, b"", method="DELETE")]
    if form in FILES:
        return [Request(table_path(rng), damaged(rng.choice(files(form)), rng))]
    return [WRAPPED[form](rng)]


WRAPPED = {"xlsx": workbook_request, "gzip": gzip_request, "multipart": form_request, "tensor": tensor_request}
FORMATS = [*FILES, *WRAPPED, "model"]


def store_models(server: Server) -> None:
    for name, document in zip(("plain", "grouped"), documents(), strict=False):
        ok(server.put(json.loads(document), name), 201)


def fuzz(server: Server, form: str, count: int) -> tuple[Counter[int], list[str]]:
    """The count of each status, and the faults. A stall or a dead server ends the run."""
    statuses: Counter[int] = Counter()
    faults = []
    for number in range(count):
        for path, body, headers, method in case(form, number):
            try:
                reply = server.http.request(method, path, content=body, headers=headers, timeout=STALL_SECONDS)
            except httpx.TransportError as error:
                return statuses, [*faults, f"{form} {number}: no answer from {path}: {error!r}"]
            statuses[reply.status_code] += 1
            if reply.is_server_error:
                faults.append(f"{form} {number}: {reply.status_code} from {path}")
            if not reply.is_success:
                break
    return statuses, faults


def main(count: int, forms: list[str]) -> int:
    lines, all_faults = [], []
    for form in forms:
        with Server() as server:
            store_models(server)
            statuses, faults = fuzz(server, form, count)
            if faults:
                errors = [line for line in server.log.splitlines() if '"level":"info"' not in line]
                print(*faults, *errors[:20], sep="\n", file=sys.stderr)
        lines.append((form, ", ".join(f"{status}: {n:,}" for status, n in sorted(statuses.items())), str(len(faults))))
        all_faults += faults
    print_table(f"{count:,} damaged bodies a format", ["Format", "Statuses", "Faults"], lines)
    return 1 if all_faults else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 20_000, sys.argv[2:] or FORMATS))
