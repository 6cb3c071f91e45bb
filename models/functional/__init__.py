"""The priors and the declaration of functional regression."""
