"""Variable selection for a response that is not Gaussian."""
