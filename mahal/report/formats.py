"""List the formats that are drawn from scores. Each loads its libraries only when it is used."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from mahal.scores import Encoder, Scores


def _picture(form: Literal["html", "svg", "png"], scores: Scores) -> bytes:
    from mahal.report.pictures import draw

    return draw(scores, form)


def _workbook(scores: Scores) -> bytes:
    from mahal.report.workbook import workbook

    return workbook(scores)


ENCODERS: Mapping[str, Encoder] = {
    "html": partial(_picture, "html"),
    "svg": partial(_picture, "svg"),
    "png": partial(_picture, "png"),
    "xlsx": _workbook,
}
