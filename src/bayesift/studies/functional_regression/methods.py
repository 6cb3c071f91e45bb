"""Our functional regression, as a study's method."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesift.studies.functional_regression.rivals import curve_grid
from bayesift.studies.problem import Estimate, Method, Task
from bayesift.studies.variable_selection.methods import predictive_intervals, split_options

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit


def functional(*, ci_probs: Sequence[float] = (), **arguments: Any) -> Method:
    """Make a method that fits as `bayesift.functional` does, on one core.

    The coefficient is the posterior mean, and the support is where its probability is ½ or more.

    Parameters
    ----------
    ci_probs : sequence of float, default none
        Predictive intervals whose coverage is to be scored.
    **arguments
        ``prior``, ``n_intervals``, ``sampler``, ``draws``, and so on. ``family`` is ``"gaussian"``
        unless it is given.

    Returns
    -------
    callable
        ``method(task, rng) -> Estimate``, for `run`.
    """
    return partial(_estimate, tuple(ci_probs), arguments)


def fit_curves(task: Task, rng: np.random.Generator, arguments: dict[str, Any]) -> "FunctionalFit":
    """Return the `FunctionalFit` of a task's training rows."""
    from bayesift.analysis.functional.fit import fit_functional

    return fit_functional(task.X, task.y, curve_grid(task), **split_options(arguments, rng))


def _estimate(
    ci_probs: tuple[float, ...], arguments: dict[str, Any], task: Task, rng: np.random.Generator
) -> Estimate:
    fit = fit_curves(task, rng, arguments)
    beta = fit.coefficient()
    support = beta["support"].to_numpy()
    return Estimate(
        fit.predict_mean(task.X_test),
        beta["mean"].to_numpy(),
        support >= 0.5,
        support,
        predictive_intervals(fit, task, ci_probs),
        {"r_hat": fit.diagnostics()["r_hat"].max()},
    )
