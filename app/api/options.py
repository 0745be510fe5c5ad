"""The options that only a service has: those about stored versions, lists and the formats of replies."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from mahal.errors import InvalidOptionError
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

# Options that hold only beside others: none, those of groups, those of a method, and both.
_OF_METHOD = "support_fraction", "search", "seed", "components"
_DEPENDENT = (), ("pooled",), _OF_METHOD, ("pooled", *_OF_METHOD)


class VersionOptions(Options):
    version: VersionOrAlias | None = Field(None, description="A number or an alias. Default: the newest.")


class RefitOptions(FitOptions, VersionOptions):
    @classmethod
    def parse(
        cls,
        raw_options: Iterable[tuple[str, str]] = (),
        fields: Mapping[str, Any] | None = None,
        defaults: Iterable[tuple[str, Any]] = (),
    ) -> Self:
        """`defaults` are a stored version's. One that is sent empty lapses, and so do those that no longer apply."""
        pairs = tuple(raw_options), tuple((fields or {}).items())
        empty = {name for own in pairs for name, value in own if value in ("", None) and name in cls.model_fields}
        raw, typed, kept = ([each for each in own if each[0] not in empty] for own in (*pairs, defaults))
        for lapsed in _DEPENDENT:
            with suppress(InvalidOptionError):
                return super().parse(raw, dict(typed), [each for each in kept if each[0] not in lapsed])
        return super().parse(raw, dict(typed), kept)


class StoredUpdateOptions(UpdateOptions):
    keep_versions: Annotated[int, Field(ge=1, le=10**9)] | None = Field(
        None, description="Keep only this many of the versions that updates made, and any with an alias. Default: all."
    )


class DeleteOptions(Options):
    version: VersionOrAlias | None = Field(
        None, description="The one version to delete. Default: the whole model, with every version."
    )
    force: bool = Field(
        False, description="Delete the whole model even if it has an alias. It has no effect beside `version`."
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
