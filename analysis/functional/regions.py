"""An expert's beliefs, and how probable each is before the data and after."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesift.analysis.functional.axis import Axis
from bayesift.custom_steps.functional.layout import Layout
from bayesift.inference.functional.posterior import Posterior, View
from bayesift.models.functional.prior_draws import draw_intervals
from bayesift.models.functional.settings import Belief

_PRIOR_DRAWS = 20_000
_WORDS = {1: "positive effect", -1: "negative effect", 0: "some effect"}


def draw_prior(layout: Layout) -> Posterior:
    """The intervals before the data. Only the signs and ratios of their heights mean anything."""
    rng = np.random.default_rng(0)
    ends, active, sign = draw_intervals(layout, rng, _PRIOR_DRAWS)
    height = sign * np.abs(rng.standard_normal(sign.shape))
    return Posterior(layout, {"ends": ends[None], "active": active[None], "height": height[None]})


def region_table(
    beliefs: Sequence[Belief], axis: Axis, view: View, before: Posterior, after: Posterior
) -> pd.DataFrame:
    """A row for each belief. One with a sign is about the total effect of its region."""
    first, last, strength, sign, matters = np.array(beliefs, float).reshape(-1, 5).T
    first, last = first.astype(np.int64), last.astype(np.int64)

    def chance(draws: Posterior) -> np.ndarray:
        found = np.sign(draws.integrals(view, axis.inside(first, last))).T
        return np.where(sign, found == sign, (found != 0) == matters).mean(axis=0)

    words = [_WORDS[belief.sign] if belief.matters else "no effect" for belief in beliefs]
    return axis.ends(first, last).assign(
        belief=words, strength=strength, prior=chance(before), posterior=chance(after)
    )
