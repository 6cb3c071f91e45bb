"""``bs.from_idata``."""

import sys
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.diagnostics import ConvergenceWarning
from bayesift.analysis.parts import SampledPart
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    import pymc as pm

    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.analysis.selection.fit import SelectionFit


def from_idata(
    idata: Any, prefix: str | None = None, *, model: "pm.Model | None" = None
) -> "SelectionFit | FunctionalFit":
    """Return the fit of a part that ``add_zellner`` or ``add_histogram`` put in a PyMC model.

    Its probabilities, tables and plots come from the draws alone, so they allow for whatever else
    the model holds. It cannot refit, so it has no ``cross_validate`` or ``sensitivity``.

    Parameters
    ----------
    idata : what ``pm.sample`` returned
        It may have been thinned, or saved and read again.
    prefix : str, optional
        Which part, if there are several.
    model : pm.Model, optional
        By default the one in context, if any. Only a part whose offset is an expression needs it,
        and only for its fitted values and residuals.

    Raises
    ------
    DataError
        If the draws hold no such part, or not all of it.
    """
    part = SampledPart(idata, prefix)
    if model is None and "pymc" in sys.modules:
        import pymc as pm

        model = pm.Model.get_context(error_if_none=False)
    build = _selection if part.record.kind == "selection" else _functional
    fit = build(part, part.draws(), part.offsets(model and model.root))
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=2)
    return fit


def _selection(
    part: SampledPart, draws: dict[str, np.ndarray], offsets: np.ndarray | None
) -> "SelectionFit":
    from bayesift.analysis.selection.drawn import solution_from_draws
    from bayesift.analysis.selection.fit import SelectionFit
    from bayesift.models.selection.description import problem_from

    declared, y = part.record.get_table(), part.data["y"].astype(float)
    table = replace(
        declared,
        X=np.array(part.data["X"], float, order="F"),
        y=y,
        weights=part.data.get("weights"),
        index=declared.index if len(declared.index) == len(y) else pd.RangeIndex(len(y)),
        rows=part.rows(declared.rows, offsets),
    )
    problem = problem_from(table, part.record.meta)
    gamma, beta, intercept = draws["gamma"], draws["beta"], draws["intercept"]
    if (gamma.shape[2], beta.shape[2]) != (len(problem.free), table.X.shape[1]):
        raise DataError("The draws lack some terms. Select chains and draws, and nothing else.")
    scalars = {
        role: values
        for role, values in draws.items()
        if values.ndim == 2 and not role.endswith("intercept")
    }
    effects = draws.get("effects")
    solution = solution_from_draws(problem, gamma, beta, intercept, scalars, effects, offsets)
    return SelectionFit(solution, problem.prior)


def _functional(
    part: SampledPart, draws: dict[str, np.ndarray], offsets: np.ndarray | None
) -> "FunctionalFit":
    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.models.functional.description import checksum, inputs_from

    record, held, n = part.record, part.data, len(part.data["y"])
    record.arrays["y"] = held["y"].astype(float)
    record.arrays["covariates"] = held.get("covariates", np.empty((n, 0)))
    record.arrays["codes"] = held.get("by", np.zeros(n)).astype(np.int64)
    for c in range(len(record.meta["curves"])):
        backwards = record.meta[f"curves.{c}"]["descending"]
        record.arrays[f"curves.{c}"] = held[f"curve {c}"][:, :: -1 if backwards else 1]
    if checksum(record) != record.meta["checksum"]:
        raise DataError(
            "These draws were made after pm.set_data had changed the predictors, under a prior "
            "that was scaled to the old ones. Declare the part on the new data, and sample that."
        )
    data, y, settings = inputs_from(record)
    data = replace(data, rows=part.rows(data.rows, offsets))
    free = {role: draws[role] for role in part.record.meta["names"]["variables"]}
    return FunctionalFit.from_draws(
        data, y, settings, free if offsets is None else free | {"offset": offsets}
    )
