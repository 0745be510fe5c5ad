"""Build the report's style sheet, and the hash by which a content security policy allows it."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from mahal.report import palette

# report.css reads these colours as variables.
_NAMED = {
    "paper": palette.PAPER,
    "ink": palette.INK,
    "muted": palette.MUTED,
    "rule": palette.RULE,
    "cause": palette.EPISODE,
}
_LIGHT = "".join(f"--{name}: {colour}; " for name, colour in _NAMED.items())
_DARK = "".join(f"--{name}: {palette.DARK[colour]}; " for name, colour in _NAMED.items())
# A rule outranks an SVG attribute, so one drawing serves both schemes.
_DARK_CHARTS = "".join(
    f'[{paint}="{light}"] {{ {paint}: {dark}; }}\n'
    for light, dark in palette.DARK.items()
    for paint in ("fill", "stroke")
)

STYLE = (
    f":root {{ {_LIGHT}}}\n"
    f"@media screen and (prefers-color-scheme: dark) {{\n:root {{ color-scheme: dark; {_DARK}}}\n{_DARK_CHARTS}}}\n"
    f"{Path(__file__).with_name('report.css').read_text('utf-8')}"
)
_DIGEST = sha256(STYLE.encode()).digest()
STYLE_SOURCE = f"'sha256-{b64encode(_DIGEST).decode()}'"
