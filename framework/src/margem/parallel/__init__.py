"""Run chunks of work on threads or on a Dask cluster."""
