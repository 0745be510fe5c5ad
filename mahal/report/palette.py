"""Name the charts' colours, and say what each becomes on a dark screen."""

PAPER = "#ffffff"  # The background.
INK = "#1c2430"  # Text and cutoffs.
MUTED = "#566070"  # Remarks, axes and guides.
GREY = "#7d8796"  # The distance over time.
RULE = "#dfe3e8"  # Grid lines and borders.
SHADE = "#f1f3f6"  # The logarithmic tail of an axis.

# Normal rows are blue and flagged ones vermilion, from Okabe and Ito's palette. They are pale where they are crowded.
BLUE = "#0072b2"
VERMILION = "#d55e00"
PALE_BLUE = "#66aad1"
PALE_VERMILION = "#e69e66"

BAND = "#3d94c6"  # The usual range in a profile.
EXPECTED = "#009e73"  # The readings that were expected on a timeline, drawn translucent.
STRETCH = "#fbe9c6"  # The columns in which a profile deviates.
EPISODE = "#f8dcc6"  # An episode on a timeline.
STUCK = "#e3d7f0"  # An episode of a frozen or silent sensor.

DARK = {
    PAPER: "#14181f",
    INK: "#e6e9ee",
    MUTED: "#a5aebc",
    GREY: "#98a2b1",
    RULE: "#333b47",
    SHADE: "#222833",
    BLUE: "#56b4e9",
    VERMILION: "#ff9147",
    PALE_BLUE: "#3a7ca5",
    PALE_VERMILION: "#b06633",
    BAND: "#56b4e9",
    EXPECTED: "#2fc79b",
    STRETCH: "#4a3d1f",
    EPISODE: "#553320",
    STUCK: "#43345a",
}
