"""Reads logs: layouts, store rules and item IDs."""
