"""The proper prior on σ and the intercept, which both methods offer."""

from dataclasses import dataclass

import numpy as np

from bayesift.data.arguments import check_above


@dataclass(frozen=True)
class Proper:
    """Proper priors for σ and the intercept, which prior prediction needs.

    σ² ~ InverseGamma(a, b), and the mean response at the mean of the predictors is
    Normal(intercept_mean, intercept_variance · σ²).
    """

    a: float = 2.0
    b: float = 1.0
    intercept_mean: float = 0.0
    intercept_variance: float = 100.0

    def __post_init__(self) -> None:
        for name in ("a", "b", "intercept_variance"):
            check_above(f"Proper's {name}", getattr(self, name), 0)
        check_above("Proper's intercept_mean", self.intercept_mean, -np.inf)
