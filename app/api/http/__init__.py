"""Handles what all routes share: access, bodies, conditional headers, formats, replies and problems."""
