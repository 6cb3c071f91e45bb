"""Which method solves a problem, by its family, its noise and its number of models."""

from dataclasses import replace

import numpy as np

from bayesift.custom_steps.selection.chain import SAMPLERS
from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.engines import exact as gaussian
from bayesift.inference.selection.engines import lattice_chains as noise_sampled
from bayesift.inference.selection.engines import quadrature as noise_exact
from bayesift.inference.selection.engines.drawn import FOREIGN, DrawnSolution
from bayesift.inference.selection.engines.enumeration import AUTO_LIMIT, Enumeration, uses_tree
from bayesift.inference.selection.posterior import Solution
from bayesift.models.selection.priors import EBGlobal, EBLocal
from bayesift.models.selection.problem import Problem

METHODS = ("auto", "exact", "laplace", "mcmc")
#: The nodes of a lattice multiply with each parameter of the noise.
MAX_NOISE_PARAMETERS = 4


def solve(
    problem: Problem, method: str, sampler: str, options: SamplerOptions, thorough: bool = True
) -> Solution:
    """Check the choice of method, settle the seed, and solve.

    Unless it is ``thorough``, the solution need only give means, single models and ``judge``.
    """
    check_choice("method", method, METHODS)
    check_choice("sampler", sampler, SAMPLERS)
    if sampler != "auto" and method in ("exact", "laplace"):
        raise DataError(f"sampler= chooses how to sample, and {method=} does not. Drop one.")
    unseeded, seed = options.random_seed is None, np.random.default_rng(options.random_seed)
    options = replace(options, random_seed=int(seed.integers(2**53)))
    if problem.family.name != "gaussian":
        from bayesift.inference.selection.glm_dispatch import solve as solve_glm

        return solve_glm(problem, method, sampler, options)

    method = _gaussian_method(problem, method, sampler)
    if problem.noise.names:
        _check_correlated(problem)
        if method == "exact":
            # Its predictions rest on draws, and an exact fit should give the same ones each time.
            return noise_exact.solve(
                problem, replace(options, random_seed=0) if unseeded else options
            )
        return noise_sampled.solve(problem, sampler, options)
    if isinstance(problem.prior, EBGlobal):
        from bayesift.inference.selection.empirical import solve_at_best_g

        return solve_at_best_g(problem, method, sampler, options)
    return gaussian.solve(problem, method, sampler, options, thorough)


def exact_inclusion(problem: Problem, options: SamplerOptions) -> np.ndarray | None:
    """The candidates' exact probabilities, where those cost less than a whole solution."""
    if (
        problem.family.name != "gaussian"
        or problem.noise.names
        or isinstance(problem.prior, EBGlobal)
    ):
        return None
    log_in = Enumeration(problem, gaussian.evidence_of(problem, "exact"), options).log_ins()
    return np.exp(np.minimum(log_in[:-1] - log_in[-1], 0))


def solution_type(problem: Problem, method: str, sampler: str) -> type[Solution]:
    """The class that a saved solution is rebuilt as."""
    if sampler == FOREIGN:
        return DrawnSolution
    if problem.family.name != "gaussian":
        from bayesift.inference.selection.glm_dispatch import solution_type as glm_type

        return glm_type(method)
    if not problem.noise.names:
        return gaussian.GaussianSolution
    return noise_exact.QuadratureSolution if method == "exact" else noise_sampled.SampledSolution


def _gaussian_method(problem: Problem, method: str, sampler: str) -> str:
    if method == "laplace":
        raise DataError("A Gaussian response needs no approximation. Use method='exact'.")
    if method == "auto":
        few = len(problem.noise.names) <= 1 and problem.restricted.log2_count <= AUTO_LIMIT
        method = "exact" if (few or problem.listed is not None) and sampler == "auto" else "mcmc"
    if method == "exact":
        uses_tree(problem)
    return method


def _check_correlated(problem: Problem) -> None:
    if not (problem.prior.joint or isinstance(problem.prior, EBLocal)):
        raise DataError(
            f"prior={problem.prior.label!r} cannot be averaged over the correlation of groups or "
            "times. Use 'hyper-g/n', or 'unit-information' for a prior close to BIC."
        )
    if (count := len(problem.noise.names)) > MAX_NOISE_PARAMETERS:
        raise DataError(
            f"The noise has {count} groupings and series, past the limit of "
            f"{MAX_NOISE_PARAMETERS}. Leave one out, or declare them round bs.models.add_zellner."
        )
