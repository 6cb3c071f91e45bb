"""Notes on a functional fit: which threshold is favoured, and where the prior got in the way."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from bayesift.analysis.checks.mean import FITTED
from bayesift.analysis.checks.working import Regressors
from bayesift.analysis.display.printed import probability
from bayesift.custom_steps.kernels.functional.state import CURVE, N_SLOTS
from bayesift.data.curves.predictors import Predictors
from bayesift.inference.functional.posterior import Posterior
from bayesift.models.functional.variance import curve_candidates


def regressors(data: Predictors, linear: np.ndarray) -> Regressors:
    """The covariates and the fit's ``linear`` predictor, for the checks of the residuals."""
    own = data.adjusting.start
    matrix, names = (
        np.column_stack([linear, data.covariates[:, :own]]),
        [FITTED, *data.columns[:own]],
    )
    candidates = partial(curve_candidates, data, None)
    return Regressors(data.scalars(), matrix, np.arange(own + 1), names, candidates, None, {})


def threshold_notes(data: Predictors, relevance: pd.Series) -> Iterator[str]:
    """Of the curves that are one weather column past different thresholds, which is favoured."""
    rivals = defaultdict(list)
    for (name, curves), side in product(data.curves.items(), ("above", "below")):
        if curves.origin and side in curves.origin:
            rivals[curves.origin["value"], side].append((relevance[name], curves.origin[side]))
    for (value, side), found in rivals.items():
        if len(found) < 2:
            continue
        best, level = max(found)
        verdict = f"{value} {side} {level:g}" if best >= 0.5 else f"none for {value}"
        each = ", ".join(f"{side} {at:g}: {probability(chance)}" for chance, at in found)
        yield f"Of the thresholds, the data favour {verdict}. P(it matters): {each}."


def prior_notes(data: Predictors, posterior: Posterior) -> list[str]:
    """Say where the posterior presses on a limit of the prior."""
    layout, names, notes = posterior.layout, list(data.curves), []
    for kind, (row, prior) in enumerate(zip(layout.kinds, layout.count_prior, strict=True)):
        used = posterior.active[..., layout.kind_of_slot == kind].sum(axis=-1)
        if np.count_nonzero(prior) > 2 and np.mean(used == row[N_SLOTS]) > 0.05:
            which = f" of {names[row[CURVE]]!r}" * (len(names) > 1)
            notes.append(
                f"All {row[N_SLOTS]} intervals{which} are often in use. To allow more, pass "
                "prior=bs.priors.Adaptive(max_intervals=...)."
            )
    if "g" in posterior.draws and np.mean(posterior.draws["g"] > layout.scales[:, 2] / 2) > 0.25:
        notes.append(
            "The response is fitted almost to the limit of floating-point accuracy, so sigma and "
            "the intervals of the predictions are upper bounds."
            if layout.dispersion is None
            else "The curves explain the response almost exactly, so the size of each effect comes "
            "from the prior. Read the signs and the windows."
        )
    return list(dict.fromkeys(notes))
