"""What the curves and the levels say of a missing covariate."""

import numpy as np

from bayesift.data.curves.predictors import Predictors

# A curve is cut into at most so many stretches, whose means give so many principal components.
_STRETCHES, _COMPONENTS = 64, 12


def curve_context(fitted: Predictors, rows: Predictors) -> list[np.ndarray]:
    """Complete columns of some ``rows``: their curves' components, levels and adjustments.

    The components are those of the ``fitted`` rows, whose mean stands for any unknown point.
    """
    columns = list(rows.scalars()[:, fitted.adjusting.start :].T)
    for name, curves in fitted.curves.items():
        mean, unit = curves.values.mean(axis=0), np.ptp(curves.values)
        starts = np.unique(np.arange(_STRETCHES) * len(mean) // _STRETCHES)
        known, wanted = (
            np.add.reduceat(np.nan_to_num(values - mean) / unit, starts, axis=1)
            for values in (curves.values, rows.curves[name].values)
        )
        _, sizes, directions = np.linalg.svd(known, full_matrices=False)
        columns += list(directions[sizes > 1e-8 * sizes[0]][:_COMPONENTS] @ wanted.T)
    return columns
