"""From a model to a posterior: the driver of chains, jobs, and diagnostics of convergence."""
