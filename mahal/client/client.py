"""The library's functions, run by a service."""

import csv
import io
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, Unpack
from urllib.parse import quote

import numpy as np
import orjson
import pyarrow as pa

from mahal.arrays import Floats
from mahal.client.transport import Transport
from mahal.explain.explanations import Explanations
from mahal.keywords import (
    DetectKeywords,
    DriftKeywords,
    FitKeywords,
    MetricKeywords,
    ScoreKeywords,
    TableKeywords,
    UpdateKeywords,
)
from mahal.model import Model
from mahal.monitoring.drift import Drift
from mahal.notes import Note, warn_of
from mahal.options import (
    DetectOptions,
    DriftOptions,
    FitOptions,
    MetricOptions,
    ScoreOptions,
    TableOptions,
    UpdateOptions,
)
from mahal.pairwise import DistanceMatrix
from mahal.report.formats import ENCODERS
from mahal.results import Whitened
from mahal.scores import Received, Scores, list_outliers
from mahal.tables import MEDIA_TYPES, Kept, Table, arrow_array, cells, write_arrow, write_json
from mahal.tables.inputs import (
    Data,
    Expected,
    as_scored_table,
    as_table,
    covariance_fields,
    file_bytes,
    is_pandas,
    plain_document,
)

# A number, or an alias.
Version = int | str | None
# JSON would lose the types of ids and groups, and a plain table the fitted model and all but the main cause.
_FULL_SCORES = {"accept": f"{MEDIA_TYPES['arrow']}; detail=full"}


class Client:
    """A running service, with the library's inputs, results and errors. Tables travel as Arrow.

    A write takes `if_match`, a version: it then goes ahead only if that is the newest.

    Parameters
    ----------
    url : str
    key : str, optional
        The service's API key or score key. White space around it is ignored, as the service ignores it.
    timeout : float or None, default=600
        In seconds.
    retries : int, default=3
        How often to try again after a 503 and its Retry-After. A write that may have been stored is never repeated.

    Examples
    --------
    >>> import mahal
    >>> with mahal.Client(url) as client:
    ...     client.put("origin", {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}).version
    ...     client.score("origin", [[3, 4]]).distance
    1
    array([5.])
    """

    def __init__(
        self,
        url: str = "http://localhost:8000",
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 3,
    ) -> None:
        self._transport = Transport(url, key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def detect(self, data: Data, /, **keywords: Unpack[DetectKeywords]) -> Scores[Model]:
        """As `mahal.detect`. Nothing is stored."""
        scores = self._judge("/api/v1/detect", data, DetectOptions.of(keywords))
        warn_of(scores.notes)
        return scores

    def score(
        self,
        name: str,
        data: Data,
        /,
        *,
        version: Version = None,
        stream: str | None = None,
        **keywords: Unpack[ScoreKeywords],
    ) -> Scores[Model]:
        """As `Model.score`, with a stored model. Under the name `stream`, the service keeps a series' recent rows."""
        options = ScoreOptions.of(keywords)
        data, version = self._for_model(name, version, data, options)
        scores = self._judge(_path(name, "/score"), data, options, version=version, stream=stream)
        warn_of(scores.notes)
        return scores

    def reset_stream(self, name: str, stream: str, /) -> None:
        """Forget a stream's rows and open episodes."""
        self._transport.request("DELETE", _path(name, f"/streams/{_segment(stream)}"), is_write=True)

    def streams(self, name: str, /) -> list[dict[str, Any]]:
        """The name, last use and size of each of a model's streams."""
        return list(self._items(_path(name, "/streams")))

    def report(
        self,
        data: Data,
        /,
        *,
        model: str | None = None,
        version: Version = None,
        format: Literal["html", "svg", "png", "xlsx"] = "html",
        **keywords: Unpack[DetectKeywords],
    ) -> bytes:
        """The report, a chart or the workbook: of a detect, or of a score against the stored `model`."""
        path = "/api/v1/detect" if model is None else _path(model, "/score")
        options = DetectOptions.of(keywords)
        if model is not None:
            data, version = self._for_model(model, version, data, options)
        return self._post(path, data, options, version=version, format=format)[0]

    def whiten(
        self, name: str, data: Data, /, *, version: Version = None, **keywords: Unpack[TableKeywords]
    ) -> Whitened:
        """As `Model.whiten`, with a stored model."""
        options = TableOptions.of(keywords)
        data, version = self._for_model(name, version, data, options)
        reply, index = self._post(_path(name, "/whiten"), data, options, version=version, format="arrow")
        columns = _from_arrow(reply)
        warn_of(notes := _notes(columns.pop("notes")))
        return Whitened(list(columns), np.column_stack(list(map(_floats, columns.values()))), notes, index)

    def drift(self, name: str, data: Data, /, *, version: Version = None, **keywords: Unpack[DriftKeywords]) -> Drift:
        """As `Model.drift`, with a stored model."""
        options = DriftOptions.of(keywords)
        data, version = self._for_model(name, version, data, options)
        document = orjson.loads(self._post(_path(name, "/drift"), data, options, version=version)[0])
        warn_of(notes := _notes(document.pop("notes")))
        return Drift(**document, notes=notes)

    def distances(
        self, data: Data, /, *, model: str | None = None, version: Version = None, **keywords: Unpack[MetricKeywords]
    ) -> DistanceMatrix:
        """As `mahal.distances`, but `model` names a stored one."""
        fields: dict[str, Any] = {**keywords}
        form = {"to": _as_json(as_table(to, TableOptions()))} if (to := fields.pop("to", None)) is not None else {}
        if (covariance := fields.pop("covariance", None)) is not None:
            options = MetricOptions.of(fields)
            fields |= covariance_fields(covariance, as_table(data, options), options)
            form["covariance"] = write_json(fields.pop("covariance"))
        options = MetricOptions.of(fields)
        reply, index = self._post("/api/v1/distances", data, options, form=form, model=model, version=version)
        document = orjson.loads(reply)
        matrix = np.array(document["distances"], np.int32 if options.metric == "hamming" else float)
        warn_of(notes := _notes(document["notes"]))
        targets = options.to_rows or range(matrix.shape[1])
        matrix = np.nan_to_num(matrix, nan=np.inf)  # JSON has null for infinity.
        return DistanceMatrix(options.metric, matrix, tuple(document["features"]), targets, notes, index)

    def fit(self, name: str, data: Data, /, *, if_match: Version = None, **keywords: Unpack[FitKeywords]) -> Model:
        """As `mahal.fit`, and stores the model as its next version."""
        reply, _ = self._post(_path(name, "/fit"), data, FitOptions.of(keywords), write=_condition(if_match))
        model = Model.from_json(reply)
        warn_of(model.notes)
        return model

    def refit(
        self,
        name: str,
        data: Data,
        /,
        *,
        version: Version = None,
        if_match: Version = None,
        **keywords: Unpack[FitKeywords],
    ) -> Model:
        """As `fit`, with the options of `version` or the newest. A keyword overrides one, or None resets it."""
        # Some options are valid only beside those that the service adds, so it alone checks them.
        sent: dict[str, Any] = {key: tuple(own) if isinstance(own, list) else own for key, own in keywords.items()}
        sent |= {key: "" for key, own in sent.items() if own in (None, ()) and key != "columns"}
        options, path = TableOptions.of({"columns": sent.pop("columns", None)}), _path(name, "/refit")
        model = Model.from_json(self._post(path, data, options, _condition(if_match), version=version, **sent)[0])
        warn_of(model.notes)
        return model

    def set_alias(self, name: str, alias: str, version: int | str, /, *, if_match: Version = None) -> None:
        """Point an alias at a version. `if_match` is the version that it must have now."""
        headers = {"content-type": MEDIA_TYPES["json"], **_condition(if_match)}
        path = _path(name, f"/aliases/{_segment(alias)}")
        self._transport.request("PUT", path, content=write_json({"version": version}), headers=headers, is_write=True)

    def delete_alias(self, name: str, alias: str, /) -> None:
        self._transport.request("DELETE", _path(name, f"/aliases/{_segment(alias)}"), is_write=True)

    def aliases(self, name: str, /) -> dict[str, int]:
        items = orjson.loads(self._transport.request("GET", _path(name, "/aliases")).content)["items"]
        return {each["alias"]: each["version"] for each in items}

    def update(
        self,
        name: str,
        data: Data,
        /,
        *,
        if_match: Version = None,
        keep_versions: int | None = None,
        **keywords: Unpack[UpdateKeywords],
    ) -> Model:
        """As `Model.update`, and stores the result as the next version."""
        options = UpdateOptions.of(keywords)
        data, _ = self._for_model(name, None, data, options)
        reply, _ = self._post(
            _path(name, "/update"), data, options, keep_versions=keep_versions, write=_condition(if_match)
        )
        model = Model.from_json(reply)
        warn_of(model.notes)
        return model

    def put(self, name: str, model: Model | Mapping[str, Any], /, *, if_match: Version = None) -> Model:
        """Store a model, or a document of one, as the next version."""
        content = model.to_json() if isinstance(model, Model) else write_json(plain_document(model))
        reply = self._transport.request(
            "PUT", _path(name), is_write=True, content=content, headers=_condition(if_match)
        )
        return Model.from_json(reply.content)

    def get(self, name: str, /, *, version: Version = None) -> Model:
        """A stored model, which then also scores without the service."""
        return Model.from_json(self._transport.request("GET", _path(name), _query({"version": version})).content)

    def delete(self, name: str, /, *, version: Version = None, if_match: Version = None, force: bool = False) -> None:
        """Delete a model with all its versions, or only `version`. A model that has an alias needs `force`."""
        query = _query({"version": version, "force": force or None})  # Older services refuse an unknown option.
        self._transport.request("DELETE", _path(name), query, is_write=True, headers=_condition(if_match))

    def models(self) -> list[dict[str, Any]]:
        """A summary of each model's newest version, by name."""
        return list(self._items("/api/v1/models"))

    def versions(self, name: str, /) -> list[dict[str, Any]]:
        """A summary of each version, oldest first."""
        return list(self._items(_path(name, "/versions")))

    def health(self) -> dict[str, str]:
        """The readiness probe's answer."""
        return dict(self._transport.request("GET", "/readyz").json())

    def metrics(self) -> str:
        """In Prometheus' text format."""
        return self._transport.request("GET", "/metrics").text

    def _judge(self, path: str, data: Data, options: ScoreOptions, **query: Any) -> Scores[Model]:
        """Kept columns are taken from the data here, so they need not travel back."""
        data = file_bytes(data) if isinstance(data, str | os.PathLike) else data
        table = as_scored_table(data, options) if options.keep else None
        reply, index = self._post(path, data, options, headers=_FULL_SCORES, format="arrow", keep=None, **query)
        return _scores(_from_arrow(reply), options, index, table)

    def _items(self, path: str) -> Iterator[dict[str, Any]]:
        page: dict[str, Any] = {"next": None}
        while True:
            page = self._transport.request("GET", path, _query({"limit": 1000, "cursor": page["next"]})).json()
            yield from page["items"]
            if not page["next"]:
                return

    def _for_model(self, name: str, version: Version, data: Data, options: TableOptions) -> tuple[Data, Version]:
        """Only a model's features tell whether a pandas series is a row or a column. A score of no rows gives them."""
        if not is_pandas(data, "Series"):
            return data, version
        empty = _from_arrow(
            self._post(_path(name, "/score"), b"[]", TableOptions(), version=version, format="arrow")[0]
        )
        return as_table(data, options, Expected(features=tuple(empty["features"])), all_verbatim=True), empty["version"]

    def _post(
        self,
        path: str,
        data: Data,
        options: TableOptions,
        write: dict[str, str] | None = None,
        form: dict[str, bytes] | None = None,
        headers: dict[str, str] | None = None,
        **query: object,
    ) -> tuple[bytes, Any]:
        """Gives the reply, and the data's index. `write` holds the headers of a request that stores something."""
        fields, index = options.model_dump(exclude_unset=True) | query, None
        if isinstance(data, str | os.PathLike | bytes):
            body = file_bytes(data)
        else:
            table = as_table(data, options, all_verbatim=True)
            body, index = _as_json(table) if table.flat else write_arrow(table), table.frame_index
            fields = {name: value for name, value in fields.items() if name not in ("columns", "header")}
        content: dict[str, Any] = {"files": {"file": body, **form}} if form else {"content": body}
        reply = self._transport.request(
            "POST", path, _query(fields), is_write=write is not None, headers=write or headers, **content
        )
        return reply.content, index


def _path(name: str, action: str = "") -> str:
    return f"/api/v1/models/{_segment(name)}{action}"


def _segment(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _condition(version: Version) -> dict[str, str]:
    return {} if version is None else {"if-match": f'"{version}"'}


def _query(fields: Mapping[str, Any]) -> dict[str, Any]:
    def as_list(items: tuple[object, ...]) -> str:
        csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(items)
        return line.getvalue()

    given = {name: value for name, value in fields.items() if value is not None and value != ()}
    return {name: as_list(value) if isinstance(value, tuple) else value for name, value in given.items()}


def _as_json(table: Table) -> bytes:
    """With Infinity, which the service reads, and which orjson would write as a missing cell."""
    columns = [list(cells(column)) for column in table.columns]
    value: object = columns[0] if table.flat else list(zip(*columns, strict=True))
    if table.keyed:
        value = dict(zip(table.names, columns, strict=True))
    elif table.named:
        value = {"columns": table.names, "data": value}
    return json.dumps(value, default=str).encode()


def _from_arrow(reply: bytes) -> dict[str, Any]:
    """The columns and the metadata, under the names that JSON has for them."""
    table = pa.ipc.open_stream(reply).read_all()
    texts = {name.decode(): text for name, text in table.schema.metadata.items()}
    facts = {name: text.decode() if name in ("model", "cutoff") else orjson.loads(text) for name, text in texts.items()}
    return facts | dict(zip(table.column_names, table.columns, strict=True))


def _floats(column: Any) -> Any:
    return np.array(column.to_numpy() if isinstance(column, pa.ChunkedArray) else column, float)


def _notes(items: list[dict[str, Any]]) -> tuple[Note, ...]:
    return tuple(Note(each["code"], each["message"], tuple(each["columns"])) for each in items)


def _scores(reply: dict[str, Any], options: ScoreOptions, index: Any, table: Table | None) -> Scores[Model]:
    """Make scores from a service's reply. `table` is the one that was sent, if columns of it are to be kept."""
    squares, p_values, features = (
        _floats(reply["distance_squared"]),
        _floats(reply["p_value"]),
        tuple(reply["features"]),
    )
    outliers = list_outliers(np.flatnonzero(p_values < reply["alpha"]), squares, options.top)
    reasons = reply["reason"].take(arrow_array(outliers)).to_pylist() if options.rows == "flagged" else None
    explanations = None
    if options.explain:
        packed = arrow_array(reply["explanation"]).take(arrow_array(outliers)).flatten()
        explanations = Explanations.from_packed(outliers, features, _floats(pa.chunked_array([packed])))
    kept = Kept.of_scored(table, options.keep, features) if table else None
    columns: dict[str, Floats] = {name: _floats(reply[name]) for name in ("t2", "q", "lof") if name in reply}
    sections: dict[str, Any] = {name: reply[name] for name in ("episodes", "stream_row") if name in reply}
    if "q" in columns:
        sections["q_threshold"] = reply.get("q_threshold")
    return Scores(
        squares,
        p_values,
        reply["alpha"],
        reply["cutoff"],
        reply.get("threshold_squared"),
        features,
        _notes(reply["notes"]) + (kept.notes if kept else ()),
        options,
        ENCODERS,
        columns,
        sections,
        reply.get("model"),
        reply.get("version"),
        model=Model.from_json(write_json(reply["fit"])) if "fit" in reply else None,
        id=arrow_array(reply["id"]) if "id" in reply else None,
        group=arrow_array(reply["group"]) if "group" in reply else None,
        index=index,
        source_row=_floats(reply["source_row"]).astype(np.intp) if "source_row" in reply else None,
        table=table,
        kept=kept,
        source=Received(explanations, reasons),
    )
