"""How many events a method can take before rounding matters."""

import numpy as np

from bayesift.custom_steps.kernels.likelihood import BINOMIAL, POISSON, Likelihood
from bayesift.data.errors import DataError

#: The functional regression works from cross-products, which lose digits sooner.
MOST_FOR_SELECTION, MOST_FOR_CURVES = 1e15, 1e12


def check_total(likelihood: Likelihood, most: float) -> None:
    """Refuse Poisson counts, or binomial ones of each row's rarer outcome, that sum to more."""
    code, y, trials = likelihood
    total = (np.minimum(y, trials - y) if code == BINOMIAL else y).sum()
    if code in (BINOMIAL, POISSON) and total > most:
        raise DataError(
            f"The response counts {total:.2g} events in all, and this family can take {most:.0e}: "
            "beyond that, rounding error is as large as the sampling error. Use "
            "family='negative-binomial', or fit the logarithms or logits with family='gaussian'."
        )
