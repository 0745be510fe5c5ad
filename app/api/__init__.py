"""Serves the library over HTTP: routes, access, worker processes, metrics, the inference protocol and the web page."""
