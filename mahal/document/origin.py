"""Record how a model was made, so that it can be made again."""

from dataclasses import dataclass, field
from typing import Any, Self

from mahal.document.schema import Action, OriginDocument
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.options import FitOptions


@dataclass(frozen=True)
class Origin:
    """Holds the action that made a model, and the `options` of its fit, which updates and imports hand on.

    `version` is the stored one that was refitted, updated or restored, and `half_life` that of an update.
    """

    action: Action
    options: dict[str, Any] | None = field(default=None, hash=False)
    version: int | None = None
    half_life: float | None = None

    @classmethod
    def of_fit(cls, options: FitOptions) -> Self:
        """Return the origin of a new fit, with those of its options that differ from the defaults."""
        return cls("fit", options.model_dump(mode="json", include=set(FitOptions.model_fields), exclude_defaults=True))

    @classmethod
    def from_document(cls, stated: OriginDocument | None) -> Self:
        """Return the origin that a document states. One that states none was imported."""
        return cls(**stated.model_dump()) if stated else cls("import")

    def require_valid(self) -> None:
        """Raise if the options are not valid for a fit."""
        try:
            FitOptions.of(self.options or {})
        except InvalidOptionError as error:
            raise InvalidModelError(f"The options in `origin` are wrong. {error}") from None

    def then(self, action: Action, version: int | None, half_life: float | None = None) -> Self:
        """Return the origin of a model that `action` makes from this one, with the same options."""
        return type(self)(action, self.options, version, half_life)
