"""Whether the chains of a functional fit agree.

The labels of the intervals are exchangeable, so only what does not depend on them is diagnosed.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.curves.predictors import Predictors
from bayesift.inference.convergence import R_HAT_LIMIT, convergence
from bayesift.inference.functional.posterior import Posterior, unit_of
from bayesift.models.functional.names import suffixes
from bayesift.models.functional.settings import Settings
from bayesift.models.noise import noise_of

# At most so many fitted values and points of β(t) are diagnosed, evenly spaced.
_ROWS, _POINTS = 100, 500
_FEWEST_EFFECTIVE = 100


def checked_points(size: int) -> np.ndarray:
    """The positions of the grid points at which β(t) is diagnosed."""
    return np.unique(np.linspace(0, size - 1, _POINTS).round().astype(int))


def _quantities(
    data: Predictors, settings: Settings, posterior: Posterior
) -> Iterator[tuple[str, Iterable[object], np.ndarray]]:
    draws = posterior.draws
    for c, (suffix, curves) in enumerate(zip(suffixes(data), data.curves.values(), strict=True)):
        at = checked_points(len(curves.grid))
        yield "beta" + suffix, curves.labels[at], posterior.function((c, ((SHARED, 1),)))[..., at]
        for code, level in enumerate(data.levels):
            view = c, ((SHARED, 1), (code, 1))
            yield f"beta{suffix}[{level}]", curves.labels[at], posterior.function(view)[..., at]
    noise = noise_of(data.rows, settings.family, len(data.index))
    for name in ("sigma", *settings.family.parameter_names, *noise.reported):
        if name in draws:
            yield name, [""], draws[name][..., None]
    if data.design and settings.selected:
        yield "gamma", [data.design.terms[j] for j in settings.selected], draws["gamma"]
    some = data.take(np.unique(np.linspace(0, len(data.index) - 1, _ROWS).astype(int)))
    yield "fitted", some.index, posterior.linear(some).T.reshape(*draws["intercept"].shape, -1)


def diagnose(data: Predictors, settings: Settings, posterior: Posterior) -> pd.DataFrame:
    """R-hat, bulk ESS and Monte Carlo error, a row for each quantity and each place in it."""
    if posterior.diagnostics is None:
        tables = []
        for quantity, places, draws in _quantities(data, settings, posterior):
            unit = unit_of(draws)
            found = vars(convergence(draws / unit))
            at, mcse = pd.Series(list(places), dtype=object), unit * found["mcse"]
            tables.append(pd.DataFrame({"quantity": quantity, "at": at, **found, "mcse": mcse}))
        gaps = posterior.gaps or data.rows.gaps
        for quantity, r_hat in gaps.r_hats.items() if gaps else ():
            tables.append(pd.DataFrame({"quantity": [quantity], "at": "", "r_hat": r_hat}))
        posterior.diagnostics = pd.concat(tables, ignore_index=True)
    return posterior.diagnostics


def convergence_warnings(diagnostics: pd.DataFrame, settings: Settings) -> list[str]:
    """One sentence if the chains cannot be trusted, and otherwise none."""
    worst, thinnest = (
        diagnostics.iloc[i] for i in (diagnostics["r_hat"].argmax(), diagnostics["ess"].argmin())
    )
    if worst["r_hat"] > R_HAT_LIMIT:
        found = f"they disagree about {worst['quantity']} (R-hat {worst['r_hat']:.2f})"
    elif thinnest["ess"] < _FEWEST_EFFECTIVE:
        found = f"they hold only {thinnest['ess']:.0f} effective draws of {thinnest['quantity']}"
    else:
        return []
    remedy = "Fit again with more draws and more tuning"
    if settings.sampler == "gibbs":
        remedy += ", or with sampler='collapsed'"
    elif any(settings.n_intervals):
        remedy += ", or with more intervals"
    return [f"The chains have not converged: {found}, so do not rely on these results. {remedy}."]
