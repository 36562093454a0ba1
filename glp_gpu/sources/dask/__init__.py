"""Passes that run on Dask's workers."""
