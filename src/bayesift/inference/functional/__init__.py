"""The posterior of a functional regression, and the chains that find it."""
