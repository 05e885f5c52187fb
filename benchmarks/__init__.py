"""Side-by-side timings: `uv run --group benchmarks python -m benchmarks [name ...]`."""
