"""What can be said of one model at a time: its evidence, its coefficients, its predictions."""
