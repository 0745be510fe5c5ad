"""How a model was made, so that it can be made again."""

from dataclasses import dataclass, field
from typing import Any, Self

from mahal.document.schema import Action, OriginDocument
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.options import FitOptions


@dataclass(frozen=True)
class Origin:
    """`options` are those that were given to the fit, which updates and imports hand on.

    `version` is the stored one that was refitted, updated or restored, and `half_life` that of an update.
    """

    action: Action
    options: dict[str, Any] | None = field(default=None, hash=False)
    version: int | None = None
    half_life: float | None = None

    @classmethod
    def of_fit(cls, options: FitOptions) -> Self:
        return cls("fit", options.model_dump(mode="json", include=set(FitOptions.model_fields), exclude_defaults=True))

    @classmethod
    def from_document(cls, stated: OriginDocument | None) -> Self:
        return cls(**stated.model_dump()) if stated else cls("import")

    def require_valid(self) -> None:
        try:
            FitOptions.of(self.options or {})
        except InvalidOptionError as error:
            raise InvalidModelError(f"The options in `origin` are wrong. {error}") from None

    def then(self, action: Action, version: int | None, half_life: float | None = None) -> Self:
        return type(self)(action, self.options, version, half_life)
