"""Posteriors whose condition is a completed table."""
