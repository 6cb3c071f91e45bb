"""Solutions of a selection whose response is not Gaussian."""
