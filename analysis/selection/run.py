"""From a checked table to a fit."""

from typing import Any

from bayesift.analysis.selection.fit import SelectionFit
from bayesift.data.tables.design import Table
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.convergence import warn_unless_converged
from bayesift.inference.selection.dispatch import solve
from bayesift.models.selection.problem import make_problem


def fit_selection(
    table: Table,
    *,
    method: str = "auto",
    sampler: str = "auto",
    options: SamplerOptions | None = None,
    **arguments: Any,
) -> SelectionFit:
    """Fit a table. ``arguments`` are the family, priors and restrictions of ``bs.select``."""
    options = options or SamplerOptions()
    options.check_size()
    problem = make_problem(table, **arguments)
    posterior = solve(problem, method, sampler, options)
    warn_unless_converged(posterior, stacklevel=3)
    return SelectionFit(posterior, problem.prior)
