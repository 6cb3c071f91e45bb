"""``bs.select``."""

from typing import Any

from bayesift.analysis.sampling import SamplerOptions
from bayesift.analysis.selection.fit import SelectionFit
from bayesift.analysis.selection.run import fit_selection
from bayesift.data.errors import DataError
from bayesift.data.tables.inputs import make_table
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import Prior


def select(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    prior: Prior | str = "hyper-g/n",
    model_prior: ModelPrior | str = "beta-binomial",
    method: str = "auto",
    always: Any = None,
    max_size: int | None = None,
    heredity: str = "strong",
    models: Any = None,
    weights: Any = None,
    dropna: bool = False,
    sampler: str = "auto",
    draws: int = 1000,
    tune: int = 300,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool | None = None,
) -> SelectionFit:
    """Find which terms explain a response, with posterior probabilities.

    Parameters
    ----------
    X, y
        A formula and a table, as in ``select("y ~ a + b", data)``; or the predictors, (n, p), and
        the response, (n,), as arrays or pandas objects.
    data : table, optional
        The formula's table, by name.
    prior : str or prior object, default "hyper-g/n"
        ``"hyper-g/n"``, ``"hyper-g"``, ``"zellner-siow"``, ``"robust"``, ``"jeffreys"``,
        ``"unit-information"``, ``"ric"``, ``"bric"``, ``"eb-local"``, ``"eb-global"``, ``"aic"``,
        ``"bic"``, or an object such as ``bs.priors.HyperG(a=4)``.
    model_prior : str or model prior object, default "beta-binomial"
        ``"beta-binomial"``, ``"uniform"``, ``bs.priors.Bernoulli(tau)`` or
        ``bs.priors.BetaBinomial(a, b)``.
    method : {"auto", "exact", "mcmc"}, default "auto"
        ``"auto"`` is exact when ``models`` is given or at most 2²⁵ models are allowed, unless a
        ``sampler`` is named.
    always : list of str, optional
        Terms in every model. They are treated like the intercept, and the model prior does not
        count them.
    max_size : int, optional
        The most candidate terms in a model. By default there is no limit, unless the full model
        would leave fewer than 2 residual degrees of freedom. Then a model's columns may number at
        most half of those that the intercept and ``always`` leave.
    heredity : {"strong", "none"}, default "strong"
        Whether an interaction needs those of its parents that are in the formula.
    models : list of lists of str, optional
        The only models to compare.
    weights : array of shape (n,) or column name, optional
        Precisions: row i has variance σ²/wᵢ.
    dropna : bool, default False
        Drop incomplete rows, and report how many, in place of an error.
    sampler : {"auto", "collapsed", "wide", "gibbs"}, default "auto"
        See :class:`bayesift.custom_steps.ZellnerStep`.
    draws, tune, chains, cores, random_seed, progressbar
        As in ``pm.sample``, but by default on every core, and with a progress bar only on a
        terminal or in a notebook. An exact fit's ``idata`` has ``chains`` × ``draws`` draws.

    Raises
    ------
    DataError
        For bad input, before any long work.

    Examples
    --------
    >>> import bayesift as bs
    >>> bs.select("bodyfat ~ .", bs.datasets.bodyfat()).median_model
    ('weight', 'abdomen', 'wrist')
    """
    if (y is None) == (data is None):
        raise DataError("Give a formula and its data, or predictors X and a response y.")
    options = SamplerOptions(draws, tune, chains, cores, random_seed, progressbar)
    second = data if y is None else y
    return fit_selection(
        make_table(X, second, weights=weights, dropna=dropna, heredity=heredity),
        prior=prior,
        model_prior=model_prior,
        method=method,
        always=always,
        max_size=max_size,
        heredity=heredity,
        models=models,
        sampler=sampler,
        options=options,
    )
