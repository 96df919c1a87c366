"""The pass over raw log bytes, compiled by Numba. Only `memory.py` is imported at run time."""
