"""From a checked table to a fit: the choice of method, and g by empirical Bayes."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesift.analysis.diagnostics import ConvergenceWarning
from bayesift.analysis.sampling import SamplerOptions
from bayesift.analysis.selection.exact import AUTO_LIMIT, uses_tree
from bayesift.analysis.selection.gaussian import GaussianSolution, solve
from bayesift.analysis.selection.solution import Solution
from bayesift.custom_steps.selection.chain import SAMPLERS
from bayesift.data.errors import DataError
from bayesift.data.tables.design import Table
from bayesift.models.selection.priors import EBGlobal
from bayesift.models.selection.problem import Problem, make_problem

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit


def fit_selection(
    table: Table,
    *,
    method: str = "auto",
    sampler: str = "auto",
    options: SamplerOptions | None = None,
    **arguments: Any,
) -> "SelectionFit":
    """Fit a table. ``arguments`` are the priors and restrictions of ``bs.select``."""
    from bayesift.analysis.selection.fit import SelectionFit

    if method not in ("auto", "exact", "mcmc"):
        raise DataError(f"method must be 'auto', 'exact' or 'mcmc', not {method!r}.")
    if sampler not in SAMPLERS:
        raise DataError(
            f"sampler must be one of {', '.join(map(repr, SAMPLERS))}, not {sampler!r}."
        )
    if sampler != "auto" and method == "exact":
        raise DataError("sampler= chooses how to sample, and method='exact' does not. Drop one.")
    problem = make_problem(table, **arguments)
    if method == "auto":
        few = problem.listed is not None or problem.restricted.log2_count <= AUTO_LIMIT
        method = "exact" if few and sampler == "auto" else "mcmc"
    if method == "exact":
        uses_tree(problem)
    options = options or SamplerOptions()
    seed = int(np.random.default_rng(options.random_seed).integers(2**53))
    options = replace(options, random_seed=seed)
    if isinstance(problem.prior, EBGlobal):
        from bayesift.analysis.selection.empirical import solve_at_best_g

        solution: Solution = solve_at_best_g(problem, method, sampler, options)
    else:
        solution = solve(problem, method, sampler, options)
    fit = SelectionFit(solution, problem.prior)
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=3)
    return fit


def solution_type(problem: Problem, method: str) -> type[Solution]:
    """The class that a saved solution is rebuilt as."""
    return GaussianSolution
