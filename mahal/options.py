"""Define the options of each use case, for the query string, the OpenAPI document and the command line alike.

This module loads no numerical library, so that `mahal --help` stays quick.
"""

import csv
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from mahal.errors import InvalidOptionError, listed, quoted

Method = Literal["mcd", "classical", "shrinkage", "student", "pca"]
SearchName = Literal["fast", "sklearn"]
Cutoff = Literal["chi2_corrected", "chi2", "empirical", "fitted"]
Metric = Literal["mahalanobis", "euclidean", "manhattan", "standardized", "cosine", "hamming", "kl"]
DEFAULT_ALPHA = 0.025
SERIES_ALPHA = 0.001
MOST_COMPONENTS = 200
MOST_MODES = 20
DEFAULT_CUTOFF: Cutoff = "chi2_corrected"
TableFormat = Literal["json", "csv", "arrow", "parquet"]
EvaluationFormat = Literal["json", "csv", "html"]
ScoresFormat = Literal["json", "csv", "arrow", "parquet", "xlsx", "html", "svg", "png"]
Rows = Literal["all", "flagged", "normal"]
Chart = Literal["ellipse", "distance", "qq", "dd", "contributions", "timeline", "map", "profile"]


def split_list(value: object) -> object:
    """Split text at its commas, except within double quotes. Return any other value as it is."""
    if not isinstance(value, str):
        return value
    try:
        return next(csv.reader([value], skipinitialspace=True), [])
    except csv.Error:
        return [value]


def joined(items: Iterable[str], separator: str = ",") -> str:
    """Join the items, quoting each that holds the separator or a double quote, so that no two lists join alike."""
    mark = separator.strip()

    def escape(item: str) -> str:
        return '"' + item.replace('"', '""') + '"' if mark in item or '"' in item else item

    return separator.join(map(escape, items))


def _as_list_text(value: object) -> object:
    """Turn a list of names into comma-separated text.

    Text is not split instead, as it may be one name that holds a comma, which only the table can tell.
    """
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return value[0] if len(value) == 1 else joined(value) or None
    return value


def _as_texts(value: object) -> object:
    """Turn numbers into text, as missing codes may be given either way."""
    if isinstance(value, list | tuple):
        return [_as_texts(each) for each in value]
    return str(value) if isinstance(value, int | float) else value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ValueError("It should name a time zone, such as Europe/Berlin") from None
    return name


Zone = Annotated[str, Field(max_length=100), AfterValidator(_known_zone)]
Names = Annotated[tuple[str, ...], BeforeValidator(split_list)]
ALIAS_PATTERN = "^[A-Za-z][A-Za-z0-9_.-]{0,63}$"
VersionOrAlias = Annotated[int, Field(ge=1)] | Annotated[str, Field(pattern=ALIAS_PATTERN)]
Alpha = Annotated[float, Field(ge=1e-15, lt=1)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(
        cls,
        raw_options: Iterable[tuple[str, str]] = (),
        fields: Mapping[str, Any] | None = None,
        defaults: Iterable[tuple[str, Any]] = (),
    ) -> Self:
        """Validate options given as pairs of a name and its text, as in a query string, or as typed JSON `fields`.

        `defaults` take the place of the usual ones. An option that is given twice must have the same value both times,
        except that a repeated list in `raw_options` is extended.
        """
        given: dict[str, Any] = {}
        for name, text in raw_options:
            if name in given and cls.is_list(name):
                text = f"{given[name]},{text}"
            elif given.get(name, text) != text:
                raise _given_twice_error(name)
            given[name] = text
        fields = {name: value for name, value in (fields or {}).items() if value is not None}
        options = cls._validated(dict(defaults) | given | fields)
        twice = given.keys() & fields.keys()
        if twice:
            # Text and typed values can be compared only once both are validated.
            other = cls._validated(dict(defaults) | fields | given)
            for name in twice:
                if getattr(options, name) != getattr(other, name):
                    raise _given_twice_error(name)
        return options

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate a Python caller's keywords, where None stands for the default."""
        return cls.parse(fields=keywords) if keywords else _defaults(cls)

    @classmethod
    def either(cls, options: Self | None, keywords: Mapping[str, Any]) -> Self:
        """Return the options object, or else the options in the keywords. Raise if both are given."""
        if options and keywords:
            raise InvalidOptionError(
                f"Options are given both as an object and as {listed(keywords)}. Give them one way."
            )
        return options or cls.of(keywords)

    @classmethod
    def is_list(cls, name: str) -> bool:
        """Return whether the option with this name takes a list."""
        return name in cls.model_fields and get_origin(cls.model_fields[name].annotation) is tuple

    @classmethod
    def _validated(cls, values: Mapping[str, Any]) -> Self:
        """Build the options, and raise `InvalidOptionError` for an unknown name or a bad value."""
        for name in values:
            if name not in cls.model_fields:
                guesses = get_close_matches(name[:60], cls.model_fields, 1)
                remedy = f"Did you mean {guesses[0]}?" if guesses else f"It takes: {', '.join(cls.model_fields)}."
                raise InvalidOptionError(f"This request has no option {quoted(name)}. {remedy}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise option_error(error.errors()[0]) from None


def option_error(problem: Mapping[str, Any]) -> InvalidOptionError:
    """Turn one of pydantic's validation errors into an error that names the option."""
    if not problem["loc"]:
        return InvalidOptionError(problem["msg"].removeprefix("Value error, "))
    if problem["type"] == "extra_forbidden":
        return InvalidOptionError(f"This request has no option {quoted(problem['loc'][0])}. Leave it out.")
    if problem["type"] == "missing":
        return InvalidOptionError(f"This request needs the option {problem['loc'][0]}. Add it.")
    wrong = f"The option {problem['loc'][0]} cannot be {quoted(problem['input'])}"
    return InvalidOptionError(f"{wrong}. {problem['msg'].removeprefix('Value error, ').replace('Input', 'It', 1)}.")


def require_once(raw_options: Iterable[tuple[str, str]]) -> None:
    """Raise if an option is given twice with different values."""
    given: dict[str, str] = {}
    for name, text in raw_options:
        if given.setdefault(name, text) != text:
            raise _given_twice_error(name)


@cache
def _defaults(kind: type[Options]) -> Any:
    """Return the one shared instance of an options class that has all its defaults."""
    return kind.parse()


def _given_twice_error(name: str) -> InvalidOptionError:
    return InvalidOptionError(f"The option {quoted(name)} is given twice, with different values. Give it once.")


class TableOptions(Options):
    """How to read a table. Whatever is not given is found from the input."""

    columns: Names = Field((), description="Names for the columns, in place of any header.")
    header: bool | None = Field(None, description="Whether the first row holds the names.")
    delimiter: str | None = Field(None, description="The character between a CSV file's cells.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark.")
    encoding: str | None = Field(None, description="The text encoding, such as cp1252.")
    sheet: str | None = Field(None, description="The worksheet of an xlsx file.")
    skip_rows: Annotated[int, Field(ge=0)] | None = Field(
        None, description="Lines or sheet rows to pass over before the header."
    )
    transpose: bool = Field(
        False, description="Turn a file that has a column for each sample. Its first column becomes the header."
    )
    missing: Annotated[Names, BeforeValidator(_as_texts)] = Field(
        (), description="Cell values that mean missing, such as 99,ND. With none, no code is recognised."
    )

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Return the columns that name rows, groups or times, and so are never features."""
        given = self.__dict__  # Only some subclasses have these options.
        return tuple(filter(None, (given.get("id"), given.get("group_by"), given.get("time"))))


class CutoffOptions(Options):
    alpha: Alpha | None = Field(
        None,
        description="The share of normal rows that may be flagged. Default: the model's; 0.025, for a series 0.001.",
    )
    cutoff: Cutoff | None = Field(
        None, description="The distribution behind the p-values. Default: the model's; in a fit, what suits the method."
    )


class EstimateOptions(Options):
    method: Literal["auto", Method] | None = Field(
        None, description="Default: auto, which suits the fit to the rows. Naming another gives the textbook's numbers."
    )
    transform: Literal["auto", "none", "log"] | None = Field(
        None, description="Roots and logarithms of skewed columns. Default: auto, or with a named method none."
    )
    incomplete: Literal["use", "drop"] | None = Field(
        None, description="Whether rows with missing cells take part. Default: use, or with a named method drop."
    )
    features: Names = Field((), description="The columns to use. Default: all that hold measurements.")
    exclude: Names = Field((), description="Columns to leave out.")
    categories: Names = Field(
        (), description="The columns of labels to check, or none. Default: auto, the text columns whose labels repeat."
    )
    context: Names = Field(
        (), description="Columns such as wind or load, which say what to expect of the features and are never blamed."
    )
    group_by: Annotated[str | None, BeforeValidator(_as_list_text)] = Field(
        None, description="A column, or several as in site,machine: one mean and covariance for each group."
    )
    pooled: bool = Field(False, description="With group_by: each group has its own mean, and all share a covariance.")
    time: str | None = Field(None, description="A column of times, or Date,Time: the rows are a series in that order.")
    zone: Zone | None = Field(None, description="The time zone of a series' routine, such as Europe/Berlin.")
    series: bool = Field(False, description="The rows are a series in their given order, evenly spaced.")
    components: Annotated[int, Field(ge=1, le=MOST_COMPONENTS)] | None = Field(
        None, description="How many principal components pca keeps. Default: those that stand clear of the noise."
    )
    modes: Literal["auto"] | Annotated[int, Field(ge=1, le=MOST_MODES)] | None = Field(
        None, description="How many kinds of normal row there are; 1 is one cloud. Default: auto, which finds them."
    )
    circular: Names = Field((), description="Angles and hours, each with its period, such as heading:360,hour:24.")
    support_fraction: Annotated[float, Field(ge=0.5, le=1)] | None = Field(
        None, description="The share of rows in the MCD subset. Default: 0.75, or 0.5 beside a large cluster."
    )
    search: SearchName | None = Field(None, description="The MCD search: fast (default), or scikit-learn's own.")
    seed: int = Field(0, ge=0, lt=2**32, description="The seed of search=sklearn. Default: 0.")

    @model_validator(mode="after")
    def _check_method_options(self) -> Self:
        if self.method not in (None, "auto", "mcd") and (self.support_fraction or self.search == "sklearn"):
            raise ValueError(f"support_fraction and search belong to method=mcd, not {self.method}. Drop them.")
        if self.components and (self.method not in (None, "auto", "pca") or self.support_fraction or self.search):
            raise ValueError("components belongs to method=pca. Drop it, or use that method.")
        if self.modes not in (None, 1) and (self.method not in (None, "auto", "pca") or self.pooled):
            raise ValueError("modes belongs to method=auto and method=pca, and not to pooled groups. Send modes=1.")
        _ = self.periods
        if self.zone and not self.time:
            raise ValueError("zone is that of a series' times. Name their column with time.")
        if self.pooled and not self.group_by:
            raise ValueError("pooled shares a covariance among groups. Name their column with group_by.")
        if self.pooled and self.context:
            raise ValueError("pooled groups take no context. Name their column in context instead, or drop pooled.")
        if self.pooled and (self.series or self.time):
            raise ValueError("Each group of a series has a forecast of its own, so pooled does not apply. Drop it.")
        return self

    @property
    def n_modes(self) -> int | None:
        """Return the number of modes that is asked for, or None if the fit is to find it."""
        return self.modes if isinstance(self.modes, int) else None

    @property
    def periods(self) -> dict[str, float]:
        """Return the period of each circular column, by its name."""
        return dict(map(_name_and_period, self.circular))


def _name_and_period(text: str) -> tuple[str, float]:
    name, _, period = text.rpartition(":")
    with suppress(ValueError):
        if name and 0 < float(period) < 1e100:
            return name, float(period)
    raise ValueError(f"circular cannot be {quoted(text)}. Give a column and its period, such as heading:360.")


class ResultOptions(Options):
    explain: bool = Field(False, description="Say which features caused each flag.")
    cells: bool = Field(False, description="List the suspect cells. A CSV or other table then has a line for each.")
    top: Annotated[int, Field(ge=0)] | None = Field(
        None,
        description="How many flagged rows to list in outliers, explanations or the report, farthest first. "
        "A CSV or other table still has every row, unless rows=flagged.",
    )
    id: str | None = Field(None, description="A column to echo as id, unchanged.")
    keep: Names = Field((), description="Columns to give back beside the results: all, names, or patterns like Q1_*.")
    rows: Rows = Field("all", description="The rows that the result holds. Default: all.")
    lines: bool = Field(
        False, description="In a table, number the rows by the file's `line` or `sheet_row` and not by `row`."
    )
    format: ScoresFormat | None = Field(None, description="The format of the result.")
    chart: Chart | None = Field(None, description="The chart to draw, as svg or png.")
    axes: Names = Field(
        (), description="Two features for chart=ellipse, or up to eight for timeline. Default: the main ones."
    )
    row: Annotated[int, Field(ge=0)] | None = Field(
        None, description="The row for chart=contributions or profile. Default: the farthest."
    )
    source: Annotated[str, Field(max_length=1000)] | None = Field(
        None, description="The input's name, for the report and the workbook. Default: a path's; over HTTP, none."
    )

    def with_source(self, data: object) -> Self:
        """Return the options with the file's name as `source`, if the data is a path and no source is given."""
        if self.source is not None or not isinstance(data, str | os.PathLike):
            return self
        name = os.fsencode(Path(data).name).decode(errors="replace")  # A file's name need not be UTF-8.
        return self.model_copy(update={"source": name})

    @model_validator(mode="after")
    def _check_format_options(self) -> Self:
        if self.chart and self.format not in (None, "svg", "png"):
            raise ValueError(f"A chart cannot be drawn as {self.format}. Use format=svg or format=png.")
        if (self.keep or self.rows != "all") and (self.chart or self.format in ("html", "svg", "png")):
            raise ValueError("keep and rows shape a table, not a report or a chart. Drop them, or use format=xlsx.")
        return self


# The only values, besides the default, that these options may have in the fit of a series.
_ALLOWED_IN_A_SERIES = {
    "method": ("auto", "classical"),
    "cutoff": ("empirical",),
    "transform": ("auto", "none"),
    "incomplete": ("use",),
    "components": (),
    "modes": (1,),
    "circular": ((),),
    "categories": ((), ("auto",), ("none",)),
    "support_fraction": (),
    "search": (),
    "lof": (),
}


# pydantic lists the fields of the last base first.
class FitOptions(TableOptions, CutoffOptions, EstimateOptions):
    @model_validator(mode="after")
    def _check_series_options(self) -> Self:
        if not self.is_series:
            return self
        for name, allowed in _ALLOWED_IN_A_SERIES.items():
            value = self.__dict__.get(name)
            if value not in (None, *allowed):
                stated = ",".join(value) if isinstance(value, tuple) else value
                raise ValueError(f"A series has a model of its own, so {name}={stated} does not apply. Drop it.")
        return self

    @property
    def is_series(self) -> bool:
        return self.series or bool(self.time)

    @property
    def asks_for_mcd(self) -> bool:
        """Return whether an option is given that only the minimum covariance determinant (MCD) has."""
        return bool(self.support_fraction or self.search)

    @property
    def is_automatic(self) -> bool:
        """Return whether the fit may choose its own method.

        It may not if a method is named, or if an MCD option or a cutoff other than `fitted` implies the plain MCD.
        """
        if self.method:
            return self.method == "auto"
        return self.modes not in (None, 1) or (not self.asks_for_mcd and self.cutoff in (None, "fitted"))

    @property
    def finds_categories(self) -> bool:
        """Return whether the fit chooses columns of labels for itself."""
        is_wanted = self.categories == ("auto",) or (not self.categories and self.is_automatic)
        return is_wanted and not self.is_series

    @property
    def named_categories(self) -> tuple[str, ...]:
        """Return the names or patterns of the columns of labels that are asked for."""
        return () if self.categories in (("auto",), ("none",)) else self.categories

    @property
    def finds_modes(self) -> bool:
        """Return whether the fit looks for several modes."""
        return self.modes != 1 if self.modes else self.is_automatic

    @property
    def chooses_transforms(self) -> bool:
        """Return whether the fit decides for itself which columns to transform."""
        return self.transform == "auto" if self.transform else self.is_automatic

    @property
    def uses_gaps(self) -> bool:
        """Return whether rows with missing cells take part in the fit."""
        return self.incomplete == "use" if self.incomplete else self.is_automatic


class ScoreOptions(TableOptions, ResultOptions, CutoffOptions):
    pass


class NeighbourOptions(Options):
    lof: Annotated[int, Field(ge=1)] | None = Field(
        None, description="Also give the local outlier factor among this many neighbours."
    )


class DetectOptions(FitOptions, NeighbourOptions, ScoreOptions, EstimateOptions):
    pass


class UpdateOptions(TableOptions):
    half_life: Annotated[float, Field(ge=1)] | None = Field(
        None, description="A row's weight halves after this many newer rows. Default: nothing is forgotten."
    )


class DriftOptions(TableOptions):
    alpha: Alpha | None = Field(
        None, description="The share of unchanged batches that may be called drifted. Default: the model's."
    )


class EvaluateOptions(CutoffOptions, TableOptions):
    label: str = Field(description="The column that is 1 or true for each known outlier, and else 0 or false.")
    format: EvaluationFormat | None = Field(None, description="The format of the result. html draws the trade-off.")


_AS_TEXT = WithJsonSchema({"type": "string"})
_FROM_TEXT = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)


class MetricOptions(TableOptions):
    metric: Metric = Field("mahalanobis", description="Default: mahalanobis.")
    to: Annotated[Any, _AS_TEXT] = Field(
        None,
        description="The rows to measure to, as JSON: [[70, 65]]. With curl, also -F to=@FILE. Default: its own.",
    )
    to_rows: Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(split_list)] = Field(
        (), description="Measure only to these rows of the table, counted from 0."
    )
    covariance: Annotated[list[list[float]] | None, _FROM_TEXT, _AS_TEXT] = Field(
        None, description="A JSON matrix for mahalanobis and standardized. Default: the table's sample covariance."
    )
    model: str | None = Field(None, description="A stored model, whose features and covariance are used.")
    version: VersionOrAlias | None = Field(None, description="Of the model: a number or an alias. Default: the newest.")
    features: Names = Field((), description="The columns to use. Default: the measurements, or for hamming all.")
    exclude: Names = Field((), description="Columns to leave out.")
    format: TableFormat | None = Field(None, description="The format of the result.")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        given = {name for name, value in self if value is not None and not (isinstance(value, tuple) and not value)}
        for pair in ("to", "to_rows"), ("model", "covariance"), ("model", "features"), ("model", "exclude"):
            if given.issuperset(pair):
                raise ValueError(f"{pair[0]} and {pair[1]} cannot both be given. Drop one.")
        if given & {"model", "covariance"} and self.metric not in ("mahalanobis", "standardized"):
            raise ValueError(f"metric={self.metric} takes no covariance or model. Drop it, or use metric=mahalanobis.")
        if "version" in given and "model" not in given:
            raise ValueError("version is that of a model. Name the model too.")
        return self
