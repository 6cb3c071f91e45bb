"""The table of a functional fit's scalars: intercept, covariates, levels, family and noise."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesift.analysis.imputation import with_information
from bayesift.analysis.responses import Observations
from bayesift.data.curves.predictors import Predictors
from bayesift.inference.functional.posterior import Posterior, unit_of
from bayesift.inference.t_mixture import tails


def summary_table(
    data: Predictors,
    posterior: Posterior,
    ci_prob: float,
    seen: Observations,
    at_mean: bool,
) -> pd.DataFrame:
    """A row for any intercept, each scalar column, σ and each of the other parameters."""
    draws, slopes = posterior.draws, _coefficient_draws(data, posterior, at_mean)
    others = {name: draws[name] for name in ("sigma", *seen.noise.reported) if name in draws}
    others |= seen.family.reported(draws["intercept"], draws)
    values = [draws["intercept"], *slopes, *others.values()]
    names = [f"{name} (parameter)" if name in data.columns else name for name in others]
    table = _summarise(["Intercept", *data.columns, *names], values, ci_prob)
    if data.columns and seen.family.ratio_name:
        inside = pd.DataFrame(slopes.T).replace(0.0, np.nan)
        logs = np.vstack([inside.mean(), inside.quantile(tails(ci_prob))])
        for name, found in seen.family.ratio_columns(logs).items():
            table[name] = np.r_[np.nan, found, np.full(len(others), np.nan)]
    table = with_information(table, data.rows, data.columns[: data.adjusting.start])
    return table if seen.family.has_intercept else table.iloc[1:]


def _coefficient_draws(data: Predictors, posterior: Posterior, at_mean: bool) -> np.ndarray:
    """Draws of each scalar column's coefficient, (column, draw).

    A level's is its contrast with the first level: at the mean curves if `at_mean`, else at 0.
    """
    slopes = posterior.slopes.reshape(posterior.draws["intercept"].size, -1).T.copy()
    if data.levels and at_mean:
        mean = np.hstack([curves.values.mean(axis=0) for curves in data.curves.values()])[None]
        each = np.vstack([posterior.joint_integrals(j, mean) for j in range(len(data.levels))])
        slopes[1 - len(data.levels) :] += each[1:] - each[0]
    return slopes


def _summarise(names: Sequence[str], draws: Sequence[np.ndarray], ci_prob: float) -> pd.DataFrame:
    """A row for each scalar. One that is exactly 0 in a draw is out of the model there."""
    units = np.array([unit_of(values) for values in draws])
    frame = pd.DataFrame(np.column_stack([values.ravel() for values in draws]) / units)
    inside = frame.where(frame != 0)
    lower, upper = frame.quantile(tails(ci_prob)).to_numpy()
    estimates = {
        "mean": frame.mean(),
        "sd": frame.std(ddof=0),
        "lower": lower,
        "upper": upper,
        "mean_given_inclusion": inside.mean(),
        "sd_given_inclusion": inside.std(ddof=0),
    }
    table = pd.DataFrame(estimates).mul(units, axis=0)
    table.insert(0, "inclusion", inside.notna().mean())
    return table.set_axis(list(names))
