"""The options that only a service has: those about stored versions, lists and the formats of replies."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mahal.options import (
    CutoffOptions,
    DriftOptions,
    FitOptions,
    Options,
    ScoreOptions,
    TableFormat,
    TableOptions,
    UpdateOptions,
    VersionOrAlias,
)


class VersionOptions(Options):
    version: VersionOrAlias | None = Field(None, description="A number or an alias. Default: the newest.")


class RefitOptions(FitOptions, VersionOptions):
    pass


class StoredUpdateOptions(UpdateOptions):
    keep_versions: Annotated[int, Field(ge=1, le=10**9)] | None = Field(
        None, description="Keep only this many of the versions that updates made, and any with an alias. Default: all."
    )


class RangeOptions(Options):
    first: int = Field(1, ge=1, description="The first version to delete. Default: 1.")
    last: int = Field(ge=1, description="The last version to delete.")

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.first > self.last:
            raise ValueError("first is past last. Exchange them.")
        return self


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
