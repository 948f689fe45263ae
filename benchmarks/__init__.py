"""Benchmarks that produce the published results. Run each from the repository root: `python -m benchmarks.NAME`."""
