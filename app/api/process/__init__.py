"""Adjusts the server's process and uvicorn at the start."""
