"""HTTP alone: routes, bodies, access, problems, metrics, the inference protocol and the web page."""
