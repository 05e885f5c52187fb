"""Jobs that outgrow one process: datasets read by ranges, and passes spread over Dask workers."""
