"""From the user's data to a functional fit."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from bayesift.analysis.functional.fit import FunctionalFit
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.convergence import ConvergenceWarning
from bayesift.models.functional.arguments import read_arguments


def fit_functional(
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    options: SamplerOptions | None = None,
    **choices: Any,
) -> FunctionalFit:
    """Do the work of ``bayesift.functional``, whose other arguments are the `choices`."""
    data, response, settings = read_arguments(X, y, grid, **choices)
    options = options or SamplerOptions()
    options.check_size()
    if not isinstance(options.random_seed, Integral):
        # A number can be saved, and gives every refit the same start.
        seed = int(np.random.default_rng(options.random_seed).integers(2**63))
        options = replace(options, random_seed=seed)
    fit = FunctionalFit._sample(data, response, settings, options)
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=3)
    return fit
