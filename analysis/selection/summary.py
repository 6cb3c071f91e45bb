"""The table of coefficients, in the data's units."""

import numpy as np
import pandas as pd

from bayesift.analysis.selection.mixture import coefficient_intervals
from bayesift.analysis.selection.solution import Solution
from bayesift.analysis.t_mixture import tails
from bayesift.models.selection.problem import Problem


def in_data_order(problem: Problem, values: np.ndarray, *, spread: bool = False) -> np.ndarray:
    """Scaled values by base and candidate column, as the intercept's and then X's columns'.

    A ``spread`` is rescaled but, unlike a location, not shifted.
    """
    r, out = problem.regression, np.empty(len(values))
    out[np.r_[0, problem.form.order + 1]] = values * r.unit
    out[0] += 0.0 if spread else r.y_centre
    return out


def coefficient_table(solution: Solution, ci_prob: float) -> pd.DataFrame:
    found, evidence, levels = solution.findings, solution.evidence, tails(ci_prob)
    averaged, given, variance = coefficient_intervals(evidence, found, solution.sample, levels)
    sd = np.sqrt(found.present * (variance + found.absent * found.mean**2))
    held = np.where(found.present > 0, 1.0, np.nan)
    columns = {
        "mean": found.present * found.mean,
        "sd": sd,
        "lower": averaged[:, 0],
        "upper": averaged[:, 1],
        "mean_given_inclusion": found.mean * held,
        "sd_given_inclusion": np.sqrt(variance) * held,
        "lower_given_inclusion": given[:, 0] * held,
        "upper_given_inclusion": given[:, 1] * held,
    }
    return pd.DataFrame(
        {
            name: in_data_order(solution.problem, values, spread=name.startswith("sd"))
            for name, values in columns.items()
        }
    )
