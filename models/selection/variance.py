"""Unequal noise in a variable selection. The learnt precisions become the rows' weights."""

from dataclasses import replace
from functools import partial

from bayesift.models.noise import noise_of
from bayesift.models.selection.problem import Problem
from bayesift.models.variance.choice import Variance, with_variance
from bayesift.models.variance.terms import term_candidates


def learn_variance(problem: Problem, variance: Variance, tentative: bool = False) -> Problem:
    """The problem with the weights that ``variance`` asks for, in place of any learnt before."""
    table, family = problem.table, problem.family
    given = table.given_weights
    obstacle = "weights=" if given is not None else "summary statistics" * bool(table.sample_size)
    candidates = partial(term_candidates, table.design, table.X)
    rows = with_variance(table.rows, table.y, family, variance, candidates, obstacle, tentative)
    table = replace(table, rows=rows, weights=given if rows.precisions is None else rows.precisions)
    return replace(problem, table=table, noise=noise_of(rows, family, len(table.y)))
