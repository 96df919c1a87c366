"""Fetches store catalogues, query forms and site front pages."""
