"""Which method solves a selection whose response is not Gaussian."""

from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.data.errors import DataError
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import progress
from bayesift.inference.selection.engines import glm_chains as sampled
from bayesift.inference.selection.engines import laplace
from bayesift.inference.selection.engines.screening import refine, sampling_cost
from bayesift.inference.selection.posterior import Solution
from bayesift.models.selection.glm import glm_target
from bayesift.models.selection.problem import Problem

#: The logarithms to base 2 of the most models that are enumerated, unasked and asked.
AUTO_LIMIT, LIMIT = 20, 22
# Unasked, enumeration may cost as much as sampling. Asked, it may take some minutes.
_MOST_OPERATIONS = 4e12
# Up to so many rows times columns, and 2 to the so many models, it needs no progress bar.
_QUICK_CELLS, _QUICK_MODELS = 20_000, 15


def solve(problem: Problem, method: str, sampler: str, options: SamplerOptions) -> Solution:
    """``"auto"`` enumerates where that is the quicker, and can be corrected to be as right."""
    _check(problem, method, sampler)
    target, log2_count = glm_target(problem), problem.restricted.log2_count
    asked = method == "laplace"
    if asked or (method == "auto" and sampled.has_laplace(problem) and log2_count <= AUTO_LIMIT):
        slow = target.columns.values.size > _QUICK_CELLS or log2_count > _QUICK_MODELS
        with progress("Scoring models", None, slow and options.shows_progress):
            if solution := _enumerate(problem, target, options, asked):
                return solution
    return sampled.solve(problem, target, options)


def _enumerate(
    problem: Problem, target: GlmTarget, options: SamplerOptions, asked: bool
) -> Solution | None:
    """None if sampling is the better way, and Laplace's method was not ``asked`` for."""
    evidence, budget = LaplaceEvidence(target), _MOST_OPERATIONS
    if not asked and problem.listed is None:
        budget = sampling_cost(evidence)
    least = 2**problem.restricted.log2_count * evidence.cost(1)
    hopeless = not evidence.can_screen and least > budget
    refined = None if hopeless else refine(evidence, budget, options.workers)
    if refined is not None:
        solution = laplace.solve(problem, evidence, refined, options, persist=asked)
        return solution if asked or solution.reliable else None
    if asked:
        raise DataError(
            "Too many models hold some probability for method='laplace' to score them in "
            "minutes. Use method='mcmc', or lower max_size."
        )
    return None


def solution_type(method: str) -> type[Solution]:
    """The class that a saved solution is rebuilt as."""
    return laplace.LaplaceSolution if method == "laplace" else sampled.SampledGlmSolution


def _check(problem: Problem, method: str, sampler: str) -> None:
    family = problem.family.name
    if sampler != "auto":
        raise DataError(
            f"sampler={sampler!r} is for the gaussian family, and this response is {family}. Leave "
            "it out, and pass method='mcmc' to sample."
        )
    if method == "exact":
        raise DataError(
            f"A {family} response has no evidence in closed form, so method='exact' does not "
            "apply. Leave method out, or pass family='gaussian'."
        )
    if method != "laplace":
        return
    if not sampled.has_laplace(problem):
        cause = "family='student'" if problem.family.has_scale else "a grouping"
        raise DataError(f"method='laplace' does not apply to {cause}. Use method='mcmc'.")
    if (log2_count := problem.restricted.log2_count) > LIMIT:
        raise DataError(
            f"method='laplace' lists at most 2^{LIMIT} models, and about 2^{log2_count:.0f} are "
            "allowed. Use method='mcmc', or lower max_size."
        )
