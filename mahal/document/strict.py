"""Define the strict base of every part of the model document, and the kinds of number that they hold."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mahal.errors import InvalidModelError, UnreadableError, quoted

FORMAT = 3
EXAMPLE = '{"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}'
Number = Annotated[float, Field(ge=-1e290, le=1e290)]
Size = Annotated[float, Field(gt=0, le=1e15)]
Modest = Annotated[float, Field(ge=-1e15, le=1e15)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**15)]
Vector = Annotated[list[Number], Field(fail_fast=True)]
Matrix = Annotated[list[Vector], Field(fail_fast=True)]


class StrictDocument(BaseModel):
    """Checks a part of a document strictly: it refuses unknown fields, wrong types and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True, defer_build=True)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Read JSON text, or raise an error that says where it is wrong."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise _refusal(error) from None


def _refusal(error: ValidationError) -> InvalidModelError | UnreadableError:
    """Turn pydantic's error into one that names the first fault and the remedy."""
    problems = error.errors(include_url=False)
    unknown = [each for each in problems if each["loc"] == ("format",)]
    if unknown:
        return InvalidModelError(
            f"The model has format {quoted(unknown[0]['input'])}, and this release reads up to format {FORMAT}. "
            "Upgrade mahalanobis-service to open it."
        )
    first = problems[0]
    if first["type"] == "json_invalid":
        return UnreadableError(f"The model document is not JSON: {quoted(first['msg'], 120)}. Send one like {EXAMPLE}.")
    place = quoted(".".join(map(str, first["loc"])) or "its top level")
    return InvalidModelError(
        f"The model document is wrong at {place}: {first['msg']}. Send an exported model, or one like {EXAMPLE}."
    )
