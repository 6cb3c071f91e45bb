"""The targets, the chains and the steps of functional regression."""
