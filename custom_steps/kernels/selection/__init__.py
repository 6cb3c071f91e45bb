"""The compiled loops of variable selection."""
