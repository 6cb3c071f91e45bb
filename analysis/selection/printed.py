"""The printed summary of a variable selection."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import (
    Listing,
    PrintedSummary,
    coefficient_listing,
    counted,
    listed,
    number,
    probability,
)
from bayesift.analysis.selection.remarks import on_rows
from bayesift.models.selection.model_priors import WIDE_FROM

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit


def printed_summary(fit: SelectionFit, rows: int, models: int) -> PrintedSummary:
    """What was fitted, the ``rows`` most probable columns, and the best ``models``."""
    design, opening = fit.table.design, on_rows(fit.table)
    candidates = counted(len(design.terms) - len(fit.always), "candidate term")
    parts: list[str | Listing] = [
        *opening,
        *fit._model_sentences(),
        f"{counted(fit.n_obs, 'row')} and {candidates}. {_method(fit)}",
        f"Prior on the coefficients: {fit.prior}. Prior on the models: {_model_prior(fit)}.",
    ]
    if fit.always:
        parts.append(f"In every model: {listed(fit.always)}.")
    parts += [*_sets(fit, rows), *_coefficients(fit, rows), _models(fit, models)]
    chosen = [term for term in fit.median_model if term not in fit.always]
    parts.append(f"Median model (more likely in than out): {listed(chosen) or 'no candidate'}.")
    parts += [note for note in fit.notes if note not in opening]
    return PrintedSummary(f"Variable selection for {design.response}", fit.warnings, parts)


def _method(fit: SelectionFit) -> str:
    if own := fit._posterior.remarks.description:
        return own
    if fit.method != "mcmc":
        if fit.skipped_mass:
            return (
                "The posterior is exact: the models that a bound ruled out weigh under "
                f"{10.0 ** np.ceil(np.log10(fit.skipped_mass)):.0e} in all."
            )
        return "The posterior is exact: every allowed model was scored."
    chains, draws = fit._size_draws.shape
    sentence = f"The posterior was sampled: {counted(chains, 'chain')} of {counted(draws, 'draw')}"
    error = fit.diagnostics()["mcse"].max()
    if np.isnan(error):
        return f"{sentence}."
    return f"{sentence}, with Monte Carlo errors of inclusion up to {error:.2g}."


def _model_prior(fit: SelectionFit) -> str:
    problem = fit._problem
    if problem.listed is not None:
        odds = "equal odds" if str(fit.model_prior) == "uniform" else fit.model_prior
        return f"{odds}, on the {counted(len(problem.listed), 'model')} listed"
    if len(problem.free) <= WIDE_FROM:
        return str(fit.model_prior)
    return f"{fit.model_prior}, which expects {problem.restricted.inclusion.sum():,.1f} terms"


def _sets(fit: SelectionFit, rows: int) -> list[str | Listing]:
    """Nothing if every set is one term, since the table of coefficients then says as much."""
    sets = fit.credible_sets()
    if all(len(terms) == 1 for terms in sets["terms"]):
        return []
    shown, rest = sets.head(rows), len(sets) - rows
    columns = {
        "probability": list(map(probability, shown["probability"])),
        "purity": [f"{value:.2f}" for value in shown["purity"]],
        "terms": [listed(terms) for terms in shown["terms"]],
    }
    listing = Listing("Credible sets: at least one term of each is in the model", columns, "terms")
    return [listing, *[f"credible_sets() has {counted(rest, 'more set')}."] * (rest > 0)]


def _coefficients(fit: SelectionFit, rows: int) -> list[str | Listing]:
    problem = fit._problem
    summary = fit.summary().iloc[: len(problem.kernel_columns)]
    forced = (problem.kernel_columns > 0) & (problem.kernel_columns < problem.form.base)
    parts = coefficient_listing("Coefficients, averaged over the models", summary[~forced], rows)
    if forced.any():
        parts += coefficient_listing("Terms in every model", summary[forced], rows - 1)
    if ratio := problem.family.ratio_name:
        likely = summary[~forced].iloc[1:].query("inclusion >= 0.1").nlargest(rows, "inclusion")
        parts += _ratios(ratio, pd.concat([likely, summary[forced].head(rows)]))
    return parts


def _ratios(ratio: str, summary: pd.DataFrame) -> list[Listing]:
    name = ratio.replace(" ", "_")
    heads = {name: ratio, f"{name}_lower": "2.5%", f"{name}_upper": "97.5%"}
    columns = {"": list(summary.index), "inclusion": list(map(probability, summary["inclusion"]))}
    columns |= {head: list(map(number, summary[key])) for key, head in heads.items()}
    caption = f"{ratio.capitalize()}s for one unit of each column, if it is in the model"
    return [Listing(caption, columns)] if len(summary) else []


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
        **_known("log BF", top["log_bf"], "{:,.2f}"),
        **_known("R²", top["r2"], "{:.3f}"),
        **({"name": list(top["name"])} if "name" in top else {}),
        "terms": [listed([t for t in ts if t not in skipped]) or nothing for ts in top["terms"]],
    }
    return Listing(caption, columns, "terms")


def _known(head: str, values: pd.Series, pattern: str) -> dict[str, list[str]]:
    return {} if values.isna().any() else {head: list(map(pattern.format, values))}
