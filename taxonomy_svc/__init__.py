"""Decides categories: the standard tree, path mapping and page categorisation."""
