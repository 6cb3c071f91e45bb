"""``bs.select_each``."""

import warnings
from dataclasses import replace
from typing import Any

from bayesift.analysis.each.responses import Analysis, ManyResponses
from bayesift.analysis.each.result import Selections
from bayesift.analysis.each.runs import run_all
from bayesift.data.arguments import Tabular
from bayesift.data.errors import DataError
from bayesift.data.source import listing
from bayesift.inference.chains import SamplerOptions, Seed
from bayesift.inference.convergence import ConvergenceWarning
from bayesift.models.families import Family
from bayesift.models.selection.problem import make_problem
from bayesift.models.variance.choice import Variance, default_variance

_ABOUT_ROWS = {"weights", "trials", "offset", "groups", "time", "space", "covariance"}
_ABOUT_ROWS |= {"dropna", "impute", "auxiliary", "heredity"}
_ABOUT_MODELS = {"noise", "prior", "model_prior", "always", "max_size", "heredity", "models"}


def select_each(
    X: Tabular,
    Y: Tabular,
    *,
    family: str | Family = "auto",
    variance: Variance | None = None,
    method: str = "auto",
    sampler: str = "auto",
    checks: bool = False,
    draws: int = 1000,
    tune: int = 300,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool | None = None,
    **options: Any,
) -> Selections:
    """Find which terms explain each of many responses, on one table of predictors.

    Each response gets what :func:`bayesift.select` would give it. One that fails is marked, and
    stops no other. The same call, made again after an interruption, goes on where it stopped.

    Parameters
    ----------
    X : table or array of shape (n, p)
    Y : table or array of shape (n, responses), or a list of names of columns of X
    family, variance, method, sampler
        As in :func:`bayesift.select`. ``"auto"`` chooses for each response by itself.
    checks : bool, default False
        Whether to check each response's residuals, as a printed fit does. With few candidates
        that takes several times as long as the fits.
    draws, tune, chains, cores, random_seed, progressbar
        As in :func:`bayesift.select`. The responses are shared out among the cores, or among the
        workers that joblib is set to use.
    **options
        The other arguments of :func:`bayesift.select`, but for ``exposure`` and those of survival
        times. They hold for every response. Under ``dropna``, each keeps the rows that it has.

    Returns
    -------
    Selections
        With ``inclusion``, ``credible_sets()``, ``findings()`` and ``false_share()``. Index it by
        a response's name for that one's whole fit.

    Raises
    ------
    DataError
        For bad predictors or arguments, or if no response can be fitted.

    Examples
    --------
    >>> import bayesift as bs
    >>> men = bs.datasets.bodyfat()
    >>> found = bs.select_each(men[["age", "height", "weight"]], men[["wrist", "ankle"]])
    >>> found.inclusion.loc["weight"].round(2).to_dict()
    {'wrist': 1.0, 'ankle': 1.0}
    """
    if unknown := options.keys() - _ABOUT_ROWS - _ABOUT_MODELS:
        raise DataError(f"select_each takes no {listing(sorted(unknown))}.")
    sampling = SamplerOptions(draws, tune, chains, cores, random_seed, progressbar)
    sampling.check_size()
    responses = ManyResponses(X, Y, {k: v for k, v in options.items() if k in _ABOUT_ROWS})
    models = {k: v for k, v in options.items() if k in _ABOUT_MODELS}
    plain = replace(responses.shared, rows=replace(responses.shared.rows, trials=None))
    arguments = models | {"family": family, "variance": default_variance(variance, family)}
    shared = make_problem(plain, family="gaussian", **models)
    answers, analysis = run_all(
        responses, Analysis(shared, method, sampler, sampling, arguments), checks
    )
    if all(answer.error for answer in answers):
        first = responses.Y.columns[0]
        raise DataError(f"No response could be fitted. For {first!r}: {answers[0].error}")
    result = Selections(responses, analysis, answers, checks)
    if not all(answer.converged for answer in answers):
        failed = any(answer.error for answer in answers)
        warnings.warn(result.warnings[0], UserWarning if failed else ConvergenceWarning, 2)
    return result
