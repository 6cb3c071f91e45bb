"""Small functional data with a clear signal, and a short run that is enough for them."""

import numpy as np

T = 100 + 2.0 * np.arange(30)
QUICK = {"draws": 300, "tune": 100, "chains": 2, "cores": 1, "random_seed": 0}


def stepped(n=120, seed=0):
    """Rough curves, a response, and its coefficient: 0.5 on [110, 118] and −0.3 on [140, 150]."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(T))) + 0.3 * rng.normal(size=(n, len(T))).cumsum(axis=1)
    beta = 0.5 * (np.abs(T - 114) <= 4) - 0.3 * (np.abs(T - 145) <= 5)
    return X, 3 + 2.0 * X @ beta + rng.normal(0, 0.5, n), beta
