"""Charts and the HTML report: Findings → plots → SVG, PNG or HTML."""
