"""Rows in time order: each is judged by how far it lies from its forecast."""
