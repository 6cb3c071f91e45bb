"""The table of coefficients, in the data's units, and the tables of pairs of terms."""

import numpy as np
import pandas as pd
from scipy.linalg import norm

from bayesift.analysis.imputation import with_information
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.t_mixture import tails
from bayesift.models.selection.problem import Problem

_ENDS = {"mean": "", "lower": "_lower", "upper": "_upper"}


def summary_table(posterior: Posterior, ci_prob: float, least: float = 0.0) -> pd.DataFrame:
    """A row for any intercept, for each column of X, and for each other parameter.

    The intervals of a column whose inclusion is under ``least`` are not worked out.
    """
    problem, levels, design = posterior.problem, tails(ci_prob), posterior.problem.table.design

    def by_column(free: np.ndarray, otherwise: float) -> np.ndarray:
        return np.r_[otherwise, problem.by_term(free, otherwise)[design.term_of_column]]

    table = _coefficients(posterior, levels, least).set_axis(["Intercept", *design.columns])
    table.insert(0, "inclusion", by_column(np.exp(posterior.summaries.log_in), 1.0))
    factor = np.r_[0.0 if problem.family.has_scale else np.nan, standardising(problem)]
    more = {f"standardised{end}": table[name] * factor + 0.0 for name, end in _ENDS.items()}
    logs = table[[f"{name}_given_inclusion" for name in _ENDS]].to_numpy().T
    more |= problem.family.ratio_columns(logs)
    for name in ("mcse", "r_hat", "ess") if posterior.mixing else ():
        more[name] = by_column(getattr(posterior.mixing, name), np.nan)
    table = table.assign(**more).iloc[0 if problem.family.has_intercept else 1 :].copy()
    table = with_information(table, problem.table.rows, list(design.columns))
    parameters = {name: posterior.parameter_values(name) for name in problem.noise.reported}
    if problem.family.parameters:
        parameters |= problem.family.reported(posterior.draws.values[:, 0], posterior.draws.scalars)
    for name, values in parameters.items():
        found = [values.mean(), values.std(), *np.quantile(values, levels)]
        row = dict(zip(("mean", "sd", "lower", "upper"), found, strict=True))
        row |= {f"{key}_given_inclusion": value for key, value in row.items()}
        row |= {"inclusion": 1.0, "positive": np.mean(values > 0)}
        table.loc[f"{name} (parameter)" if name in table.index else name] = pd.Series(row)
    return table


def standardising(problem: Problem) -> np.ndarray:
    """For each column of X, its sd over that of a continuous response, or else its sd."""
    r, table = problem.regression, problem.table
    if table.rows.precisions is not None:
        return (table.X / table.y.std()).std(axis=0)
    lengths = r.unit[0] / r.unit[problem.kernel_columns[1:]]
    if not problem.family.has_scale:
        return lengths / np.sqrt(len(table.y) - 1)
    centred = table.y - np.average(table.y, weights=table.weights)
    return lengths / norm(centred if table.weights is None else centred * np.sqrt(table.weights))


def _coefficients(posterior: Posterior, levels: np.ndarray, least: float) -> pd.DataFrame:
    found = posterior.summaries
    size, regression = len(found.mean), posterior.problem.regression
    averaged, given = np.zeros((size, 2)), np.full((size, 2), np.nan)
    variance, positive = found.variance.copy(), np.zeros(size)
    inclusion = np.r_[np.exp(found.log_in), 1.0][posterior.problem.column_owners]
    for column, slab in posterior.slabs():
        if inclusion[column] < least:
            continue
        present = max(found.present[column], 1e-300)
        # With a spike at 0, a level falls in the slab below 0, in the slab above 0, or on 0.
        wanted = np.r_[levels, levels / present, 1 - (1 - levels) / present]
        inside, ends = (wanted > 0) & (wanted < 1), np.zeros(6)
        ends[inside] = slab.quantiles(wanted[inside])
        given[column] = ends[:2]
        averaged[column] = np.minimum(ends[2:4], 0) + np.maximum(ends[4:], 0)
        positive[column] = found.present[column] * slab.above(
            0 if column else -regression.y_centre / regression.unit[0]
        )
        # The tree finds this variance by taking the spike's part from the whole, which leaves no
        # digits when a sharply known effect could belong to another column.
        if variance[column] < 1e-9 * found.absent[column] * found.mean[column] ** 2:
            variance[column] = slab.variance()
    held = np.where(found.present > 0, 1.0, np.nan)
    columns = {
        "mean": found.present * found.mean,
        "sd": np.sqrt(found.present * (variance + found.absent * found.mean**2)),
        "lower": averaged[:, 0],
        "upper": averaged[:, 1],
        "mean_given_inclusion": found.mean * held,
        "sd_given_inclusion": np.sqrt(variance) * held,
        "lower_given_inclusion": given[:, 0] * held,
        "upper_given_inclusion": given[:, 1] * held,
    }
    table = pd.DataFrame(
        {
            k: posterior.problem.in_data_order(v, spread=k.startswith("sd"))
            for k, v in columns.items()
        }
    )
    table["positive"] = positive[posterior.problem.kernel_columns].clip(0, 1)
    return table


def joint_inclusion(posterior: Posterior, terms: np.ndarray) -> np.ndarray:
    """P(both are in the model) for each pair of ``terms``, given by their place in the design."""
    free = np.isin(terms, posterior.problem.free)
    candidates = np.searchsorted(posterior.problem.free, terms[free])
    numbers, back = np.unique(candidates, return_inverse=True)
    found = posterior.joint(numbers)[np.ix_(back, back)]
    single = np.ones(len(terms))
    single[free] = np.diag(found)
    joint = np.outer(single, single)
    joint[np.ix_(free, free)] = found
    return joint.clip(0, 1)


def substitutes(table: pd.DataFrame, below: float) -> pd.DataFrame:
    """From a table of joint inclusion, the pairs whose indicators correlate under ``below``."""
    joint = table.to_numpy()
    single, (i, j) = np.diag(joint), np.triu_indices(len(joint), 1)
    sd = np.sqrt(single * (1 - single))
    correlation = (joint[i, j] - single[i] * single[j]) / np.maximum(sd[i] * sd[j], 1e-6)
    pairs = pd.DataFrame(
        {
            "term": table.index[i],
            "other": table.index[j],
            "correlation": correlation.clip(-1, 1),
            "either": (single[i] + single[j] - joint[i, j]).clip(0, 1),
            "both": joint[i, j],
        }
    )
    return pairs[correlation < below].sort_values("correlation", ignore_index=True)
