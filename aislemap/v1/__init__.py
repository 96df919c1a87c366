"""Stubs generated from protos/aislemap/v1 by `make protos`."""
