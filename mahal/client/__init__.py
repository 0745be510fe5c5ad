"""Use a running service with the library's own results and errors."""
