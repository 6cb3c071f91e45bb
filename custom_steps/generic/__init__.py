"""Steps that need only a model's log-density."""
