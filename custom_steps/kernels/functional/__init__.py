"""The compiled loops of functional regression."""
