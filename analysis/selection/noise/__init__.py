"""Variable selection for a Gaussian response whose rows share groups or follow in time."""
