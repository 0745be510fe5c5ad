"""Declares the options that only a service has: those about stored versions, lists and the formats of replies."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from mahal.errors import InvalidOptionError
from mahal.options import (
    CutoffOptions,
    DriftOptions,
    EvaluateOptions,
    FitOptions,
    Options,
    ScoreOptions,
    TableFormat,
    TableOptions,
    UpdateOptions,
    VersionOrAlias,
)

# Some recorded options hold only beside others, which a refit may change. It tries dropping each of these sets in turn.
_METHOD_OPTIONS = "support_fraction", "search", "seed", "components"
_DEPENDENT = (), ("pooled",), _METHOD_OPTIONS, ("pooled", *_METHOD_OPTIONS)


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
        """Parse the options over a stored version's `defaults`, less those that are sent empty or no longer apply."""
        as_text = tuple(raw_options)
        typed = dict(fields or {})
        sent = (*as_text, *typed.items())
        cleared = {name for name, value in sent if value in ("", None) and name in cls.model_fields}
        as_text = tuple((name, text) for name, text in as_text if name not in cleared)
        typed = {name: value for name, value in typed.items() if name not in cleared}
        kept = [(name, value) for name, value in defaults if name not in cleared]
        for dropped in _DEPENDENT:
            with suppress(InvalidOptionError):
                return super().parse(as_text, typed, [(name, value) for name, value in kept if name not in dropped])
        return super().parse(as_text, typed, kept)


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


class StoredEvaluateOptions(EvaluateOptions, VersionOptions):
    pass


class WhitenOptions(TableOptions, VersionOptions):
    format: TableFormat | None = Field(None, description="The format of the result.")


class InferOptions(CutoffOptions, VersionOptions):
    pass


class PageOptions(Options):
    limit: int = Field(100, ge=1, le=1000, description="The most items to list. Default: 100.")
    cursor: str | None = Field(None, description="The `next` of the page before.")
