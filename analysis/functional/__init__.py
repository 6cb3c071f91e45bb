"""The posterior of a functional regression, and what is read from it."""
