"""``bayesift.functional``."""

from collections.abc import Hashable, Mapping, Sequence

from numpy.typing import ArrayLike

from bayesift.analysis.functional.fit import FunctionalFit, fit_functional
from bayesift.analysis.functional.prediction import CurveInput
from bayesift.analysis.prediction import RowData
from bayesift.data.arguments import Tabular
from bayesift.data.proximity.relatedness import Covariance
from bayesift.inference.chains import SamplerOptions, Seed
from bayesift.models.families import Family
from bayesift.models.functional.priors import NIG, Adaptive
from bayesift.models.functional.settings import Count, Length, Regions
from bayesift.models.noise import Noise
from bayesift.models.variance.choice import Variance, default_variance


def functional(
    X: CurveInput,
    y: ArrayLike | str,
    grid: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    covariates: Tabular | None = None,
    select: bool | str | Sequence[str] = False,
    by: ArrayLike | Hashable = None,
    regions: Regions | Mapping[str, Regions] | None = None,
    family: str | Family = "auto",
    variance: Variance | None = None,
    trials: RowData = None,
    offset: RowData = None,
    event: RowData = None,
    entry: RowData = None,
    strata: RowData = None,
    groups: RowData = None,
    time: RowData = None,
    space: RowData = None,
    covariance: Covariance | None = None,
    noise: Noise | None = None,
    period: Length | Mapping[str, Length] = None,
    preprocess: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
    dropna: bool = False,
    impute: bool = False,
    auxiliary: str | Sequence[str] | None = None,
    n_intervals: Count | Mapping[str, Count] = "auto",
    max_half_width: Length | Mapping[str, Length] = None,
    prior: Adaptive | NIG | None = None,
    sampler: str = "collapsed",
    draws: int = 1000,
    tune: int = 500,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool | None = None,
) -> FunctionalFit:
    """Find which stretches of a curve explain a response.

    The linear predictor is intercept + ∫ X(t) β(t) dt, where β is a sum of a few intervals, each
    with its own height, and is zero elsewhere. Each point of the grid stands for a cell that
    reaches halfway to its neighbours, and as far outwards at the two ends.

    Parameters
    ----------
    X : array or DataFrame of shape (n, T), the result of ``recorded``, or a dict of those by name
        A row for each curve.
    y : array of shape (n,), or the name of a column of X
    grid : sequence of T numbers or dates, or a dict of those by name, optional
        Ascending or descending, even or not. By default the headers of X, or 0, 1, ...
    covariates : table of n rows, optional
        Numbers and categories. A list of completed tables is pooled.
    select : bool, or names of covariates, default False
        The covariates that the data may leave out. The others are in every model.
    by : array of shape (n,), or the name of a column of `covariates`, optional
        A category. Each level gets its own intercept and a sparse departure from the shared β.
    regions : list of ``priors.Region``, or a dict of those by curve, optional
        Beliefs about where the effect lies. A tuple (start, end, strength, sign) also serves.
    family : str or Family, default "auto"
        As in :func:`bayesift.select`.
    variance : "auto", "constant" or list of str, optional
        Whether a gaussian response's noise may be unequal. "auto" learns what it depends on, if
        the evidence is decisive. It is the default if `family` is "auto". Or name the curves ("X"
        for a lone one) and covariates that it depends on, with "mean" for the fitted mean.
    trials, offset : array of shape (n,), or the name of a column, optional
        The number of trials of a binomial response; a known part of the linear predictor.
    event, entry : array of shape (n,) or column name, optional
        For survival times y: whether each is an event or is censored, and the time at which the
        row came at risk, if that was late.
    strata : array of shape (n,) or column name, optional
        Labels of the rows that share a baseline hazard or, for a response of two values, of the
        matched sets.
    groups : array of shape (n,), the name of a column, a list of those, or False, optional
        Labels of rows that are not independent, such as sites. By default rows whose curves are
        identical are one group, and replicate scans of a sample, with nearly the same curve and
        the same response, are averaged. False makes every row independent.
    time : array of shape (n,), the name of a column, or a pair (time, series), optional
        When each row was observed, for serially correlated noise. Gaussian responses only.
    space : array of shape (n, 2), or column names, optional
        The coordinates of Gaussian rows that are alike when close. Columns named as longitude and
        latitude are degrees on the globe.
    covariance : square matrix, or {column: matrix}, optional
        How related Gaussian rows are, from a phylogeny or from genotypes. A labelled matrix is
        matched to the column's labels or to the index, and an array by position.
    noise : Noise, optional
        A correlation of your own between Gaussian rows, in place of those above: an instance
        of a subclass of ``bayesift.models.noise.Noise``.
    period : float, or a dict by curve, optional
        Closes the domain into a circle of this length, in the units of t, or days.
    preprocess : str or list of str, or a dict by curve, optional
        "snv", "msc", "derivative" or "second-derivative", in order. ``predict`` repeats it.
        "auto" takes the one that best predicts rows left out; see ``fit.preprocessing()``.
    dropna : bool, default False
        Whether to leave out the rows that lack a value, and report how many.
    impute : bool, default False
        Whether to draw the missing covariates with the rest of the posterior, as missing at random.
        Rows that lack anything else are left out.
    auxiliary : list of str, optional
        Columns of `covariates` that stay out of the model, and only help to impute.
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

    Returns
    -------
    FunctionalFit
        Print it for a summary. ``windows()`` is the answer, and ``coefficient()`` the detail.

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
    >>> fit.windows()[["start", "end", "sign", "effect"]].round()
       start  end  sign  effect
    0     10   14     1     5.0
    """
    return fit_functional(
        X,
        y,
        grid,
        covariates=covariates,
        by=by,
        family=family,
        variance=default_variance(variance, family),
        trials=trials,
        offset=offset,
        event=event,
        entry=entry,
        strata=strata,
        groups=groups,
        time=time,
        space=space,
        covariance=covariance,
        noise=noise,
        period=period,
        preprocess=preprocess,
        dropna=dropna,
        impute=impute,
        auxiliary=auxiliary,
        options=SamplerOptions(draws, tune, chains, cores, random_seed, progressbar),
        select=select,
        regions=regions,
        n_intervals=n_intervals,
        max_half_width=max_half_width,
        prior=prior,
        sampler=sampler,
    )
