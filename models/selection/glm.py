"""The generalised g-prior of Sabanés Bové and Held (2011), for a response that is not Gaussian.

With T the diagonal matrix of trials and N their sum, β ~ N(0, g·c·(X'TX)⁻¹), where X has had the
ones and the columns that are always in projected out. In a family without a scale, those columns
have the same prior with g = 4N, and a density on g is cut at 100N. Both keep the posterior's means
finite when a column separates the classes. ``student`` has the Gaussian family's prior.
"""

import numpy as np

from bayesift.custom_steps.base.family import MOST_FOR_SELECTION, check_total
from bayesift.custom_steps.kernels.selection.glm.prior import X_START, X_STEP, GPrior
from bayesift.custom_steps.selection.glm.indicators import Indicators
from bayesift.custom_steps.selection.glm.target import Columns, GlmTarget, standardise
from bayesift.custom_steps.selection.table import Shape
from bayesift.data.errors import DataError
from bayesift.models.families.base import ALWAYS_G
from bayesift.models.selection.priors import Mixture, Zellner
from bayesift.models.selection.problem import Problem, possible_models

#: In a family without σ, a density on g is cut at this many times n.
G_CUT = 100.0
# Where g is not cut, its table ends at a signal that double precision cannot tell from exact.
_LAST_X = 90.0
# So many levels, with so few rows each on average, are matched sets.
_MANY_SETS, _SMALL_SET = 20, 5


def check_glm(problem: Problem) -> None:
    """Refuse the options that only the Gaussian family has, and a response with no posterior."""
    prior, table, family = problem.prior, problem.table, problem.family.name
    if not isinstance(prior, Mixture | Zellner) or prior.label == "jeffreys":
        raise DataError(
            f"prior={prior.label!r} is for the gaussian family, and this response is {family}. "
            "Use 'hyper-g/n', or 'unit-information' for a prior close to BIC."
        )
    if prior.intercept_inside or prior.mean is not None:
        option = "intercept_inside" if prior.intercept_inside else "mean"
        raise DataError(
            f"The prior's {option}= is for the gaussian family, and this response is {family}. "
            "Leave it out. An effect that is known can be given as offset=."
        )
    if table.weights is not None:
        raise DataError(
            f"weights= are precisions of a gaussian response, and this one is {family}. Use "
            "trials= for repeated outcomes, offset= for exposure, or family='gaussian'."
        )
    trials = np.ones(len(table.y)) if table.rows.trials is None else table.rows.trials
    check_total(problem.family.n_events(table.y, trials), MOST_FOR_SELECTION)
    if problem.family.has_scale and prior.proper is None:
        # The likelihood of m tied rows grows as σ^(1 − m), and the others' falls as σ^(2(n − m)).
        n, ties = len(table.y), np.unique(problem.response, return_counts=True)[1].max()
        if ties - 1 >= 2 * (n - ties):
            raise DataError(
                f"{ties:,} of the response's {n:,} values are equal, so family={family!r} would "
                "take all the others for outliers. Use a family for counts, or 'gaussian'."
            )


def check_no_sets_forced(problem: Problem) -> None:
    """Refuse a coefficient for each of many small sets, which inflates every other odds ratio."""
    design, family = problem.table.design, problem.family
    for term in design.categories.keys() & problem.forced if family.is_binary else ():
        count, name = len(design.categories[term].levels or ()), design.terms[term]
        column = min(design.variables_of(term))
        if count >= _MANY_SETS and problem.table.n_obs <= _SMALL_SET * count:
            raise DataError(
                f"always: {name!r} has {count:,} levels in {problem.table.n_obs:,} rows. A "
                "coefficient for each inflates the other odds ratios, to their square for pairs. "
                f"For matched sets, write strata({column}) in its place, or pass strata=. "
                f"Otherwise write (1 | {column})."
            )


def g_shape(problem: Problem, k: int) -> Shape:
    """What the prior on g is told of a model with k columns. Each trial counts as a row."""
    trials, q = problem.table.rows.trials, problem.form.base
    n = float(len(problem.table.y) if trials is None else trials.sum())
    return Shape(n, len(problem.free), k, q, k, n - q)


def g_limit(problem: Problem) -> float:
    """Where a density on g is cut."""
    return np.inf if problem.family.has_scale else G_CUT * g_shape(problem, 0).n


def glm_target(problem: Problem) -> GlmTarget:
    """The problem as the kernels take it."""
    check_glm(problem)
    table, family, q = problem.table, problem.family, problem.form.base
    origin, unit, proper = 0.0, 1.0, problem.prior.proper
    regression = problem.regression  # It refuses dependent columns among those always in.
    if family.has_scale:
        origin = float(np.median(problem.response))
        unit = float(regression.unit[0] / np.sqrt(len(table.y)))
    likelihood = family.likelihood((table.y - origin) / unit, table.rows)
    total, offset = likelihood.trials.sum(), table.rows.offset
    mean, precision = np.zeros(q), np.zeros(q)
    precision[1:] = 0.0 if family.has_scale else 1 / (ALWAYS_G * total)
    if proper is not None and not family.has_risk_sets:
        mean[0] = (proper.intercept_mean - origin) / unit * np.sqrt(total)
        precision[0] = 1 / (proper.intercept_variance * total)
    most = _most_columns(problem)
    if isinstance(problem.prior, Mixture):
        least, top, density, log_mass = _tabulate(problem, problem.prior)
        prior = GPrior(least, top, density - log_mass[:, None], mean, precision)
    else:
        assert isinstance(problem.prior, Zellner)
        least = np.full(most + 1, problem.prior.value(g_shape(problem, 0)))
        prior = GPrior(least, np.zeros(most + 1), np.zeros((0, 0)), mean, precision)
    columns, indicators = glm_columns(problem, likelihood.trials)
    return GlmTarget(
        family=family,
        likelihood=likelihood,
        columns=columns,
        indicators=indicators,
        offset=np.zeros(len(table.y)) if offset is None else offset / unit,
        origin=origin,
        unit=unit,
        prior=prior,
        sigma_prior=(0.0, 0.0) if proper is None else (proper.a, proper.b / unit / unit),
        space=problem.space._replace(
            max_columns=most, max_terms=min(problem.space.max_terms, most)
        ),
        listed=possible_models(problem),
        groups=table.rows.groups,
    )


def glm_columns(problem: Problem, trials: np.ndarray) -> tuple[Columns, Indicators]:
    """All of the target that depends on X."""
    order, q, widths = problem.form.order, problem.form.base, np.diff(problem.space.starts)
    columns = standardise(problem.contrasts, order, q, trials)
    in_factor = np.r_[np.arange(q) > 0, np.repeat(widths > 1, widths)]
    in_factor &= not problem.family.has_risk_sets  # Its information is not sparse.
    return columns, Indicators(problem.table.X, order, in_factor, columns.scale)


def _most_columns(problem: Problem) -> int:
    return min(problem.space.max_columns, len(problem.table.y) - problem.form.base - 1)


def _tabulate(problem: Problem, prior: Mixture) -> tuple[np.ndarray, ...]:
    """The first three fields of :class:`GPrior`, not yet renormalised, and the rows' masses."""
    shapes = [g_shape(problem, k) for k in range(_most_columns(problem) + 1)]
    least = np.array([prior.least(shape) for shape in shapes], float)
    top = np.minimum(np.log(g_limit(problem) - least), _LAST_X)
    x = np.arange(X_START, top.max() + 3 * X_STEP, X_STEP)
    rows = len(shapes) if np.ptp(least) else 1
    table = np.array([prior.log_density(least[k] + np.exp(x), shapes[k]) + x for k in range(rows)])
    log_mass = np.zeros(rows)
    if not problem.family.has_scale:
        inside = np.clip((top[:rows, None] - x) / X_STEP + 0.5, 0, 1)
        peak = np.where(inside > 0, table, -np.inf).max(axis=1)
        mass = (np.exp(np.minimum(table - peak[:, None], 0)) * inside).sum(axis=1)
        log_mass = peak + np.log(X_STEP * mass)
    return least, top, table, log_mass
