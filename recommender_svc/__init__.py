"""Ranks: search, association rules, the next step and interest matching."""
