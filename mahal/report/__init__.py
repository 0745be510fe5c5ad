"""Charts and the HTML report: Findings → plots → SVG, PNG or HTML."""

import logging

# Without a writable home, matplotlib keeps its font cache in a temporary folder, and warns of it in plain text.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
