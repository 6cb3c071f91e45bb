"""Compiled numerical kernels. They take arrays and a generator and know nothing of PyMC."""
