"""Which engine finds a posterior, by the family, the noise and the number of models."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesift.custom_steps.selection.chain import SAMPLERS
from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.inference.blas import BRIEF_CELLS, one_blas_thread
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.engines.drawn import FOREIGN, DrawnEngine
from bayesift.inference.selection.engines.enumeration import AUTO_LIMIT, uses_tree
from bayesift.inference.selection.engines.exact import ExactEngine
from bayesift.inference.selection.engines.quadrature import QuadratureEngine
from bayesift.inference.selection.posterior import Engine, Posterior
from bayesift.models.selection.priors import EBGlobal, EBLocal
from bayesift.models.selection.problem import Problem

METHODS = ("auto", "exact", "laplace", "mcmc")
#: The nodes of a lattice multiply with each parameter of the noise.
MAX_NOISE_PARAMETERS = 4
#: The logarithms to base 2 of the most models that Laplace's method lists, unasked and asked.
LAPLACE_AUTO_LIMIT, LAPLACE_LIMIT = 20, 22
# The logarithm to base 2 of what a discrete parameter of the noise multiplies the nodes by.
_LOG2_NODES = 5


def solve(
    problem: Problem, method: str, sampler: str, options: SamplerOptions, thorough: bool = True
) -> Posterior:
    """Check the choice of method, settle the seed, and find the posterior.

    Unless it is ``thorough``, the posterior need only give means, single models and predictions.
    """
    check_choice("method", method, METHODS)
    check_choice("sampler", sampler, SAMPLERS)
    if sampler != "auto" and method in ("exact", "laplace"):
        raise DataError(f"sampler= chooses how to sample, and {method=} does not. Drop one.")
    unseeded, seed = options.random_seed is None, np.random.default_rng(options.random_seed)
    options = replace(options, random_seed=int(seed.integers(2**53)))
    with one_blas_thread(problem.table.X.size < BRIEF_CELLS and not problem.table.rows.proximity):
        return _solve(problem, method, sampler, options, thorough, unseeded)


def _solve(
    problem: Problem,
    method: str,
    sampler: str,
    options: SamplerOptions,
    thorough: bool,
    unseeded: bool,
) -> Posterior:
    if problem.table.rows.incomplete:
        _check_incomplete(problem, method, sampler)
        return engine_type(problem, method, sampler)(problem, options, sampler).run()
    if not problem.family.is_gaussian:
        return _solve_glm(problem, method, sampler, options)
    kind = engine_type(problem, _gaussian_method(problem, method, sampler), sampler)
    if kind is QuadratureEngine and unseeded:
        # Its predictions rest on draws, and an exact fit should give the same ones each time.
        options = replace(options, random_seed=0)
    engine = kind(problem, options, sampler)
    if isinstance(problem.prior, EBGlobal):
        from bayesift.inference.selection.empirical import at_best_g

        return at_best_g(engine).run()
    return engine.run(thorough) if isinstance(engine, ExactEngine) else engine.run()


def solve_alike(
    posterior: Posterior,
    problem: Problem,
    method: str | None = None,
    sampler: str | None = None,
    options: SamplerOptions | None = None,
    thorough: bool = True,
) -> Posterior:
    """Solve another problem as ``posterior`` was solved, but for the arguments that are given."""
    engine = posterior.engine
    repeatable = engine.sampler != FOREIGN and problem.family == posterior.problem.family
    method = method or (engine.method if repeatable else "auto")
    sampler = sampler or (engine.sampler if repeatable and method == engine.method else "auto")
    return solve(problem, method, sampler, options or engine.options, thorough)


def inclusion_alike(posterior: Posterior, problem: Problem) -> np.ndarray | None:
    """Another problem's inclusion probabilities, if they cost less than :func:`solve_alike`."""
    if not isinstance(posterior.engine, ExactEngine) or isinstance(problem.prior, EBGlobal):
        return None
    log_in = ExactEngine(problem, posterior.options).enumeration.log_ins()
    return np.exp(np.minimum(log_in[:-1] - log_in[-1], 0))


def engine_type(problem: Problem, method: str, sampler: str) -> Callable[..., Engine]:
    """The engine for a method other than ``"auto"``. Samplers are imported only when needed."""
    if sampler == FOREIGN:
        return DrawnEngine
    if problem.table.rows.incomplete:
        from bayesift.inference.selection.imputed import pooled, sampled

        pooling = partial(pooled.PoolingEngine, solve, method)
        return sampled.ImputingEngine if problem.table.rows.to_impute else pooling
    if not problem.family.is_gaussian:
        from bayesift.inference.selection.engines import glm_chains, laplace

        return laplace.LaplaceEngine if method == "laplace" else glm_chains.GlmChainsEngine
    if method == "exact":
        return QuadratureEngine if problem.noise.dependent else ExactEngine
    from bayesift.inference.selection.engines.gaussian_chains import GaussianChainsEngine
    from bayesift.inference.selection.engines.lattice_chains import LatticeChainsEngine

    return LatticeChainsEngine if problem.noise.dependent else GaussianChainsEngine


def _solve_glm(problem: Problem, method: str, sampler: str, options: SamplerOptions) -> Posterior:
    """``"auto"`` enumerates where that is the quicker, and can be corrected to be as right."""
    from bayesift.inference.selection.engines.laplace import LaplaceEngine
    from bayesift.inference.selection.scorers.glm import has_laplace

    family, log2_count = problem.family.name, problem.restricted.log2_count
    _check_sampler(problem, sampler)
    if method == "exact":
        raise DataError(
            f"The {family} family has no evidence in closed form, so method='exact' does not "
            "apply. Leave method out, or pass family='gaussian'."
        )
    if method == "laplace" and not has_laplace(problem):
        cause = "a grouping" if problem.family.has_laplace else f"family={family!r}"
        raise DataError(f"method='laplace' does not apply to {cause}. Use method='mcmc'.")
    if method == "laplace" and log2_count > LAPLACE_LIMIT:
        raise DataError(
            f"method='laplace' lists at most 2^{LAPLACE_LIMIT} models, and about "
            f"2^{log2_count:.0f} are allowed. Use method='mcmc', or lower max_size."
        )
    worth_trying = method == "auto" and has_laplace(problem) and log2_count <= LAPLACE_AUTO_LIMIT
    if worth_trying and (posterior := LaplaceEngine(problem, options).attempt()):
        return posterior
    return engine_type(problem, method.replace("auto", "mcmc"), sampler)(problem, options).run()


def _check_sampler(problem: Problem, sampler: str) -> None:
    if sampler != "auto" and not problem.family.is_gaussian:
        raise DataError(
            f"sampler={sampler!r} is for the gaussian family, and this response is "
            f"{problem.family.name}. Leave it out, and pass method='mcmc' to sample."
        )


def _check_incomplete(problem: Problem, method: str, sampler: str) -> None:
    _check_sampler(problem, sampler)
    if problem.table.rows.to_impute and method in ("exact", "laplace"):
        raise DataError(
            f"impute=True draws the missing values by sampling, so {method=} does not apply. "
            "Leave method out."
        )


def _gaussian_method(problem: Problem, method: str, sampler: str) -> str:
    if method == "laplace":
        raise DataError("A Gaussian response needs no approximation. Use method='exact'.")
    if method == "auto":
        discrete = problem.noise.discrete
        work = problem.restricted.log2_count + _LOG2_NODES * discrete.sum()
        few = np.count_nonzero(~discrete) <= 1 and work <= AUTO_LIMIT
        method = "exact" if (few or problem.listed is not None) and sampler == "auto" else "mcmc"
    if method == "exact":
        uses_tree(problem)
    if problem.noise.dependent:
        _check_correlated(problem)
    return method


def _check_correlated(problem: Problem) -> None:
    if not (problem.prior.joint or isinstance(problem.prior, EBLocal)):
        raise DataError(
            f"prior={problem.prior.label!r} cannot be averaged over the correlation of the "
            "rows. Use 'hyper-g/n', or 'unit-information' for a prior close to BIC."
        )
    if (count := len(problem.noise.names)) > MAX_NOISE_PARAMETERS:
        raise DataError(
            f"The noise has {count} groupings, series or other parameters, past the limit of "
            f"{MAX_NOISE_PARAMETERS}. Leave one out, or declare them round bs.models.add_zellner."
        )
