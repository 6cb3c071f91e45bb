"""The posterior of a selection whose response is not Gaussian, free of PyMC."""
