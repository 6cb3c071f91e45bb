"""The posterior of a variable selection, and what is read from it."""
