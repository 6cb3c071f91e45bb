"""``bayesift.functional``."""

from typing import Any

from bayesift.analysis.functional.fit import FunctionalFit
from bayesift.analysis.functional.run import fit_functional
from bayesift.analysis.sampling import SamplerOptions


def functional(
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    covariates: Any = None,
    select: Any = False,
    by: Any = None,
    regions: Any = None,
    n_intervals: Any = "auto",
    max_half_width: Any = None,
    prior: Any = None,
    sampler: str = "collapsed",
    draws: int = 1000,
    tune: int = 500,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool | None = None,
) -> FunctionalFit:
    """Find which stretches of a curve explain a response.

    The model is y = intercept + ∫ X(t) β(t) dt + noise, where β is a sum of a few intervals, each
    with its own height, and is zero elsewhere.

    Parameters
    ----------
    X : array or DataFrame of shape (n, T), the result of ``recorded``, or a dict of those by name
        A row for each curve.
    y : array of shape (n,), or the name of a column of X
    grid : sequence of T numbers or dates, or a dict of those by name, optional
        Ascending or descending, even or not. By default the headers of X, or 0, 1, ...
    covariates : table of n rows, optional
        Numbers and categories.
    select : bool, or names of covariates, default False
        The covariates that the data may leave out. The others are in every model.
    by : array of shape (n,), or the name of a column of `covariates`, optional
        A category. Each level gets its own intercept and a sparse departure from the shared β.
    regions : list of ``priors.Region``, or a dict of those by curve, optional
        Beliefs about where the effect lies. A tuple (start, end, strength, sign) also serves.
    n_intervals : "auto" or int, or a dict of those by curve, default "auto"
        "auto" learns the number, which may be zero. Under ``priors.NIG`` it means 3, unless the
        prior's arrays say otherwise.
    max_half_width : float, or a dict by curve, optional
        In the units of t, or days. No limit by default; a quarter of the domain under ``NIG``.
    prior : ``priors.Adaptive`` or ``priors.NIG``, optional
        By default ``Adaptive()``, or ``NIG()`` for the Gibbs sampler.
    sampler : {"collapsed", "gibbs"}, default "collapsed"
        "gibbs" is the published sampler.
    draws, tune, chains : int, default 1000, 500 and 4
    cores : int, optional
        By default all. The result does not depend on it.
    random_seed : int or Generator, optional
    progressbar : bool, optional
        By default a bar shows only on a terminal or in a notebook.

    Raises
    ------
    DataError
        Before any sampling, if the input cannot be analysed.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesift as bs
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> y = X[:, 10:15].sum(axis=1) + rng.normal(scale=0.3, size=100)
    >>> fit = bs.functional(X, y, random_seed=0)
    >>> fit.intervals().round(1)
       start  end  height  probability
    0     10   14     1.0          1.0
    """
    return fit_functional(
        X,
        y,
        grid,
        covariates=covariates,
        by=by,
        options=SamplerOptions(draws, tune, chains, cores, random_seed, progressbar),
        select=select,
        regions=regions,
        n_intervals=n_intervals,
        max_half_width=max_half_width,
        prior=prior,
        sampler=sampler,
    )
