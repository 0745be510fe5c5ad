"""Read and write Excel workbooks."""

from mahal.tables.workbook.reading import read_workbook

__all__ = ["read_workbook"]
