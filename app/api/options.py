"""The options that only a service has: those about stored versions, lists and the formats of replies."""

from typing import Annotated

from pydantic import Field

from mahal.options import CutoffOptions, DriftOptions, Options, ScoreOptions, TableFormat, TableOptions


class VersionOptions(Options):
    version: Annotated[int, Field(ge=1)] | None = Field(None, description="Default: the newest.")


class StoredScoreOptions(ScoreOptions, VersionOptions):
    stream: str | None = Field(
        None, description="For a series model: a name under which the service keeps the recent rows between requests."
    )


class StoredDriftOptions(DriftOptions, VersionOptions):
    pass


class WhitenOptions(TableOptions, VersionOptions):
    format: TableFormat | None = Field(None, description="The format of the result.")


class InferOptions(CutoffOptions, VersionOptions):
    pass


class PageOptions(Options):
    limit: int = Field(100, ge=1, le=1000, description="The most items to list. Default: 100.")
    cursor: str | None = Field(None, description="The `next` of the page before.")
