"""Keeps each item's label, in HBase or embedded."""
