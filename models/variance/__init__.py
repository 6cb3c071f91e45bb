"""Noise whose variance differs between rows: its model, and the search for what it follows."""
