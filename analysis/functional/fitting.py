"""From the user's data to a functional fit."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesift.analysis.diagnostics import ConvergenceWarning
from bayesift.analysis.functional.fit import FunctionalFit
from bayesift.analysis.sampling import SamplerOptions
from bayesift.data.curves.predictors import make_predictors
from bayesift.data.errors import DataError
from bayesift.models.families import choose_family
from bayesift.models.functional.priors import NIG
from bayesift.models.functional.settings import make_settings

_OF_THE_DATA = ("covariates", "by", "trials", "offset", "groups", "time", "dropna", "preprocess")


def fit_functional(
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    family: str = "auto",
    options: SamplerOptions | None = None,
    **choices: Any,
) -> FunctionalFit:
    """Do the work of ``bayesift.functional``, whose other arguments are the `choices`."""
    given = {name: choices.pop(name) for name in _OF_THE_DATA if name in choices}
    data, response = make_predictors(X, y, grid, **given)
    coded = choose_family(family, response.to_numpy(), data.rows, str(response.name))
    data, response = (
        replace(data, rows=coded.rows),
        pd.Series(coded.y, response.index, name=response.name),
    )
    published = isinstance(choices.get("prior"), NIG) or choices.get("sampler") == "gibbs"
    if published and data.rows.grouped_by_curves:
        raise DataError(
            "Some rows have identical curves, so they are not independent, and the published prior "
            "and sampler take independent rows. Leave prior and sampler at their defaults, or pass "
            "groups=False if the rows are independent after all."
        )
    settings = make_settings(data, family=coded.family.name, **choices)
    options = options or SamplerOptions()
    if not isinstance(options.random_seed, Integral):
        # A number can be saved, and gives every refit the same start.
        seed = int(np.random.default_rng(options.random_seed).integers(2**63))
        options = replace(options, random_seed=seed)
    fit = FunctionalFit.sample(data, response, settings, options)
    if not fit.converged:
        warnings.warn(fit.warnings[0], ConvergenceWarning, stacklevel=3)
    return fit
