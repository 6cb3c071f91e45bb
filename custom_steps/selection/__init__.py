"""The evidence, the chains and the step of variable selection."""
