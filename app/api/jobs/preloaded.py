"""Imports all that jobs need. Workers are forked from a process that has done so, and are ready in milliseconds."""

from importlib import import_module

from app.importing import lasting_imports

with lasting_imports():
    import_module("app.api.application")
    import_module("mahal.densities.mixture")
    import_module("mahal.densities.subspace")
    import_module("mahal.report.pictures")
    import_module("mahal.tables.parquet")
    import_module("mahal.tables.workbook")
    import_module("scipy.linalg")
    import_module("scipy.ndimage")
