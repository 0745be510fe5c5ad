"""Read the service's replies into the library's own results."""

from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from mahal.arrays import Floats
from mahal.explain.explanations import Explanations
from mahal.explain.suspects import Suspect
from mahal.model import Model
from mahal.notes import Note
from mahal.options import ScoreOptions
from mahal.report.formats import ENCODERS
from mahal.scores import Received, Scores, list_outliers
from mahal.tables import Kept, Table, arrow_array, write_json


def read_arrow(reply: bytes) -> dict[str, Any]:
    """Return the columns and the metadata of an Arrow reply, under the names that JSON has for them."""
    table = pa.ipc.open_stream(reply).read_all()
    texts = {name.decode(): text for name, text in table.schema.metadata.items()}
    facts = {name: text.decode() if name in ("model", "cutoff") else orjson.loads(text) for name, text in texts.items()}
    return facts | dict(zip(table.column_names, table.columns, strict=True))


def read_floats(column: Any) -> Any:
    """Copy an Arrow column or a list into an array of floats."""
    return np.array(column.to_numpy() if isinstance(column, pa.ChunkedArray) else column, float)


def read_notes(items: list[dict[str, Any]]) -> tuple[Note, ...]:
    """Make notes from their documents in a reply."""
    return tuple(Note(each["code"], each["message"], tuple(each["columns"])) for each in items)


def read_scores(reply: dict[str, Any], options: ScoreOptions, index: Any, table: Table | None) -> Scores[Model]:
    """Make scores from a service's reply. `table` is the one that was sent, if columns of it are to be kept."""
    squares = read_floats(reply["distance_squared"])
    p_values = read_floats(reply["p_value"])
    features = tuple(reply["features"])
    outliers = list_outliers(np.flatnonzero(p_values < reply["alpha"]), squares, options.top)
    reasons = reply["reason"].take(arrow_array(outliers)).to_pylist() if options.rows == "flagged" else None
    explanations = None
    if options.explain:
        packed = arrow_array(reply["explanation"]).take(arrow_array(outliers)).flatten()
        explanations = Explanations.from_packed(outliers, features, read_floats(pa.chunked_array([packed])))
        texts: dict[int, list[Suspect]] = {}
        for cell in reply["texts"]:
            texts.setdefault(cell["row"], []).append(Suspect(**cell))
        explanations = replace(explanations, texts=texts, decimal=reply["decimal"][0])
    suspects = [Suspect(**cell) for cell in reply["cells"]] if "cells" in reply else None
    kept = Kept.of_scored(table, options.keep, features) if table else None
    columns: dict[str, Floats] = {name: read_floats(reply[name]) for name in ("t2", "q", "lof") if name in reply}
    if "mode" in reply:
        numbers = read_floats(reply["mode"])
        whole: Any = np.nan_to_num(numbers).astype(np.intp)
        columns["mode"] = np.ma.masked_array(whole, np.isnan(numbers)) if np.isnan(numbers).any() else whole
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
        read_notes(reply["notes"]) + (kept.notes if kept else ()),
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
        source_row=read_floats(reply["source_row"]).astype(np.intp) if "source_row" in reply else None,
        table=table,
        kept=kept,
        source=Received(explanations, reasons, suspects),
    )
