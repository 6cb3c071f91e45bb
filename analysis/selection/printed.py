"""The printed summary of a variable selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import (
    Listing,
    PrintedSummary,
    coefficient_listing,
    counted,
    listed,
    probability,
    ratio_from_log,
)
from bayesift.analysis.selection.models import top_models
from bayesift.analysis.selection.printed_effects import (
    adjustment_parts,
    coding_sentences,
    effect_parts,
    effects_to_show,
    shape_parts,
    spline_terms,
)
from bayesift.analysis.selection.remarks import on_rows
from bayesift.analysis.selection.summary import summary_table
from bayesift.models.selection.model_priors import WIDE_FROM

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit

# A probability under this is printed as less than 0.001.
_SHOWN_AS_NIL = 5e-4


def printed_summary(fit: SelectionFit, rows: int, models: int) -> PrintedSummary:
    """What was fitted, the ``rows`` most probable columns, and the best ``models``."""
    design, opening = fit.table.design, on_rows(fit.table)
    candidates = counted(len(design.terms) - len(fit.always), "candidate term")
    parts: list[str | Listing] = [*fit._variance_sentences(), *opening, *fit._model_sentences()]
    exposures = [design.term_index(term) for term in fit.exposure]
    exposed = {name for term in exposures for name in design.variables_of(term)}
    # An exposure's coefficient is its effect if no other term reads it.
    alone = design.terms_reading(exposed) == exposures and not {*exposures} & {
        *spline_terms(design)
    }
    leading, shown = exposures if alone else [], effects_to_show(fit)
    summary = _summary(fit, rows)
    parts += _coefficients(fit, summary, "The exposure", leading, rows)
    if not (alone and fit._problem.family.has_scale):
        parts += effect_parts(fit, [pair for pair in shown if pair[0] in exposed])
    parts += [
        *adjustment_parts(fit),
        f"{counted(fit.n_obs, 'row')} and {candidates}. {_method(fit)}",
        f"Prior on the coefficients: {fit.prior}. Prior on the models: {_model_prior(fit)}.",
    ]
    if fit.always and not exposures:
        parts += [f"In every model: {listed(fit.always)}.", *fit._confounding_notes]
    parts += [*_sets(fit, rows), *shape_parts(fit, rows)]
    free, forced = (np.setdiff1d(t, leading) for t in (fit._problem.free, fit._problem.forced))
    parts += _coefficients(
        fit,
        summary,
        "Posterior inclusion probabilities, and model-averaged coefficients",
        [-1, *free],
        rows,
    )
    parts += _coefficients(fit, summary, "Terms in every model", list(forced), rows - 1)
    if fit._problem.family.is_ordinal:
        cuts = summary.tail(len(fit.classes or ()) - 1)
        parts += coefficient_listing("Cut points, where every column is 0", cuts, rows)
    parts += coding_sentences(design)
    parts += effect_parts(fit, [pair for pair in shown if pair[0] not in exposed])
    parts.append(_models(fit, models))
    chosen = [term for term in fit.median_model if term not in fit.always]
    parts.append(f"Median model (more likely in than out): {listed(chosen) or 'no candidate'}.")
    parts += [note for note in fit.notes if note not in parts]
    return PrintedSummary(f"Variable selection for {design.response}", fit.warnings, parts)


def _method(fit: SelectionFit) -> str:
    if own := fit._posterior.remarks.description:
        return own
    if fit.method != "mcmc":
        if fit.skipped_mass:
            return (
                "The posterior is exact: the models that a bound ruled out have a probability "
                f"under {10.0 ** np.ceil(np.log10(fit.skipped_mass)):.0e} in all."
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


def _summary(fit: SelectionFit, rows: int) -> pd.DataFrame:
    """``summary()``, but without the intervals of terms too improbable to be among those shown."""
    ranked = np.sort(np.exp(fit._posterior.summaries.log_in))[::-1]
    least = ranked[: rows + len(fit.table.design.bends) + 1][-1] - 1e-8
    return summary_table(fit._posterior, 0.95, least)


def _coefficients(
    fit: SelectionFit, summary: pd.DataFrame, caption: str, terms: Sequence[int], rows: int
) -> list[str | Listing]:
    """Those of some terms, where −1 is the intercept.

    A spline has one row, for its inclusion, and a bend has none, since that is among the shapes.
    """
    if not len(terms):
        return []
    design = fit.table.design
    owners, splines = np.r_[-1, design.term_of_column], spline_terms(design)
    owners = owners[0 if fit._problem.family.has_intercept else 1 :]
    is_spline, summary = np.isin(owners, splines), summary.iloc[: len(owners)].copy()
    summary.loc[is_spline, summary.columns != "inclusion"] = np.nan
    summary.index = np.where(is_spline, np.array(design.terms, object)[owners], summary.index)
    summary = summary[
        np.isin(owners, np.setdiff1d(terms, list(design.bends))) & ~summary.index.duplicated()
    ]
    parts = coefficient_listing(caption, summary, rows)
    if ratio := fit._problem.family.ratio_name:
        likely = summary.drop("Intercept", errors="ignore").query("inclusion >= 0.1")
        parts += _ratios(ratio, likely.dropna(subset="mean").nlargest(rows, "inclusion"))
    return parts


def _ratios(ratio: str, summary: pd.DataFrame) -> list[Listing]:
    heads = {"mean": ratio, "lower": "2.5%", "upper": "97.5%"}
    columns = {"": list(summary.index), "inclusion": list(map(probability, summary["inclusion"]))}
    for key, head in heads.items():
        columns[head] = list(map(ratio_from_log, summary[f"{key}_given_inclusion"]))
    caption = f"{ratio.capitalize()}s for one unit of each column, if it is in the model"
    return [Listing(caption, columns)] if len(summary) else []


def _models(fit: SelectionFit, count: int) -> Listing:
    top = top_models(fit._posterior, count, least=_SHOWN_AS_NIL)
    caption, skipped = "Most probable models", set(fit.always)
    common = [t for t in top["terms"].iloc[0] if all(t in terms for terms in top["terms"])]
    # Large models differ in a term or two, which the many that they share would hide.
    if len(common := [term for term in common if term not in skipped]) > 4 and len(top) > 1:
        caption += f", beyond the terms that they all hold: {listed(common)}"
        skipped.update(common)
    empty = "(intercept only)" if fit._problem.family.has_intercept else "(none)"
    nothing = "(no other)" if skipped else empty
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
