"""Curves, their grids, and the data that go with them."""
