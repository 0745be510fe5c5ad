"""The charts' colours, and what each becomes on a dark screen."""

PAPER, INK, MUTED, GREY, RULE, SHADE = "#ffffff", "#1c2430", "#566070", "#7d8796", "#dfe3e8", "#f1f3f6"
# From Okabe and Ito's palette.
BLUE, VERMILION = "#0072b2", "#d55e00"
PALE_BLUE, PALE_VERMILION = "#66aad1", "#e69e66"
BAND, STRETCH, EPISODE, STUCK = "#3d94c6", "#fbe9c6", "#f8dcc6", "#e3d7f0"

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
    STRETCH: "#4a3d1f",
    EPISODE: "#553320",
    STUCK: "#43345a",
}
