"""Trains the judge of meaning that ships: `python -m benchmarks.sensitive_training DATA EDICT CACHE`.

LaBSE puts a word near its translations and synonyms in a hundred languages. A small network learns each piece's
evidence and context from its place there, and another whether it names a subject, so that a lesson in one language
teaches the others. Only their answers ship.

EDICT is the file of Debian's `edict` package. CACHE is a folder for LaBSE's answers, which take a core half an hour.
"""
