"""Our variable selection, as a study's method."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from bayesift.data.arguments import check_choice
from bayesift.inference.chains import SamplerOptions
from bayesift.studies.problem import Estimate, Method, Task

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.analysis.selection.fit import SelectionFit

Estimator: TypeAlias = Literal["average", "best", "median"]


def selection(
    estimator: Estimator = "average", *, ci_probs: Sequence[float] = (), **arguments: Any
) -> Method:
    """Make a method that fits as `bayesift.select` does, on one core.

    Parameters
    ----------
    estimator : {"average", "best", "median"}, default "average"
        What predicts. The columns selected are those of the most probable model for "best", and
        otherwise those of the median model.
    ci_probs : sequence of float, default none
        Predictive intervals whose coverage is to be scored.
    **arguments
        ``prior``, ``model_prior``, ``method``, ``draws``, and so on. ``family`` is ``"gaussian"``
        unless it is given.

    Returns
    -------
    callable
        ``method(task, rng) -> Estimate``, for `run`.
    """
    check_choice("estimator", estimator, ("average", "best", "median"))
    return partial(_estimate, estimator, tuple(ci_probs), arguments)


def split_options(arguments: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Gather the arguments of ``pm.sample`` under ``options``, for a quiet, seeded fit.

    The family is Gaussian unless one is named, so that it cannot change from repeat to repeat.
    """
    names = {field.name for field in fields(SamplerOptions)}
    given = {name: value for name, value in arguments.items() if name in names}
    quiet = SamplerOptions(cores=1, progressbar=False, random_seed=int(rng.integers(2**32)))
    others = {name: value for name, value in arguments.items() if name not in names}
    return {"family": "gaussian"} | others | {"options": replace(quiet, **given)}


def fit_task(task: Task, rng: np.random.Generator, arguments: dict[str, Any]) -> "SelectionFit":
    """Return the `SelectionFit` of a task's training rows."""
    from bayesift.analysis.selection.fit import fit_selection
    from bayesift.data.tables.inputs import make_table

    return fit_selection(make_table(task.X, task.y), **split_options(arguments, rng))


def predictive_intervals(
    fit: "SelectionFit | FunctionalFit", task: Task, ci_probs: Sequence[float], **options: Any
) -> dict[float, np.ndarray]:
    """Return either kind of fit's intervals for the test rows, by probability."""
    return {
        level: fit.predict(task.X_test, ci_prob=level, **options)[["lower", "upper"]].to_numpy()
        for level in ci_probs
    }


def _estimate(
    estimator: Estimator,
    ci_probs: tuple[float, ...],
    arguments: dict[str, Any],
    task: Task,
    rng: np.random.Generator,
) -> Estimate:
    fit = fit_task(task, rng, arguments)
    terms = fit.best_model if estimator == "best" else fit.median_model
    slopes = fit.coefficients if estimator == "average" else fit.model_coefficients(terms)
    return Estimate(
        fit.predict_mean(task.X_test, estimator=estimator),
        slopes.reindex(fit.inclusion.index, fill_value=0).to_numpy(),
        fit.inclusion.index.isin(terms),
        fit.inclusion.to_numpy(),
        predictive_intervals(fit, task, ci_probs, estimator=estimator),
    )
