"""How much the windows of a functional regression owe to its prior."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import (
    Displayed,
    Listing,
    PrintedSummary,
    counted,
    listed,
    probability,
)
from bayesift.analysis.functional.effects import stacked
from bayesift.analysis.functional.printed import window_names
from bayesift.data.errors import DataError
from bayesift.models.functional.priors import NIG, Adaptive
from bayesift.models.functional.settings import Settings

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit

Priors = Mapping[str, Adaptive] | Iterable[Adaptive] | Adaptive

OWN = "as fitted"


@dataclass(frozen=True, repr=False, eq=False)
class WindowSensitivity(Displayed):
    """The fit's windows under other priors.

    Attributes
    ----------
    by_prior : DataFrame
        A row for each of the fit's windows, and a column for each prior, the fit's own first: the
        probability that the window's effect has its sign.
    found : DataFrame
        Of the same shape: whether a window of that prior overlaps it, with the same sign.
    windows : DataFrame
        Every prior's own windows, under a first column ``prior``.
    others : dict of str to list of str
        By prior, its windows that meet none of the fit's with the same sign.
    warnings : list of str
    """

    by_prior: pd.DataFrame
    found: pd.DataFrame
    windows: pd.DataFrame
    others: dict[str, list[str]]
    warnings: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """``by_prior``, and whether each window ``holds``: is found under every prior."""
        return self.by_prior.assign(holds=self.found.all(axis=1))

    @property
    def unsettled(self) -> list[str]:
        """The windows that some prior does not find."""
        return list(self.found.index[~self.found.all(axis=1)])

    def _printed(self) -> PrintedSummary:
        parts: list[str | Listing] = []
        if len(self.by_prior):
            cells = {name: list(map(probability, self.by_prior[name])) for name in self.by_prior}
            found = [f"{count} of {self.found.shape[1]}" for count in self.found.sum(axis=1)]
            columns = {"window": list(self.by_prior.index), **cells, "found": found}
            parts.append(Listing("Probability of each window's sign", columns, "window"))
            parts.append(
                f"Not found under every prior: {listed(self.unsettled)}."
                if self.unsettled
                else "Every window is found under every prior."
            )
        elif not self.others:
            parts.append(f"None of the {counted(self.found.shape[1], 'prior')} finds a window.")
        else:
            parts.append("The fit itself has no window.")
        parts += [f"Also found with {name}: {listed(some)}." for name, some in self.others.items()]
        return PrintedSummary("Sensitivity of the windows to the prior", self.warnings, parts)


def alternatives(settings: Settings, priors: Priors | None) -> dict[str, Settings]:
    """The settings to try, by name. Unless `priors` are given, one change at a time."""
    own, others = settings.prior, {}
    if isinstance(own, NIG):
        own = Adaptive()
        settings = replace(settings, prior=own, sampler="collapsed", n_intervals=[None])
        others["default"] = settings
    if priors is None:
        priors = {
            "narrow": replace(own, width=own.width / 3),
            "wide": replace(own, width=own.width * 3),
        }
        if None in settings.n_intervals:
            priors["fewer"] = replace(own, decay=own.decay**2)
            priors["more"] = replace(own, decay=own.decay**0.5)
        if any(count for count in settings.n_intervals):
            counts = [count if count == 0 else None for count in settings.n_intervals]
            others["any number"] = replace(settings, n_intervals=counts)
        if any(settings.beliefs):
            others["no regions"] = replace(settings, beliefs=[[] for _ in settings.beliefs])
    else:
        others = {}
        if not isinstance(priors, Mapping):
            each = priors if isinstance(priors, Iterable) else [priors]
            priors = {f"prior {j}": prior for j, prior in enumerate(each, 1)}
        if OWN in priors or not all(isinstance(prior, Adaptive) for prior in priors.values()):
            raise DataError(
                "priors must be a list of bs.priors.Adaptive(...), or a dict of them by any names "
                f"but {OWN!r}."
            )
    return {str(name): replace(settings, prior=prior) for name, prior in priors.items()} | others


def compare_windows(
    fits: Mapping[str, FunctionalFit], level: float, unconverged: list[str]
) -> WindowSensitivity:
    """Set the windows of the fit called ``OWN`` against those of the others."""
    own = fits[OWN]
    chances, founds = [], []
    others: dict[str, list[str]] = {name: [] for name in fits}
    tables: dict[Hashable, pd.DataFrame] = {}
    for curve in own.curve_names:
        for by in own.levels or [None]:
            each = {name: fit.windows(curve, level, by=by) for name, fit in fits.items()}
            ours, names = each[OWN], window_names(own, curve, by, each[OWN])
            chance, found = {}, {}
            for name, theirs in each.items():
                effects = fits[name].effect_draws(ours, curve, by=by)
                chance[name] = np.mean(effects.T * ours["sign"].to_numpy() > 0, axis=0)
                meets = _signed(own, curve, ours) @ _signed(own, curve, theirs).T
                found[name] = meets.any(axis=1)
                others[name] += window_names(own, curve, by, theirs[~meets.any(axis=0)])
            chances.append(pd.DataFrame(chance, pd.Index(names, name="window")))
            founds.append(pd.DataFrame(found, pd.Index(names, name="window")))
    for name, fit in fits.items():
        each_level = {by: fit.windows(None, level, by=by) for by in own.levels or [None]}
        tables[name] = stacked(each_level, "level") if own.levels else each_level[None]
    warning = f"The chains did not converge for {listed(unconverged)}. Fit with more draws."
    return WindowSensitivity(
        pd.concat(chances).rename_axis(columns="prior"),
        pd.concat(founds).rename_axis(columns="prior"),
        stacked(tables, "prior"),
        {name: some for name, some in others.items() if some},
        [warning] if unconverged else [],
    )


def _signed(fit: FunctionalFit, curve: str, windows: pd.DataFrame) -> np.ndarray:
    """The points of each window, in one of two halves by its sign: (window, 2T)."""
    holds, positive = fit._axis(curve).holds(windows), windows[["sign"]].to_numpy() > 0
    return np.hstack([holds & positive, holds & ~positive])
