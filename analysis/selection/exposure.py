"""An exposure: a term whose effect is wanted, and the terms that might confound it.

Averaging over the other terms by how well they predict the response drops weak confounders. So
they are first selected with the exposure as the response, and those that predict it are put in
every model (after Belloni, Chernozhukov and Hansen 2014).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from bayesift.analysis.selection.sets import credible_sets
from bayesift.data.errors import DataError
from bayesift.data.least_squares import independent_columns, stepwise
from bayesift.data.response import is_copied, repeats_in_place
from bayesift.data.rows import Rows
from bayesift.data.source import listing
from bayesift.data.tables.table import Table
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.dispatch import solve
from bayesift.models.families.base import ALWAYS_G
from bayesift.models.selection.listed import Terms, term_numbers
from bayesift.models.selection.priors import Zellner
from bayesift.models.selection.problem import Problem, make_problem
from bayesift.models.variance.terms import with_omitted_levels

_KEY = "exposure"
# At this g a coefficient's prior is as good as flat.
_FLAT_G = 1e10
# Cells of X times the forced-in columns that are checked for confounders.
_MOST_WORK = 2 * 10**7


class Confounder(NamedTuple):
    """A term that predicts an exposure, or that leads a credible set of such, and how probably."""

    term: str
    exposure: str
    probability: float


def exposures_of(table: Table) -> tuple[list[str], list[Confounder]]:
    """The exposures of a fit's table, and what they were adjusted for."""
    terms, found = cast(list[list[Any]], table.rows.recipe.get(_KEY, [[], []]))
    return terms, [Confounder(*entry) for entry in found]


def adjusted_problem(
    problem: Problem, exposure: Terms, options: SamplerOptions, arguments: dict[str, Any]
) -> Problem:
    """The problem that ``arguments`` gave, with the exposures and their confounders forced in."""
    table, design = problem.table, problem.table.design
    try:
        exposures = term_numbers(table, exposure, "exposure")
    except DataError as error:
        other_sense = " A time or an area at risk is an offset: offset(log(years))."
        raise DataError(f"{error}{other_sense * problem.family.is_count}") from None
    if not exposures:
        return problem
    related = design.terms_reading(set().union(*map(design.variables_of, exposures)))
    others = sorted(set(range(len(design.terms))).difference(related))
    found: dict[str, Confounder] = {}
    for term in sorted({design.bends.get(term, term) for term in exposures}):
        for one in _predictors(problem, term, others, options):
            found[one.term] = max(one, found.get(one.term, one), key=lambda c: c.probability)
    forced = _to_force(problem, exposures, [design.term_index(name) for name in found])
    found = {name: one for name, one in found.items() if design.term_index(name) in forced}
    names, always = [design.terms[t] for t in exposures], [design.terms[t] for t in sorted(forced)]
    rows = replace(table.rows, recipe={**table.rows.recipe, _KEY: [names, list(found.values())]})
    arguments = arguments | {"always": always, "family": problem.family, "noise": None}
    if len(always) == len(design.terms):
        # The kernels need a candidate. It gets one model, and the prior of the terms forced in.
        total = len(table.y) if rows.trials is None else rows.trials.sum()
        prior = Zellner(_FLAT_G if problem.family.has_scale else float(ALWAYS_G * total))
        arguments |= {
            "always": always[:-1],
            "models": [always],
            "prior": prior,
            "model_prior": None,
        }
    return make_problem(replace(table, rows=rows), **arguments)


def _to_force(problem: Problem, exposures: list[int], confounders: list[int]) -> set[int]:
    """The terms of every model. A confounder that is a combination of the others adds nothing."""
    X, design, forced = problem.table.X, problem.table.design, set[int]()
    basis = np.full((len(X), 1), len(X) ** -0.5)
    for term in [*problem.forced, *sorted(confounders), *exposures]:
        terms = sorted({*design.parents[term], term} - forced)
        adds, wider = independent_columns(X[:, np.isin(design.term_of_column, terms)], basis)
        if adds.all():
            forced, basis = forced.union(terms), wider
        if basis.shape[1] > len(X) - 3:
            raise DataError(
                f"Too few rows: {len(X)} leave no room beside the exposure and the terms that "
                "predict it. Offer fewer terms."
            )
        if term in exposures and term not in forced:
            raise DataError(
                f"exposure: {design.terms[term]!r} follows exactly from "
                f"{listing(design.terms[t] for t in sorted(forced))}, so its effect cannot be told "
                "from theirs. Leave out any that is another measure of the exposure."
            )
    return forced


def _predictors(
    problem: Problem, exposure: int, others: list[int], options: SamplerOptions
) -> Iterator[Confounder]:
    """Select among ``others`` for each of the exposure's columns, as a Gaussian response."""
    table, design = problem.table, problem.table.design
    always = [design.terms[term] for term in problem.forced if term in others]
    if len(always) == len(others):
        return
    X = np.asfortranarray(table.X[:, np.isin(design.term_of_column, others)])
    own = table.X[:, design.columns_of(exposure)]
    for y in with_omitted_levels(design.with_terms([exposure]), own).T:
        # An exposure that is the same throughout each group leaves no noise within them.
        groups = tuple(g for g in table.rows.groups if not is_copied(y, g.codes))
        proximity = None if repeats_in_place(y, table.rows) else table.rows.proximity
        rows = Rows(groups=groups, time=table.rows.time, proximity=proximity)
        asked = replace(table, design=design.with_terms(others), X=X, y=y, weights=None, rows=rows)
        heredity = problem.restrictions["heredity"]
        step = make_problem(asked, family="gaussian", always=always, heredity=heredity)
        posterior = solve(step, "auto", "auto", options)
        chances = dict(zip(step.free_names, np.exp(posterior.summaries.log_in), strict=True))
        # Near copies share their inclusion, so that none may reach a half.
        for _, found in credible_sets(posterior).iterrows():
            if all(chances.get(term, 1) <= 0.5 for term in found["terms"]):
                chances[found["lead"]] = found["probability"]
        for name, chance in chances.items():
            if chance > 0.5:
                yield Confounder(name, design.terms[exposure], float(chance))


def confounding_notes(problem: Problem, inclusion: np.ndarray) -> list[str]:
    """Name the terms that are probably out, by ``inclusion``, and yet predict one forced in."""
    table, design = problem.table, problem.table.design
    if table.sample_size or exposures_of(table)[0]:
        return []
    notes, forced = {}, np.flatnonzero(np.isin(design.term_of_column, problem.forced))
    for j in forced[: min(max(_MOST_WORK // table.X.size, 1), 12)]:
        term = design.term_of_column[j]
        others = ~np.isin(design.term_of_column, design.terms_reading(design.variables_of(term)))
        count = int(others.sum())
        least_f, most = 2 * np.log(max(count, 1)) + 7, min(count, len(table.y) // 4, 8)
        y = table.X[:, j] / np.ptp(table.X[:, j])
        chosen = stepwise(y, table.X[:, others], np.ones(len(y)), least_f, most).chosen
        left_out = [t for t in design.term_of_column[others][chosen] if inclusion[t] < 0.5]
        if names := list(dict.fromkeys(design.terms[t] for t in left_out)):
            notes[term] = (
                f"{design.terms[term]!r} is predicted by {listing(names)}, which most models leave "
                "out. If it is the effect that you want, its estimate may be biased and its "
                f"interval too short: pass exposure={design.terms[term]!r}, not always."
            )
    return list(notes.values())[:2]
