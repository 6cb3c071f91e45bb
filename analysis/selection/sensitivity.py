"""How much the answer of a variable selection owes to its prior."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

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
from bayesift.data.errors import DataError
from bayesift.inference.jobs import checkpoint, progress, run_jobs
from bayesift.models.selection.model_priors import (
    MODEL_PRIORS,
    WIDE_FROM,
    Bernoulli,
    BetaBinomial,
    ModelPrior,
    default_model_prior,
)
from bayesift.models.selection.priors import PRIORS, Jeffreys, Prior, Zellner
from bayesift.models.selection.problem import prior_named

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from bayesift.analysis.selection.fit import SelectionFit

#: Arguments of ``bs.select`` that differ from the fit's.
Change = dict[str, Prior | ModelPrior]
#: From some changes of priors to the candidates' probabilities, and whether they converged.
Refit = Callable[[Change], tuple[np.ndarray, bool]]

_USUAL = ("hyper-g/n", "hyper-g", "zellner-siow", "robust", "unit-information", "bric", "eb-local")
_MANY_TERMS = 15
# Up to 2 to this power, exact refits end before a progress bar could be read.
_QUICK_MODELS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Displayed):
    """Inclusion probabilities under other priors. Each table has a row for each candidate term.

    Attributes
    ----------
    by_prior : DataFrame
        A column for each prior on the coefficients, the fit's own first, and then for each
        prior on the models.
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
        """The terms that any of the priors makes most probable.

        Parameters
        ----------
        count : int
            How many.

        Returns
        -------
        list of str
            In the order of their probabilities under the fit's own prior.
        """
        terms = self.by_prior.max(axis=1).nlargest(count).index
        return list(
            self.by_prior.iloc[:, 0][terms].sort_values(ascending=False, kind="stable").index
        )

    def plot(self, max_terms: int = 15, ax: ArrayLike | None = None) -> Axes | np.ndarray:
        """Plot the inclusion probabilities under each prior, and along g.

        Parameters
        ----------
        max_terms : int, default 15
            How many of the most probable terms to show.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        array of two Axes, or one Axes if no g was tried
        """
        from bayesift.analysis.selection.plots import plot_sensitivity

        return plot_sensitivity(self.by_prior, self.by_g, self.leading(max_terms), ax)

    def _printed(self) -> PrintedSummary:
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
            parts.append(
                "Apart from the fixed g, all the priors put the same terms above one half."
            )
        return PrintedSummary("Sensitivity to the prior", self.warnings, parts)


def sensitivity(
    fit: SelectionFit,
    refit: Refit,
    priors: Iterable[Prior | str] | Prior | str | None,
    g: Iterable[float] | float | None,
    model_priors: Iterable[ModelPrior | str] | ModelPrior | str | None,
) -> Sensitivity:
    """See :meth:`bayesift.SelectionFit.sensitivity`."""
    own = fit.prior
    kept = () if isinstance(own, Jeffreys) else ("mean", "intercept_inside", "proper")
    options = {name: getattr(own, name) for name in kept}
    others: list[Prior] = [replace(PRIORS[name], **options) for name in _USUAL]
    if not fit._problem.family.is_gaussian or fit.table.rows.to_impute:
        others = [prior for prior in others if prior.joint]
    if model_priors is None:
        model_priors = _usual_model_priors(fit) if priors is None else ()
    if priors is not None:
        others = [prior_named(prior, PRIORS, "prior") for prior in _many(priors)]
    fixed = [Zellner(value, **options) for value in _many(_usual_g(fit) if g is None else g)]
    if any(isinstance(prior.g, str) for prior in fixed):
        raise DataError("g takes numbers. Put a named choice of g among priors.")
    by_model = [prior_named(prior, MODEL_PRIORS, "model_prior") for prior in _many(model_priors)]

    changes: dict[str, Change] = {str(own): {}}
    named: list[tuple[str, Change]] = [(str(p), {"prior": p}) for p in others if p != own]
    named += [(f"{m} models", {"model_prior": m}) for m in by_model]
    for name, change in named:
        # Two informative priors can differ in nothing that their names show.
        changes[f"{name} #{len(changes) + 1}" if name in changes else name] = change
    labels, values = list(changes), sorted({float(prior.g) for prior in fixed})
    jobs = [*changes.values(), *({"prior": Zellner(value, **options)} for value in values)][1:]

    settings = fit._posterior.options
    slow = fit.method != "exact" or fit._problem.restricted.log2_count > _QUICK_MODELS
    with progress("Refitting", len(jobs), slow and settings.shows_progress) as advance:
        refits = run_jobs(partial(_inclusion, refit), jobs, settings.workers, advance)
    first = fit.inclusion.drop(list(fit.always))
    found, converged = zip((first, fit.converged), *refits, strict=True)
    table = pd.DataFrame(np.column_stack(found), first.index)
    names = np.array([*labels, *map("g={:g}".format, values)])[~np.array(converged)].tolist()
    warning = f"The chains did not converge under {listed(names)}. Fit with more draws."
    return Sensitivity(
        table.iloc[:, : len(labels)].set_axis(pd.Index(labels, name="prior"), axis=1),
        table.iloc[:, len(labels) :].set_axis(pd.Index(values, float, name="g"), axis=1),
        [warning] if names else [],
    )


def _inclusion(refit: Refit, change: Change) -> tuple[np.ndarray, bool]:
    found = refit(change)
    checkpoint(1)
    return found


def _usual_model_priors(fit: SelectionFit) -> list[ModelPrior]:
    """One that expects a single term, the default, and one that expects more."""
    p = len(fit.inclusion) - len(fit.always)
    usual: list[ModelPrior] = [BetaBinomial(1.0, float(p)), default_model_prior(p)]
    if p > WIDE_FROM:
        usual.append(BetaBinomial(1.0, p / _MANY_TERMS))
    else:
        usual.append(Bernoulli(min(round(_MANY_TERMS / p, 2), 0.5)))
    return [prior for prior in dict.fromkeys(usual) if prior != fit.model_prior]


def _usual_g(fit: SelectionFit) -> np.ndarray:
    first = 0 if fit.method != "mcmc" else np.round(np.log10(fit.n_obs))
    last = np.ceil(np.log10(max(fit.n_obs, len(fit.inclusion) ** 2))) + 2
    return 10.0 ** np.arange(first, last + 1)


def _many(values: Any) -> Sequence[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]
