"""The recommender's inner loops, compiled by Numba. They are not imported at run time: see aislemap/kernels."""
