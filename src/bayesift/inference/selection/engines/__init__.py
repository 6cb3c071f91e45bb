"""The ways to find a selection's posterior: enumeration, quadrature, Laplace's method, chains."""
