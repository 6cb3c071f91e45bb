"""The printed and notebook account of a variable selection."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesift.analysis.display.account import (
    Account,
    Listing,
    coefficient_listing,
    counted,
    listed,
    probability,
)

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit


def text(fit: SelectionFit) -> str:
    return account(fit).text()


def html(fit: SelectionFit) -> str:
    return account(fit).html()


def account(fit: SelectionFit, rows: int = 20, models: int = 5) -> Account:
    """What was fitted, the ``rows`` most probable columns, and the best ``models``."""
    design = fit.table.design
    candidates = counted(len(design.terms) - len(fit.always), "candidate term")
    parts: list[str | Listing] = [
        f"{counted(fit.n_obs, 'row')} and {candidates}. {_method(fit)}",
        f"Prior on the coefficients: {fit.prior}. Prior on the models: {fit.model_prior}.",
    ]
    if fit.always:
        parts.append(f"In every model: {listed(fit.always)}.")
    parts += coefficient_listing("Coefficients, averaged over the models", fit.summary(), rows)
    parts.append(_models(fit, models))
    chosen = [term for term in fit.median_model if term not in fit.always]
    parts.append(f"Median model (more likely in than out): {listed(chosen) or 'no candidate'}.")
    return Account(f"Variable selection for {design.response}", fit.warnings, [*parts, *fit.notes])


def _method(fit: SelectionFit) -> str:
    if own := fit._solution.description():
        return own
    if fit.method != "mcmc":
        return "The posterior is exact: every allowed model was scored."
    chains, draws = fit.size_draws.shape
    sentence = f"The posterior was sampled: {counted(chains, 'chain')} of {counted(draws, 'draw')}"
    error = fit.diagnostics()["mcse"].max()
    if np.isnan(error):
        return f"{sentence}."
    return f"{sentence}, with Monte Carlo errors of inclusion up to {error:.2g}."


def _models(fit: SelectionFit, count: int) -> Listing:
    top = fit.top_models(count)
    caption, skipped = "Most probable models", set(fit.always)
    common = [t for t in top["terms"].iloc[0] if all(t in terms for terms in top["terms"])]
    # Large models differ in a term or two, which the many that they share would hide.
    if len(common := [term for term in common if term not in skipped]) > 4 and len(top) > 1:
        caption += f", beyond the terms that they all hold: {listed(common)}"
        skipped.update(common)
    nothing = "(no other)" if skipped else "(intercept only)"
    columns = {
        "probability": [probability(value) for value in top["probability"]],
        "log BF": [f"{value:,.2f}" for value in top["log_bf"]],
        "R²": [f"{value:.3f}" for value in top["r2"]],
        "terms": [listed([t for t in ts if t not in skipped]) or nothing for ts in top["terms"]],
    }
    return Listing(caption, columns, "terms")
