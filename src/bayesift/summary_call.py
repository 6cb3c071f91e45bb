"""``bs.select_summary``."""

import warnings
from typing import Literal, cast

from numpy.typing import ArrayLike

from bayesift.analysis.selection.fit import SelectionFit, fit_selection
from bayesift.data.arguments import check_choice, check_count
from bayesift.data.tables.marginals import read_marginals
from bayesift.inference.chains import SamplerOptions, Seed
from bayesift.inference.selection.summary_statistics.table import summary_table
from bayesift.models.selection.listed import Models, Terms
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import Prior


def select_summary(
    z: ArrayLike | None = None,
    R: ArrayLike | None = None,
    n: ArrayLike | None = None,
    *,
    bhat: ArrayLike | None = None,
    se: ArrayLike | None = None,
    var_y: float = 1.0,
    reference: Literal["auto", "same"] | int = "auto",
    prior: Prior | str = "hyper-g/n",
    model_prior: ModelPrior | str | None = None,
    method: str = "auto",
    always: Terms | None = None,
    max_size: int | None = None,
    models: Models | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    tune: int = 300,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool | None = None,
) -> SelectionFit:
    """Select variables from each one's own regression and their correlations, with no rows.

    Parameters
    ----------
    z : array or Series of shape (p,)
        Each column's t statistic in the regression of the response on it alone.
    R : array or DataFrame of shape (p, p)
        The columns' signed correlations. Names, where there are any, are matched, and variables
        that have no score are left out.
    n : float, or array or Series of shape (p,)
        The number of rows behind all the scores, or behind each.
    bhat, se : array or Series of shape (p,), optional
        In place of ``z``, those regressions' slopes and standard errors; one ``se`` may stand for
        all. Coefficients are then in the data's units. From ``z`` they are per standard deviation
        of a column. With a single ``n``, scores from fewer rows are known by their ``se``.
    var_y : float, default 1
        The response's variance, which sets the unit of σ, and with ``z`` of the coefficients.
    reference : {"auto", "same"} or int, default "auto"
        Where R comes from: the ``"same"`` rows as the scores, or so many other rows. ``"auto"``
        takes it for the same unless the scores show otherwise.
    prior, model_prior, method, always, max_size, models, sampler
        As in :func:`bayesift.select`. The prior may not involve the intercept.
    draws, tune, chains, cores, random_seed, progressbar
        As in :func:`bayesift.select`.

    Returns
    -------
    SelectionFit
        The fit that the centred rows would give. What needs the rows themselves, such as residuals
        or cross-validation, is refused. Reversed signs, scores that their neighbours contradict,
        and an R that is indefinite or from other rows, are allowed for. The fit's ``warnings`` or
        ``notes`` name the columns, and ``expected_scores()`` shows them.

    Raises
    ------
    DataError
        For bad input, such as squared correlations or many wrong signs.

    Examples
    --------
    >>> import bayesift as bs
    >>> bs.select_summary([9.0, 4.4, 0.3], [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]], 5000).median_model
    ('x0',)
    """
    if isinstance(reference, str):
        check_choice("reference, unless it is a number of rows,", reference, ["auto", "same"])
    else:
        check_count("reference", reference, 2)
    options = SamplerOptions(draws, tune, chains, cores, random_seed, progressbar)
    table = summary_table(read_marginals(z, R, n, bhat, se, var_y), reference)
    for sentence in cast(list[str], table.rows.recipe["warnings"]):
        warnings.warn(sentence, stacklevel=2)
    return fit_selection(
        table,
        family="gaussian",
        prior=prior,
        model_prior=model_prior,
        method=method,
        always=always,
        max_size=max_size,
        models=models,
        sampler=sampler,
        options=options,
    )
