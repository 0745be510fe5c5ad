"""The same fit and score, over a folder of Parquet files on a Dask cluster. Only this package imports Dask."""
