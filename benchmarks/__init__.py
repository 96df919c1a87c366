"""Timings and scores, each beside its peer in one run. `make bench` writes them to docs/benchmarks.md."""
