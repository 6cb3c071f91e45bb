"""``bs.select``."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayesift.analysis.prediction import RowData
from bayesift.analysis.selection.fit import SelectionFit, fit_selection
from bayesift.data.arguments import Tabular
from bayesift.data.errors import DataError
from bayesift.data.proximity.relatedness import Covariance
from bayesift.data.tables.inputs import make_table
from bayesift.inference.chains import SamplerOptions
from bayesift.models.families import Family
from bayesift.models.noise import Noise
from bayesift.models.selection.listed import Models, Terms
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import Prior
from bayesift.models.variance.choice import Variance, default_variance


def select(
    X: Tabular | str,
    y: Tabular | None = None,
    *,
    data: Tabular | None = None,
    family: str | Family = "auto",
    variance: Variance | None = None,
    trials: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    event: RowData = None,
    entry: RowData = None,
    strata: RowData = None,
    groups: RowData = None,
    time: RowData = None,
    space: RowData = None,
    covariance: Covariance | None = None,
    noise: Noise | None = None,
    prior: Prior | str = "hyper-g/n",
    model_prior: ModelPrior | str | None = None,
    method: str = "auto",
    exposure: Terms | None = None,
    always: Terms | None = None,
    max_size: int | None = None,
    heredity: str = "strong",
    models: Models | None = None,
    weights: ArrayLike | None = None,
    dropna: bool = False,
    impute: bool = False,
    auxiliary: str | Sequence[str] | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    tune: int = 300,
    chains: int = 4,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool | None = None,
) -> SelectionFit:
    """Find which terms explain a response, with posterior probabilities.

    Parameters
    ----------
    X, y
        A formula and a table, as in ``select("y ~ a + b", data)``; or the predictors, (n, p), and
        the response, (n,), as arrays or pandas objects. In place of the table or the predictors,
        a list of completed ones is pooled.
    data : table, optional
        The formula's table, by name.
    family : str or Family, default "auto"
        ``"gaussian"``, ``"student"``, ``"bernoulli"``, ``"binomial"``, ``"poisson"``,
        ``"negative-binomial"``, ``"gamma"``, ``"ordinal"`` or ``"cox"``. ``"auto"`` is Cox for
        survival times, binomial with ``trials``, Bernoulli for two values, ordinal for ordered
        classes or a short scale of whole numbers, negative binomial for counts that have an offset
        or whose commonest value is 0, and otherwise Gaussian. Your own subclasses
        ``bayesift.models.families.Family``.
    variance : "auto", "constant" or list of str, optional
        Whether a Gaussian response's noise may be unequal. ``"auto"`` learns what it depends on,
        if the evidence is decisive. It is the default if ``family`` is ``"auto"``. Or name the
        terms that it depends on, with ``"mean"`` for the fitted mean.
    trials, offset : array of shape (n,), number or column name, optional
        The number of trials in each row, and a known term of the linear predictor.
    event, entry : array of shape (n,) or column name, optional
        For survival times y: whether each is an event or is censored, and the time at which the
        row came at risk, if that was late. A formula has ``Surv(entry, y, event)``.
    strata : array of shape (n,) or column name, optional
        Labels of the rows that share a baseline hazard or, for a response of two values, of the
        matched sets. A formula has ``strata(centre)``.
    groups, time : array of shape (n,) or column name, optional
        What ``(1 | site)`` and ``ar(year)`` are in a formula: labels of rows that share an effect,
        and the times of serially correlated rows.
    space : array of shape (n, 2), or column names, optional
        What ``space(x, y)`` is in a formula: the coordinates of Gaussian rows that are alike when
        close. Columns named as longitude and latitude are degrees on the globe.
    covariance : square matrix, or {column: matrix}, optional
        How related Gaussian rows are, from a phylogeny or from genotypes. A labelled matrix is
        matched to the column's labels or to the index, and an array by position.
    noise : Noise, optional
        A correlation of your own between Gaussian rows, in place of those above: an instance
        of a subclass of ``bayesift.models.noise.Noise``.
    prior : str or prior object, default "hyper-g/n"
        ``"hyper-g/n"``, ``"hyper-g"``, ``"zellner-siow"``, ``"robust"``, ``"jeffreys"``,
        ``"unit-information"``, ``"ric"``, ``"bric"``, ``"eb-local"``, ``"eb-global"``, ``"aic"``,
        ``"bic"``, or an object such as ``bs.priors.HyperG(a=4)``.
    model_prior : str or model prior object, optional
        ``"beta-binomial"``, ``"uniform"``, or an object such as ``bs.priors.Bernoulli(tau)``. By
        default it is the beta-binomial, which above 128 candidates expects 5 of them. Listed
        ``models`` have equal odds by default.
    method : {"auto", "exact", "laplace", "mcmc"}, default "auto"
        ``"auto"`` is exact when ``models`` is given or at most 2²⁵ models are allowed, unless a
        ``sampler`` is named. Other families than the Gaussian are enumerated by ``"laplace"``.
    exposure : str or list of str, optional
        The term whose effect is wanted, or several. It is in every model, and so is each term that
        predicts it, which keeps weak confounders from biasing it.
    always : list of str, optional
        Terms in every model. They are treated like the intercept, and the model prior does not
        count them.
    max_size : int, optional
        The most candidate terms in a model. By default there is no limit, unless the full model
        would leave fewer than 2 residual degrees of freedom. Then a model's columns may number at
        most half of those that the intercept and ``always`` leave.
    heredity : {"strong", "none"}, default "strong"
        Whether an interaction needs those of its parents that are in the formula.
    models : list or dict, optional
        The only models to compare, each a list of terms or a formula. A dict gives them names.
    weights : array of shape (n,) or column name, optional
        Precisions: row i has variance σ²/wᵢ.
    dropna : bool, default False
        Drop incomplete rows, and report how many, in place of an error.
    impute : bool, default False
        Draw the missing predictors with the rest of the posterior, as missing at random. Only rows
        that lack the response, or a weight, offset, group, time or place, are dropped.
    auxiliary : list of str, optional
        Columns that are no predictors, and only help to impute.
    sampler : {"auto", "collapsed", "wide", "gibbs"}, default "auto"
        See :class:`bayesift.custom_steps.ZellnerStep`.
    draws, tune, chains, cores, random_seed, progressbar
        As in ``pm.sample``, but by default on every core, and with a progress bar only on a
        terminal or in a notebook. An exact fit's ``idata`` has ``chains`` × ``draws`` draws.

    Returns
    -------
    SelectionFit
        Inclusion probabilities, credible sets, coefficients, predictions and plots.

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
    table = make_table(
        X,
        second,
        weights=weights,
        trials=trials,
        offset=offset,
        event=event,
        entry=entry,
        strata=strata,
        groups=groups,
        time=time,
        space=space,
        covariance=covariance,
        dropna=dropna,
        impute=impute,
        auxiliary=auxiliary,
        heredity=heredity,
    )
    return fit_selection(
        table,
        family=family,
        variance=default_variance(variance, family),
        noise=noise,
        prior=prior,
        model_prior=model_prior,
        method=method,
        exposure=exposure,
        always=always,
        max_size=max_size,
        heredity=heredity,
        models=models,
        sampler=sampler,
        options=options,
    )
