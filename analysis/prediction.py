"""Predictions of either method, from draws of the linear predictor η."""

from collections.abc import Hashable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from bayesift.analysis.forecast import Forecast
from bayesift.analysis.responses import Cases, Responses
from bayesift.data.arguments import Tabular
from bayesift.data.errors import DataError
from bayesift.inference.chains import Seed
from bayesift.inference.jobs import in_threads

IntervalFor = Literal["observation", "mean"]
Scale = Literal["response", "link", "original"]
#: A value for each row, one for all, or the name of a column.
RowData: TypeAlias = Tabular | Hashable
_ROWS_A_JOB = 4000
# Keeps each part's generator apart from those that a fit has for other purposes.
_LATER_PARTS = 10_000


def means_and_intervals(
    responses: Responses,
    cases: Cases,
    weights: np.ndarray | None,
    levels: np.ndarray,
    target: IntervalFor,
    scale: Scale,
) -> np.ndarray:
    """Each new row's mean and its quantiles at two ``levels``, of shape (rows, 3).

    A probability's interval is always for itself, since that of a 0 or a 1 says little, and so is
    a hazard ratio's. The mean of a very skewed count or probability can lie past a quantile, as
    0.01 does past the 0 of a count that is nearly always 0. The interval then reaches out to it.
    """

    def of_part(first: int) -> np.ndarray:
        rows = np.arange(first, min(first + _ROWS_A_JOB, count))
        rng = responses.observations.rng(2 + _LATER_PARTS * first)
        forecasts = responses.forecasts(
            cases.take(rows), None if weights is None else weights[rows]
        )
        return np.concatenate([_summarised(f, levels, target, scale, rng) for f in forecasts])

    # The first part also works out what all of them share.
    count, workers = len(cases.index), responses.observations.options.workers
    later = [partial(of_part, first) for first in range(_ROWS_A_JOB, count, _ROWS_A_JOB)]
    return np.concatenate([of_part(0), *in_threads(later, workers)])


def _summarised(
    forecast: Forecast,
    levels: np.ndarray,
    target: IntervalFor,
    scale: Scale,
    rng: np.random.Generator,
) -> np.ndarray:
    family = forecast.family
    if scale == "link":
        return np.c_[forecast.eta.mean(axis=1), forecast.link_quantiles(levels)]
    if target == "mean" or family.mean_is_probability or family.has_risk_sets:
        lower, upper = forecast.mean_quantiles(levels).T
    else:
        lower, upper = forecast.quantiles(levels, rng).T
    mean = forecast.mean()
    if not family.has_scale:
        lower, upper = np.minimum(lower, mean), np.maximum(upper, mean)
    return np.c_[mean, lower, upper]


def draw_responses(
    responses: Responses, cases: Cases, random_seed: Seed, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Posterior predictive draws: a row for each new row, and a column for each draw."""
    if "trials" in responses.family.columns and cases.rows.trials is None:
        raise DataError("Draws of successes need trials= for the new rows.")
    if responses.family.has_risk_sets:
        raise DataError(
            f"A {responses.family.name} fit only compares rows, so it cannot draw a new one's "
            "response. Use predict, or for survival times predict_survival."
        )
    rng = np.random.default_rng(random_seed)
    drawn = [forecast.draw(rng) for forecast in responses.forecasts(cases, weights)]
    values = responses.family.scores(np.concatenate(drawn))
    return pd.DataFrame(values, cases.index).rename_axis(columns="draw")


def group_table(responses: Responses, levels: np.ndarray) -> pd.DataFrame:
    """Each group's effect on η: its mean, sd and quantiles at two ``levels``, and its rows."""
    groups = responses.observations.noise.groups
    drawn = responses.effect_draws(responses.few_draws)
    unit, (lower, upper) = np.abs(drawn).max(), np.quantile(drawn, levels, axis=0)
    columns = {"mean": drawn.mean(axis=0), "sd": unit * (drawn / unit).std(axis=0)}
    sizes = np.concatenate([np.bincount(g.codes, minlength=len(g.levels)) for g in groups])
    table = pd.DataFrame(columns | {"lower": lower, "upper": upper, "rows": sizes})
    if len(groups) == 1:
        return table.set_axis(groups[0].levels.rename(groups[0].name))
    labels = [(grouping.name, level) for grouping in groups for level in grouping.levels]
    return table.set_axis(pd.MultiIndex.from_tuples(labels, names=["grouping", "group"]))
