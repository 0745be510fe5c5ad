"""Offer the library's functions as calls to a running service."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, Unpack

import numpy as np
import orjson

from mahal.client.replies import read_arrow, read_floats, read_notes, read_scores
from mahal.client.requests import Version, if_match_headers, model_path, path_segment, query_parameters, table_as_json
from mahal.client.transport import Transport
from mahal.keywords import (
    DetectKeywords,
    DriftKeywords,
    EvaluateKeywords,
    FitKeywords,
    MetricKeywords,
    ScoreKeywords,
    TableKeywords,
    UpdateKeywords,
)
from mahal.model import Model
from mahal.monitoring.drift import Drift
from mahal.monitoring.evaluation import Evaluation
from mahal.notes import warn_of
from mahal.options import (
    DetectOptions,
    DriftOptions,
    EvaluateOptions,
    FitOptions,
    MetricOptions,
    ScoreOptions,
    TableOptions,
    UpdateOptions,
)
from mahal.pairwise import DistanceMatrix
from mahal.results import Whitened
from mahal.scores import Scores
from mahal.tables import MEDIA_TYPES, write_arrow, write_json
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

# JSON would lose the types of ids and groups, and a plain table the fitted model and all but the main cause.
_FULL_SCORES = {"accept": f"{MEDIA_TYPES['arrow']}; detail=full"}


class Client:
    """Calls a running service, with the library's inputs, results and errors. Tables travel as Arrow.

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
        """Close the connections to the service."""
        self._transport.close()

    def detect(self, data: Data, /, **keywords: Unpack[DetectKeywords]) -> Scores[Model]:
        """Fit a table and flag its unusual rows, as `mahal.detect` does. Nothing is stored."""
        scores = self._post_for_scores("/api/v1/detect", data, DetectOptions.of(keywords))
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
        """Score rows against a stored model, as `Model.score` does.

        Under the name `stream`, the service keeps a series' recent rows.
        """
        options = ScoreOptions.of(keywords)
        data, version = self._resolve_pandas_series(name, version, data, options)
        scores = self._post_for_scores(model_path(name, "/score"), data, options, version=version, stream=stream)
        warn_of(scores.notes)
        return scores

    def reset_stream(self, name: str, stream: str, /) -> None:
        """Forget a stream's rows and open episodes."""
        self._transport.request("DELETE", model_path(name, f"/streams/{path_segment(stream)}"), is_write=True)

    def streams(self, name: str, /) -> list[dict[str, Any]]:
        """Return the name, last use, size and open episode of each of a model's streams."""
        return list(self._items(model_path(name, "/streams")))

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
        """Return the report, a chart or the workbook of a detect, or of a score against the stored `model`."""
        path = "/api/v1/detect" if model is None else model_path(model, "/score")
        options = DetectOptions.of(keywords)
        if model is not None:
            data, version = self._resolve_pandas_series(model, version, data, options)
        return self._post(path, data, options, version=version, format=format)[0]

    def whiten(
        self, name: str, data: Data, /, *, version: Version = None, **keywords: Unpack[TableKeywords]
    ) -> Whitened:
        """Whiten rows with a stored model, as `Model.whiten` does."""
        options = TableOptions.of(keywords)
        data, version = self._resolve_pandas_series(name, version, data, options)
        reply, index = self._post(model_path(name, "/whiten"), data, options, version=version, format="arrow")
        columns = read_arrow(reply)
        notes = read_notes(columns.pop("notes"))
        warn_of(notes)
        return Whitened(list(columns), np.column_stack(list(map(read_floats, columns.values()))), notes, index)

    def drift(self, name: str, data: Data, /, *, version: Version = None, **keywords: Unpack[DriftKeywords]) -> Drift:
        """Test whether a batch has moved away from a stored model, as `Model.drift` does."""
        options = DriftOptions.of(keywords)
        data, version = self._resolve_pandas_series(name, version, data, options)
        reply, _ = self._post(model_path(name, "/drift"), data, options, version=version)
        return Drift(**_with_notes_read(reply))

    def evaluate(
        self, name: str, data: Data, /, *, version: Version = None, **keywords: Unpack[EvaluateKeywords]
    ) -> Evaluation:
        """Say how well a stored model finds known outliers, as `Model.evaluate` does."""
        reply, _ = self._post(model_path(name, "/evaluate"), data, EvaluateOptions.of(keywords), version=version)
        return Evaluation(**_with_notes_read(reply))

    def distances(
        self, data: Data, /, *, model: str | None = None, version: Version = None, **keywords: Unpack[MetricKeywords]
    ) -> DistanceMatrix:
        """Measure the distances between rows, as `mahal.distances` does. `model` names a stored model."""
        fields: dict[str, Any] = {**keywords}
        form = {}
        to = fields.pop("to", None)
        if to is not None:
            form["to"] = table_as_json(as_table(to, TableOptions()))
        covariance = fields.pop("covariance", None)
        if covariance is not None:
            options = MetricOptions.of(fields)
            fields |= covariance_fields(covariance, as_table(data, options), options)
            form["covariance"] = write_json(fields.pop("covariance"))
        options = MetricOptions.of(fields)
        reply, index = self._post("/api/v1/distances", data, options, form=form, model=model, version=version)
        document = orjson.loads(reply)
        matrix = np.array(document["distances"], np.int32 if options.metric == "hamming" else float)
        notes = read_notes(document["notes"])
        warn_of(notes)
        targets = options.to_rows or range(matrix.shape[1])
        matrix = np.nan_to_num(matrix, nan=np.inf)  # JSON has null for infinity.
        return DistanceMatrix(options.metric, matrix, tuple(document["features"]), targets, notes, index)

    def fit(self, name: str, data: Data, /, *, if_match: Version = None, **keywords: Unpack[FitKeywords]) -> Model:
        """Fit a model, as `mahal.fit` does, and store it as the next version of `name`."""
        reply, _ = self._post(model_path(name, "/fit"), data, FitOptions.of(keywords), write=if_match_headers(if_match))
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
        """Fit and store a model with the options of `version`, or of the newest.

        A keyword overrides an option, and None resets it.
        """
        # Some options are valid only beside those that the service adds, so it alone checks them.
        sent: dict[str, Any] = {key: tuple(own) if isinstance(own, list) else own for key, own in keywords.items()}
        sent |= {key: "" for key, own in sent.items() if own in (None, ()) and key != "columns"}
        options = TableOptions.of({"columns": sent.pop("columns", None)})
        reply, _ = self._post(
            model_path(name, "/refit"), data, options, if_match_headers(if_match), version=version, **sent
        )
        model = Model.from_json(reply)
        warn_of(model.notes)
        return model

    def set_alias(self, name: str, alias: str, version: int | str, /, *, if_match: Version = None) -> None:
        """Point an alias at a version. `if_match` is the version that it must have now."""
        headers = {"content-type": MEDIA_TYPES["json"], **if_match_headers(if_match)}
        path = model_path(name, f"/aliases/{path_segment(alias)}")
        self._transport.request("PUT", path, content=write_json({"version": version}), headers=headers, is_write=True)

    def delete_alias(self, name: str, alias: str, /) -> None:
        """Delete an alias. Its version stays."""
        self._transport.request("DELETE", model_path(name, f"/aliases/{path_segment(alias)}"), is_write=True)

    def aliases(self, name: str, /) -> dict[str, int]:
        """Return the version that each of a model's aliases points at."""
        items = orjson.loads(self._transport.request("GET", model_path(name, "/aliases")).content)["items"]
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
        """Add rows to a stored model, as `Model.update` does, and store the result as the next version."""
        options = UpdateOptions.of(keywords)
        data, _ = self._resolve_pandas_series(name, None, data, options)
        reply, _ = self._post(
            model_path(name, "/update"), data, options, keep_versions=keep_versions, write=if_match_headers(if_match)
        )
        model = Model.from_json(reply)
        warn_of(model.notes)
        return model

    def put(self, name: str, model: Model | Mapping[str, Any], /, *, if_match: Version = None) -> Model:
        """Store a model, or a document of one, as the next version."""
        content = model.to_json() if isinstance(model, Model) else write_json(plain_document(model))
        reply = self._transport.request(
            "PUT", model_path(name), is_write=True, content=content, headers=if_match_headers(if_match)
        )
        return Model.from_json(reply.content)

    def get(self, name: str, /, *, version: Version = None) -> Model:
        """Fetch a stored model, which then also scores without the service."""
        return Model.from_json(
            self._transport.request("GET", model_path(name), query_parameters({"version": version})).content
        )

    def delete(self, name: str, /, *, version: Version = None, if_match: Version = None, force: bool = False) -> None:
        """Delete a model with all its versions, or only `version`. A model that has an alias needs `force`."""
        query = query_parameters(
            {"version": version, "force": force or None}
        )  # Older services refuse an unknown option.
        self._transport.request("DELETE", model_path(name), query, is_write=True, headers=if_match_headers(if_match))

    def models(self) -> list[dict[str, Any]]:
        """Return a summary of each model's newest version, by name."""
        return list(self._items("/api/v1/models"))

    def versions(self, name: str, /) -> list[dict[str, Any]]:
        """Return a summary of each version of a model, oldest first."""
        return list(self._items(model_path(name, "/versions")))

    def health(self) -> dict[str, str]:
        """Return the answer of the readiness probe."""
        return dict(self._transport.request("GET", "/readyz").json())

    def metrics(self) -> str:
        """Return the service's metrics in Prometheus' text format."""
        return self._transport.request("GET", "/metrics").text

    def _post_for_scores(self, path: str, data: Data, options: ScoreOptions, **query: Any) -> Scores[Model]:
        """Post a table and return its scores. Kept columns are taken from the data here, and do not travel back."""
        data = file_bytes(data) if isinstance(data, str | os.PathLike) else data
        table = as_scored_table(data, options) if options.keep else None
        if options.keep:  # A workbook marks the suspect cells among those that are kept.
            query["cells"] = True
        reply, index = self._post(path, data, options, headers=_FULL_SCORES, format="arrow", keep=None, **query)
        return read_scores(read_arrow(reply), options, index, table)

    def _items(self, path: str) -> Iterator[dict[str, Any]]:
        """Yield the items of every page of a listing."""
        page: dict[str, Any] = {"next": None}
        while True:
            page = self._transport.request(
                "GET", path, query_parameters({"limit": 1000, "cursor": page["next"]})
            ).json()
            yield from page["items"]
            if not page["next"]:
                return

    def _resolve_pandas_series(
        self, name: str, version: Version, data: Data, options: TableOptions
    ) -> tuple[Data, Version]:
        """Turn a pandas series into a table, and return it with the model's version. Other data is left as it is.

        Only a model's features tell whether a pandas series is a row or a column. A score of no rows gives them.
        """
        if not is_pandas(data, "Series"):
            return data, version
        reply, _ = self._post(model_path(name, "/score"), b"[]", TableOptions(), version=version, format="arrow")
        empty = read_arrow(reply)
        expected = Expected(features=tuple(empty["features"]))
        return as_table(data, options, expected, all_verbatim=True), empty["version"]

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
        """Post a table with its options, and return the reply's body and the data's index.

        `write` holds the headers of a request that stores something, and `form` any further files.
        """
        fields = options.model_dump(exclude_unset=True) | query
        index = None
        if isinstance(data, str | os.PathLike | bytes):
            body = file_bytes(data)
        else:
            table = as_table(data, options, all_verbatim=True)
            body = table_as_json(table) if table.flat else write_arrow(table)
            index = table.frame_index
            fields = {name: value for name, value in fields.items() if name not in ("columns", "header")}
        content: dict[str, Any] = {"files": {"file": body, **form}} if form else {"content": body}
        reply = self._transport.request(
            "POST", path, query_parameters(fields), is_write=write is not None, headers=write or headers, **content
        )
        return reply.content, index


def _with_notes_read(reply: bytes) -> dict[str, Any]:
    """Return the fields of a JSON reply with its notes as objects, and warn of those."""
    document: dict[str, Any] = orjson.loads(reply)
    document["notes"] = read_notes(document["notes"])
    warn_of(document["notes"])
    return document
