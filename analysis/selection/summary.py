"""The table of coefficients, in the data's units."""

import numpy as np
import pandas as pd

from bayesift.analysis.selection.solution import Solution
from bayesift.analysis.t_mixture import tails


def coefficient_table(solution: Solution, ci_prob: float) -> pd.DataFrame:
    """A row for the intercept and then for each column of X."""
    found, levels = solution.findings, tails(ci_prob)
    (unit, origin), size = solution.units, len(found.mean)
    averaged, given = np.zeros((size, 2)), np.full((size, 2), np.nan)
    variance, positive = found.variance.copy(), np.zeros(size)
    for column, slab in solution.slabs():
        present = max(found.present[column], 1e-300)
        # With a spike at 0, a level falls in the slab below 0, in the slab above 0, or on 0.
        wanted = np.r_[levels, levels / present, 1 - (1 - levels) / present]
        inside, ends = (wanted > 0) & (wanted < 1), np.zeros(6)
        ends[inside] = slab.quantiles(wanted[inside])
        given[column] = ends[:2]
        averaged[column] = np.minimum(ends[2:4], 0) + np.maximum(ends[4:], 0)
        positive[column] = found.present[column] * slab.above(0 if column else -origin / unit[0])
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
        {k: solution.in_data_order(v, spread=k.startswith("sd")) for k, v in columns.items()}
    )
    table["positive"] = positive[solution.problem.kernel_columns].clip(0, 1)
    return table
