"""Counts requests and rows for Prometheus."""
