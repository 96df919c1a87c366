"""The browser script, and the HTTP server that hands what it sends to the profile service."""
