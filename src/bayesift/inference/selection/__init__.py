"""The posterior of a variable selection, its scorers, and the engines that find it."""
