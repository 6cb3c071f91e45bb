"""The priors and the declaration of variable selection."""
