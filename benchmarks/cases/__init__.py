"""Each module lists `CASES`, or has a `main` that measures a running service."""
