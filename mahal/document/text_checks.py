"""Define the part of the model document that holds the training rows' labels, and the words among their numbers."""

from typing import Annotated

from pydantic import Field

from mahal.document.strict import Count, Modest, Share, StrictDocument, Vector

Tally = Annotated[int, Field(ge=0, le=10**15)]
Text = Annotated[str, Field(max_length=1000)]


class WordsDocument(StrictDocument):
    """Counts the words that recurred in one feature, and the rows that had any other."""

    recurring: dict[Text, Count]
    n_slips: Tally


class ScalingDocument(StrictDocument):
    """Holds the positions of the features that tell something about the labels, and their usual ranges."""

    features: Annotated[list[Tally], Field(min_length=1)]
    low: Vector
    high: Vector


class DiscriminantDocument(StrictDocument):
    """Gives each label a log-likelihood that is linear in a row's scores."""

    slopes: list[list[Modest]]
    intercepts: list[Modest]


class LabelsDocument(StrictDocument):
    """Holds a column's labels and their counts. `pairs` counts the first `n_related` beside those of its `partner`."""

    column: Text
    labels: Annotated[list[Annotated[str, Field(min_length=1, max_length=100)]], Field(max_length=1000)]
    counts: list[Count]
    n_rows: Count
    n_misspelled: Tally
    came_in_runs: bool
    n_related: Count
    partner: Text | None
    pairs: list[list[Annotated[float, Field(ge=0, le=1e15)]]]
    discriminant: DiscriminantDocument | None
    lowest: Annotated[list[Share], Field(description="The smallest chances that training rows' labels had.")]
    n_sampled: Count


class TextChecksDocument(StrictDocument):
    """Holds what judges labels, and words where a number belongs."""

    n_rows: Count
    n_tests: Annotated[float, Field(ge=1, le=2)]
    words: dict[Text, WordsDocument]
    scaling: ScalingDocument | None
    labels: list[LabelsDocument]
