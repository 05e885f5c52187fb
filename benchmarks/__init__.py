"""Side-by-side timings: `uv run python -m benchmarks [filter ...]`."""
