"""``bs.from_idata``."""

import sys
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.parts import SampledPart
from bayesift.analysis.storage.migrations import upgraded
from bayesift.custom_steps.base.nuisance import effect_labels
from bayesift.data.errors import DataError
from bayesift.inference.convergence import ConvergenceWarning

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.analysis.selection.fit import SelectionFit


def from_idata(
    idata: "xr.DataTree", prefix: str | None = None, *, model: "pm.Model | None" = None
) -> "SelectionFit | FunctionalFit":
    """Return the fit of a part that ``add_zellner`` or ``add_histogram`` put in a PyMC model.

    Its probabilities, tables and plots come from the draws alone, so they allow for whatever else
    the model holds. It cannot refit, so it has no ``cross_validate`` or ``sensitivity``.

    Parameters
    ----------
    idata : what ``pm.sample`` returned
        It may have been thinned, sorted along any dimension, or saved and read again. Chains that
        are padded with NaN are cut to the shortest.
    prefix : str, optional
        Which part, if there are several.
    model : pm.Model, optional
        By default the one in context, if any. Only a part whose offset is an expression needs it,
        and only for its fitted values and residuals.

    Returns
    -------
    SelectionFit or FunctionalFit

    Raises
    ------
    DataError
        If the draws hold no such part, or not all of it.
    """
    part = SampledPart(idata, prefix)
    part.record = upgraded(part.record)
    if model is None and "pymc" in sys.modules:
        import pymc as pm

        model = pm.Model.get_context(error_if_none=False)
    build = _selection if part.record.kind == "selection" else _functional
    fit = build(part, part.offsets(model and model.root))
    if not fit.converged:
        warnings.warn(fit._own_warnings()[0], ConvergenceWarning, stacklevel=2)
    return fit


def _selection(part: SampledPart, offsets: np.ndarray | None) -> "SelectionFit":
    from bayesift.analysis.selection.fit import SelectionFit
    from bayesift.inference.selection.engines.drawn import posterior_from_draws
    from bayesift.models.selection.description import problem_from

    declared = part.record.get_table()
    coords = {"coefficient": declared.design.columns, "effect": effect_labels(declared.rows.groups)}
    held = part.data(coords)
    y = held["y"].astype(float)
    table = replace(
        declared,
        X=np.array(held["X"], float, order="F"),
        y=y,
        weights=held.get("weights"),
        index=declared.index if len(declared.index) == len(y) else pd.RangeIndex(len(y)),
        rows=part.rows(declared.rows, held, offsets),
        hidden={},
    )
    problem = problem_from(table, part.record.meta)
    draws = part.draws(coords | {"term": problem.free_names}, derived=True)
    gamma, beta, intercept = draws["gamma"], draws["beta"], draws["intercept"]
    if (gamma.shape[2:], beta.shape[2:]) != (problem.free.shape, table.X.shape[1:]):
        raise DataError("The draws lack some terms. Select chains and draws, and nothing else.")
    scalars = {
        role: values
        for role, values in draws.items()
        if values.ndim == 2 and not role.endswith("intercept")
    }
    effects = draws.get("effects")
    posterior = posterior_from_draws(problem, gamma, beta, intercept, scalars, effects, offsets)
    return SelectionFit(posterior, problem.prior)


def _functional(part: SampledPart, offsets: np.ndarray | None) -> "FunctionalFit":
    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.models.functional.assembly import make_layout
    from bayesift.models.functional.description import checksum, inputs_from
    from bayesift.models.functional.names import coordinates

    record, held = part.record, part.data({})
    n = len(held["y"])
    record.arrays["y"] = held["y"].astype(float)
    record.arrays["covariates"] = held.get("covariates", np.empty((n, 0)))
    record.arrays["codes"] = held.get("by", np.zeros(n)).astype(np.int64)
    for c in range(len(record.meta["curves"])):
        backwards = record.meta[f"curves.{c}"]["descending"]
        record.arrays[f"curves.{c}"] = held[f"curve {c}"][:, :: -1 if backwards else 1]
    if checksum(record) != record.meta["checksum"]:
        raise DataError(
            "The predictors in these draws are not those that the prior was scaled to. Select "
            "chains and draws, and nothing else. If pm.set_data changed them, declare the part on "
            "the new data, and sample that."
        )
    data, y, settings = inputs_from(record)
    data = replace(data, rows=part.rows(data.rows, held, offsets))
    layout = make_layout(data, y.to_numpy(), settings)
    coords = coordinates(data, layout, settings.selected)
    draws = part.draws(coords | {"effect": effect_labels(data.rows.groups)})
    draws |= {} if offsets is None else {"offset": offsets}
    return FunctionalFit._from_draws(data, y, settings, draws, layout)
