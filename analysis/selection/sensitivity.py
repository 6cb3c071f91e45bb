"""How much the answer of a variable selection owes to its prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.display.account import (
    Account,
    Displayed,
    Listing,
    counted,
    listed,
    probability,
)
from bayesift.data.errors import DataError
from bayesift.models.selection.model_priors import MODEL_PRIORS
from bayesift.models.selection.priors import PRIORS, Jeffreys, Prior, Zellner
from bayesift.models.selection.problem import prior_named

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit

_USUAL = ("hyper-g/n", "hyper-g", "zellner-siow", "robust", "unit-information", "bric", "eb-local")


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Displayed):
    """Inclusion probabilities under other priors. Each table has a row for each candidate term.

    Attributes
    ----------
    by_prior : DataFrame
        A column for each prior, the fit's own first.
    by_g : DataFrame
        A column for each fixed g, ascending.
    warnings : list of str
    """

    by_prior: pd.DataFrame
    by_g: pd.DataFrame
    warnings: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """Both tables side by side."""
        return pd.concat([self.by_prior, self.by_g.rename(columns="g={:g}".format)], axis=1)

    @property
    def unsettled(self) -> list[str]:
        """The terms that are above one half under some of ``by_prior`` and not under others."""
        above = self.by_prior > 0.5
        return list(above.index[above.any(axis=1) & ~above.all(axis=1)])

    def leading(self, count: int) -> list[str]:
        """The ``count`` terms that any prior makes most probable, in the order of the fit's own."""
        terms = self.by_prior.max(axis=1).nlargest(count).index
        return list(
            self.by_prior.iloc[:, 0][terms].sort_values(ascending=False, kind="stable").index
        )

    def plot(self, max_terms: int = 15, ax: Any = None) -> Any:
        """Inclusion by prior, and along g. Returns the two axes, or one if there is no g."""
        from bayesift.analysis.selection.sensitivity_plot import plot_sensitivity

        return plot_sensitivity(self, max_terms, ax)

    def account(self) -> Account:
        terms = self.leading(20)
        tables = {"Inclusion under each prior": self.by_prior}
        if len(self.by_g.columns):
            tables["Inclusion at each fixed g"] = self.by_g.rename(columns="{:g}".format)
        parts: list[str | Listing] = []
        for caption, table in tables.items():
            cells = {name: list(map(probability, table.loc[terms, name])) for name in table}
            parts.append(Listing(caption, {"": terms, **cells}))
        if rest := len(self.by_prior) - len(terms):
            parts.append(f"The full table has {counted(rest, 'more term')}.")
        if crossing := listed(self.unsettled):
            parts.append(f"Above one half under some of the priors and not others: {crossing}.")
        else:
            parts.append("Fixed g's aside, all the priors put the same terms above one half.")
        return Account("Sensitivity to the prior", self.warnings, parts)


def sensitivity(
    fit: SelectionFit, priors: Any = None, g: Any = None, model_priors: Any = ()
) -> Sensitivity:
    """Refit the same data and restrictions under other priors.

    Parameters
    ----------
    priors : list of names or priors, optional
        By default hyper-g/n, hyper-g, Zellner-Siow, robust, unit-information, BRIC and EB-local.
    g : list of float, optional
        By default the powers of ten up to beyond max(n, p²), from 1, or from about n for a sampled
        fit, where a small g would let in most of the terms. ``[]`` skips this table.
    model_priors : list of names or model priors, optional
        Each adds a column to ``by_prior``, with the fit's prior on the coefficients.

    The default priors and the fixed g's keep the mean, intercept and proper options of the fit's
    prior, unless that is the Jeffreys prior.
    """
    own = fit.prior
    kept = () if isinstance(own, Jeffreys) else ("mean", "intercept_inside", "proper")
    options = {name: getattr(own, name) for name in kept}
    others: list[Prior] = [replace(PRIORS[name], **options) for name in _USUAL]
    if priors is not None:
        others = [prior_named(prior, PRIORS, "prior") for prior in _many(priors)]
    fixed = [Zellner(value, **options) for value in _many(_usual_g(fit) if g is None else g)]
    if any(isinstance(prior.g, str) for prior in fixed):
        raise DataError("g takes numbers. Put a named choice of g among priors.")
    by_model = [prior_named(prior, MODEL_PRIORS, "model_prior") for prior in _many(model_priors)]

    terms = fit.inclusion.index.drop(list(fit.always))
    unconverged = [] if fit.converged else [str(own)]

    def inclusion(label: str, **change: Any) -> pd.Series:
        other = fit.refit(**change)
        if not other.converged:
            unconverged.append(label)
        return other.inclusion[terms]

    by_prior = {str(own): fit.inclusion[terms]}
    changes = [(str(prior), {"prior": prior}) for prior in others if prior != own]
    for name, change in changes + [(f"{m} models", {"model_prior": m}) for m in by_model]:
        # Two informative priors can differ in nothing that their names show.
        label = f"{name} #{len(by_prior) + 1}" if name in by_prior else name
        by_prior[label] = inclusion(label, **change)
    by_g = {float(prior.g): inclusion(f"g={prior.g:g}", prior=prior) for prior in fixed}
    warning = f"The chains did not converge under {listed(unconverged)}. Fit with more draws."
    return Sensitivity(
        pd.DataFrame(by_prior).rename_axis(columns="prior"),
        pd.DataFrame(by_g, terms, sorted(by_g)).rename_axis(columns="g"),
        [warning] if unconverged else [],
    )


def _usual_g(fit: SelectionFit) -> np.ndarray:
    first = 0 if fit.method != "mcmc" else np.round(np.log10(fit.n_obs))
    last = np.ceil(np.log10(max(fit.n_obs, len(fit.inclusion) ** 2))) + 2
    return 10.0 ** np.arange(first, last + 1)


def _many(values: Any) -> Sequence[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]
