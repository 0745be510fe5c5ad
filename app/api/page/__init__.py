"""Serves the web page at `/`, with its files and its one route of its own."""
