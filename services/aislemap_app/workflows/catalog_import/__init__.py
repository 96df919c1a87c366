"""Brings items in: their paths into the standard tree, and their labels and links into the labeler."""
