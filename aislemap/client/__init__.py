"""Typed clients of the gRPC services."""
