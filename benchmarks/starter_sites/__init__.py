"""Builds the host lists that ship: `python -m benchmarks.starter_sites DATA`."""
