"""Reads pages. Nothing here fetches."""
