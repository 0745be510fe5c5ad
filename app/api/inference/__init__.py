"""Reads and writes the messages of the Open Inference Protocol (KServe V2)."""
