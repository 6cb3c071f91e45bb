"""What is settled before a selection is solved: a completed table, confounders and variances."""

from functools import partial
from typing import Any

from bayesift.analysis.selection.exposure import (
    adjusted_problem,
)
from bayesift.data.tables.table import Table
from bayesift.inference.chains import SamplerOptions
from bayesift.models.imputation.unequal import learn_between_draws
from bayesift.models.selection.glm import check_no_sets_forced
from bayesift.models.selection.listed import Terms
from bayesift.models.selection.problem import Problem, make_problem
from bayesift.models.selection.variance import learn_variance
from bayesift.models.variance.choice import Variance


def prepared_problem(
    table: Table,
    options: SamplerOptions,
    variance: Variance = "constant",
    exposure: Terms | None = None,
    **arguments: Any,
) -> Problem:
    """The problem with what is learnt before it is solved: confounders, and unequal variances."""
    problem = make_problem(table, **arguments)
    check_no_sets_forced(problem)
    problem = on_drawn_table(problem, options)
    if exposure is not None:
        problem = adjusted_problem(problem, exposure, options, arguments)
    return with_learnt_variance(problem, variance, options)


def on_drawn_table(problem: Problem, options: SamplerOptions) -> Problem:
    """The problem on one posterior draw of any missing cells."""
    if not problem.table.rows.to_impute:
        return problem
    from bayesift.inference.selection.imputed.sampled import with_drawn_table

    return with_drawn_table(problem, options)


def with_learnt_variance(problem: Problem, variance: Variance, options: SamplerOptions) -> Problem:
    """The problem with any learnt variance, and with missing cells that were drawn under it."""
    if not problem.table.rows.to_impute:
        return learn_variance(problem, variance)
    return learn_between_draws(
        problem,
        partial(on_drawn_table, options=options),
        lambda drawn, tentative: learn_variance(drawn, variance, tentative),
        lambda drawn: drawn.table.rows,
    )
