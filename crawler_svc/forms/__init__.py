"""Hidden databases: what lies behind a search form, or a list, that shows only its first k results."""
