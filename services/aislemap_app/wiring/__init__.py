"""Builds each service: embedded by default, as a client where an endpoint is configured."""
