"""Loops that Numba compiles, for what no library does in bulk. They check no bounds, so each is kept small."""
