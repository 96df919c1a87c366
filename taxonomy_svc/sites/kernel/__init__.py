"""Training's inner loop, compiled by Numba. It is not imported at run time: see aislemap/kernels."""
