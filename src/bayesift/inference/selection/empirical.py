"""The one g that maximises the evidence averaged over all models."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.inference.selection.engines.exact import ExactEngine, GaussianEngine
from bayesift.inference.selection.posterior import Engine
from bayesift.inference.selection.states import Sample
from bayesift.inference.selection.tally import log_sum
from bayesift.models.selection.priors import NO_SIGNAL, HyperG, Zellner, log_evidence_given_g
from bayesift.models.selection.problem import Problem


def at_best_g(engine: Engine) -> Engine:
    """The same engine, for the Zellner prior at the g that the data favour.

    The search is in x = log(1 + g), first on a pilot fit under hyper-g and then, if exact, exactly.
    """
    problem, options, kind = engine.problem, engine.options, type(engine)
    form = {key: getattr(problem.prior, key) for key in ("mean", "intercept_inside", "proper")}

    def at(x: float) -> Problem:
        return problem.under(Zellner(max(float(np.expm1(x)), NO_SIGNAL), **form))

    def log_total(x: float) -> float:
        return ExactEngine(at(x), options).enumeration.log_ins()[-1]

    pilot = kind(problem.under(HyperG(**form)), options, engine.sampler)
    assert isinstance(pilot, GaussianEngine)
    x = _pilot_best(pilot.models.evidence, pilot.run().sample)
    if engine.method == "exact":
        x = _refine(log_total, x)
    seed = (options.random_seed + 1) % 2**53
    return kind(at(x), replace(options, random_seed=seed), engine.sampler)


def _pilot_best(evidence: Evidence, sample: Sample) -> float:
    """The evidence at g, over the pilot's, is the pilot's posterior mean of each model's ratio."""
    fits = evidence.fit(sample.models[sample.weight > 0], solve=False)
    shape = evidence.table.shapes._replace(size=evidence.table.shapes.size[fits.size])
    odds = fits.b / fits.a
    start = np.log(sample.weight[sample.weight > 0]) - fits.log_evidence
    start -= evidence.scores().half_power * np.log(fits.a + fits.b)
    start[np.isinf(start)] = -np.inf

    def gain(x: float) -> float:
        return float(log_sum(start + log_evidence_given_g(shape, odds, np.expm1(x))))

    grid = np.arange(0, np.log1p(odds.max() * shape.power) + 1, 0.25)
    return _maximise(gain, grid[np.argmax([gain(x) for x in grid])], 0.25)


def _maximise(function: Callable[[float], float], near: float, reach: float) -> float:
    bounds = max(near - reach, 0), near + reach
    found = minimize_scalar(lambda x: -function(x), bounds=bounds, options={"xatol": 1e-4})
    return 0.0 if function(0.0) >= -found.fun - 1e-10 else float(found.x)


def _refine(function: Callable[[float], float], near: float) -> float:
    """A search finds a flat top to half the digits, and one Newton step finds the rest."""
    x, h = _maximise(function, near, 0.5), 1e-3
    while abs(x - near) > 0.49 and x > 0:
        near, x = x, _maximise(function, x, 0.5)
    if x <= h:
        return x
    low, middle, high = (function(x + step) for step in (-h, 0, h))
    bend = low - 2 * middle + high
    return x + float(np.clip(h * (low - high) / (2 * bend), -h, h)) if bend < 0 else x
