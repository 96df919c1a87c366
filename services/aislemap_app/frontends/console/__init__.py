"""The analyst's console, and the report that is its read-only part."""
