"""The designs, rivals and published tables of variable selection."""
