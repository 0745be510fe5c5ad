"""Runs jobs in worker processes, within limits of time and memory."""
