"""How well predicted hazards tell which rows have their events first."""

import numpy as np

from bayesift.analysis.responses import Observations
from bayesift.custom_steps.kernels.risk_sets import concordant_pairs, on_one_axis
from bayesift.models.families.cox import row_shares


def concordance(seen: Observations, risks: np.ndarray) -> float:
    """Harrell's C, within strata: how often an event has a higher risk than a row that outlives it.

    In matched sets it is how often the case has a higher risk than a control.
    """
    rows = seen.cases.rows
    stop = np.ones(len(risks)) if rows.event is None else seen.y
    _, starts, stops = on_one_axis(stop, rows.entry, rows.strata_codes)
    event = (seen.y if rows.event is None else rows.event).astype(np.int64)
    # Rows with the same predictors tie, whatever the rounding.
    ranks = np.unique(np.log(risks.clip(1e-300)).round(9), return_inverse=True)[1]
    right, pairs = concordant_pairs(starts, stops, event, ranks)
    return float(right / pairs) if pairs else 0.5


def left_out_shares(seen: Observations, test: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """What each row at ``test`` adds to the partial log-likelihood of all the rows, at ``eta``.

    Their sum is about the score of Verweij and van Houwelingen (1993).
    """
    return row_shares(seen.family.likelihood(seen.y, seen.cases.rows), eta[:, None])[1][test, 0]
