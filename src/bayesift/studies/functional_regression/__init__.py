"""The designs and rivals of functional regression."""
