"""Whether the chains of a functional fit agree, and whether its prior got in the way.

The labels of the intervals are exchangeable, so only what does not depend on them is diagnosed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
import pandas as pd

from bayesift.analysis.diagnostics import R_HAT_LIMIT, convergence
from bayesift.analysis.display.account import probability
from bayesift.analysis.functional.posterior import Posterior, unit_of
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.custom_steps.kernels.functional.state import CURVE, N_SLOTS
from bayesift.data.curves.predictors import Predictors
from bayesift.models.functional.names import suffixes
from bayesift.models.functional.settings import Settings

# At most so many fitted values and points of β(t) are diagnosed, evenly spaced.
_ROWS, _POINTS = 100, 500
_PARAMETERS = ("sigma", "nu", "r", "rho", "phi", "tau")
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
    for kind, name in product(_PARAMETERS, draws):
        if name.partition("_")[0] == kind:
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


def threshold_notes(data: Predictors, relevance: pd.Series) -> Iterator[str]:
    """Of the curves that are one weather column past different thresholds, which is favoured."""
    rivals = defaultdict(list)
    for (name, curves), side in product(data.curves.items(), ("above", "below")):
        if curves.origin and side in curves.origin:
            rivals[curves.origin["value"], side].append((relevance[name], curves.origin[side]))
    for (value, side), found in rivals.items():
        if len(found) < 2:
            continue
        best, level = max(found)
        verdict = f"{value} {side} {level:g}" if best >= 0.5 else f"none for {value}"
        each = ", ".join(f"{side} {at:g}: {probability(chance)}" for chance, at in found)
        yield f"Of the thresholds, the data favour {verdict}. P(it matters): {each}."


def prior_notes(data: Predictors, posterior: Posterior) -> list[str]:
    """Say where the posterior presses on a limit of the prior."""
    layout, names, notes = posterior.layout, list(data.curves), []
    for kind, (row, prior) in enumerate(zip(layout.kinds, layout.count_prior, strict=True)):
        used = posterior.active[..., layout.kind_of_slot == kind].sum(axis=-1)
        if np.count_nonzero(prior) > 2 and np.mean(used == row[N_SLOTS]) > 0.05:
            which = f" of {names[row[CURVE]]!r}" * (len(names) > 1)
            notes.append(
                f"All {row[N_SLOTS]} intervals{which} are often in use. To allow more, pass "
                "prior=bs.priors.Adaptive(max_intervals=...)."
            )
    if "g" in posterior.draws and np.mean(posterior.draws["g"] > layout.scales[:, 2] / 2) > 0.25:
        notes.append(
            "The response is fitted almost to the limit of floating-point accuracy, so sigma and "
            "the intervals of the predictions are upper bounds."
        )
    return list(dict.fromkeys(notes))
