"""Defines the service's routes. A route that takes a table is followed by the job that does its work."""
