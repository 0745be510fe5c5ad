"""Join the tests of a batch, which share one alpha, into what a drift test reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mahal.densities.abilities import DriftTest
from mahal.densities.census import Shift
from mahal.densities.gaussian.two_samples import sidak_p_value

# The share of alpha for each of the gaps, the labels and the modes. The values have the rest.
SIDE_SHARE = 0.1


@dataclass(eq=False)
class Findings:
    """Collects what the tests of some rows found, for a model with these `features`.

    `tests` are the p-values of the kinds of change by themselves, and `corrected` those that allow for their shares of
    `alpha`, and for the `n_alike` populations that are tested in the same way. `moves` describe the columns by name.
    """

    features: Sequence[str]
    alpha: float
    n_alike: int = 1
    n_rows: int = 0
    kl_divergence: float | None = None
    tests: dict[str, float] = field(default_factory=dict)
    corrected: dict[str, float] = field(default_factory=dict)
    moves: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def p_value(self) -> float:
        return min(self.corrected.values(), default=1.0)

    def add_values(self, test: DriftTest, share: float) -> None:
        """Take in the test of the values, which has this share of alpha."""
        self.n_rows, self.kl_divergence = test.n_rows, test.kl_divergence
        self.tests |= test.parts
        # Its parts are joined in a way of their own, and each is scaled as the smallest was.
        factor = test.p_value / min(test.parts.values()) if test.p_value else 1
        self.corrected |= {kind: self._allowing(each * factor / share) for kind, each in test.parts.items()}
        self.corrected[min(test.parts, key=test.parts.__getitem__)] = self._allowing(test.p_value / share)
        columns = zip(
            self.features, test.mean_shift.tolist(), test.spread_ratio.tolist(), test.movement.tolist(), strict=True
        )
        for name, shift, ratio, movement in columns:
            self.moves[name] = {
                "name": name,
                "kind": "values",
                "mean_shift": shift,
                "spread_ratio": ratio,
                "movement": movement,
            }

    def add_gaps(self, names: Sequence[str], gaps: Shift, share: float) -> None:
        """Take in the test of these columns' gaps. Those that have moved are described by that, if it is the most."""
        self._add("gaps", gaps.p_value, share)
        for at in np.flatnonzero(gaps.corrected < self.alpha).tolist():
            if self._allowing(gaps.corrected[at] / share) < self.alpha:
                self._describe(names[at], "gaps", gaps, at, gaps.movements.item(at))

    def add_modes(self, modes: Shift, share: float) -> None:
        self._add("modes", modes.p_value, share)

    def add_labels(self, name: str, labels: Sequence[str], frequencies: Shift, n_columns: int) -> None:
        """Take in the test of one of so many columns of labels, which is described by its label that moved most."""
        self._add("labels", min(frequencies.p_value * n_columns, 1), SIDE_SHARE)
        at = int(frequencies.movements.argmax())
        self._describe(name, "labels", frequencies, at, frequencies.movements.item(at))
        self.moves[name]["label"] = labels[at] if at < len(labels) else None

    def joined(self, other: "Findings") -> "Findings":
        """Return these findings with the others, which are of other kinds or of other columns."""

        def least(own: dict[str, float], more: dict[str, float]) -> dict[str, float]:
            return own | {kind: min(each, own.get(kind, 1)) for kind, each in more.items()}

        tests, corrected = least(self.tests, other.tests), least(self.corrected, other.corrected)
        return replace(self, tests=tests, corrected=corrected, moves=self.moves | other.moves)

    def to_document(self, most_features: int | None = None) -> dict[str, Any]:
        """Return the fields of a report, with up to so many of the columns that moved most."""
        moved = sorted(
            (kind for kind, each in self.corrected.items() if each < self.alpha), key=self.corrected.__getitem__
        )
        return {
            "drifted": bool(moved),
            "moved": moved,
            "p_value": self.p_value,
            "kl_divergence": self.kl_divergence,
            "n_rows": self.n_rows,
            "tests": self.tests,
            "features": sorted(self.moves.values(), key=lambda each: -each["movement"])[:most_features],
        }

    def _add(self, kind: str, p_value: float, share: float) -> None:
        self.tests[kind] = min(p_value, self.tests.get(kind, 1))
        self.corrected[kind] = self._allowing(self.tests[kind] / share)

    def _allowing(self, p_value: float) -> float:
        return sidak_p_value(min(p_value, 1), self.n_alike)

    def _describe(self, name: str, kind: str, shift: Shift, at: int, movement: float) -> None:
        """Describe a column by the share of one kind of its cells, unless something else about it moved more."""
        earlier = self.moves.get(name, {"name": name, "mean_shift": None, "spread_ratio": None, "movement": 0.0})
        if movement >= earlier["movement"]:
            shares = {"share": shift.shares.item(at), "baseline_share": shift.baseline_shares.item(at)}
            self.moves[name] = earlier | {"kind": kind, "movement": movement} | shares
