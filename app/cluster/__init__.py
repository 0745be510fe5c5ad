"""Fit and score a folder of Parquet files on a Dask cluster. Only this package imports Dask."""
