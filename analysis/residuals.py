"""Each row's standardised error: quantile residuals, and the probability of being an outlier."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesift.analysis.responses import Responses


def quantile_residuals(responses: Responses, shift: np.ndarray | float = 0.0) -> np.ndarray:
    """Residuals that are standard normal under the model, whatever the family.

    A count's is drawn within its step of the distribution function (Dunn and Smyth 1996).
    ``shift`` is added to each row's η.
    """
    seen, typical = responses.observations, responses.typical
    typical = replace(typical, eta=typical.eta + np.reshape(shift, (-1, 1)))
    if seen.family.is_gaussian:
        return ((seen.y[:, None] - typical.eta) / typical.sigma)[:, 0]
    below, upto = (tail[:, 0] for tail in typical.tails(seen.y))
    return ndtri(np.clip(below + seen.rng(1).random(len(below)) * (upto - below), 1e-15, 1 - 1e-15))


def outlier_table(responses: Responses) -> pd.DataFrame:
    """The table of ``Fit.outliers``: each row's standardised error, averaged over draws."""
    seen = responses.observations
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(seen.y)))
    tail = -np.expm1(np.log(0.95) / len(seen.y)) / 2
    for rows, forecast in responses.own_blocks(responses.few_draws):
        if seen.family.has_scale:
            z = (seen.y[rows, None] - forecast.eta) / forecast.sigma
        else:
            below, upto = (t.clip(1e-15, 1 - 1e-15) for t in forecast.tails(seen.y[rows]))
            z = ndtri(np.clip(0.5, below, upto))
        sums["probability"][rows] += (np.abs(z) > -ndtri(tail)).sum(axis=1)
        sums["residual"][rows] += z.sum(axis=1)
        if (weights := seen.family.robust_weights(z, forecast.parameters)) is not None:
            sums["weight"][rows] += weights.sum(axis=1)
    return pd.DataFrame(dict(sums), seen.cases.index) / len(responses.few_draws)
