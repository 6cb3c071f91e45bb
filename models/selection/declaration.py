"""The PyMC declaration of variable selection."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesift.custom_steps.base.response import Response
from bayesift.custom_steps.base.variables import Law, part_variable
from bayesift.custom_steps.selection.step import ZellnerPart
from bayesift.data.errors import DataError
from bayesift.data.tables.inputs import make_table
from bayesift.models.parts import PartNames, claim_response, offset_tensor
from bayesift.models.selection import laws
from bayesift.models.selection.priors import EBGlobal, Mixture, Plugin
from bayesift.models.selection.problem import (
    Problem,
    make_problem,
    possible_models,
)


def zellner(X: Any, y: Any, **options: Any) -> pm.Model:
    """A PyMC model of which terms explain ``y``.

    ``pm.sample()`` gives it to :class:`~bayesift.custom_steps.ZellnerStep`. Takes the data and
    options of :func:`add_zellner`, which lists the variables.

    Under ``"aic"``, ``"bic"`` and ``"eb-local"``, which have no joint density, the model holds
    only ``gamma`` and a potential.
    """
    return model_of(_problem(X, y, **options))


def model_of(problem: Problem) -> pm.Model:
    """A model of its own, whatever model is in context."""
    with pm.Model(model=None) as model:
        declare(problem)
    return model


def add_zellner(X: Any, y: Any, *, offset: Any = None, prefix: str = "", **options: Any) -> Any:
    """Add variable selection for the response ``y`` to the model in context.

    The free variables are ``gamma`` (by candidate term), ``beta_raw`` (by coefficient),
    ``centred_intercept`` (the mean response at the mean of X), ``sigma`` and, unless it is fixed,
    ``g``. ``beta`` is
    ``beta_raw`` with zeros for the terms that are out, and ``intercept`` goes with it. The data are
    ``X``, ``y_data`` and, if given, ``weights``, and the observed response is ``y``.

    Parameters
    ----------
    X, y
        Predictors, (n, p), and a response, (n,); or a formula and a table.
    offset : PyTensor expression or array, optional
        Added to the mean of each row. It may depend on the model's other variables.
    prefix : str, default ""
        ``"a"`` gives the names ``a_gamma``, ``a_beta``, ..., so that parts can share a model.
    **options
        ``prior``, ``model_prior``, ``always``, ``max_size``, ``heredity``, ``models``, ``weights``
        and ``dropna``, as in :func:`bayesift.select`.

    Returns
    -------
    The observed variable.
    """
    problem = _problem(X, y, **options)
    if not problem.prior.joint:
        raise DataError(
            f"prior={problem.prior.label!r} has no joint density, so it cannot be part of a larger "
            "model. Use 'hyper-g/n', or bs.priors.Zellner(g)."
        )
    if offset is not None and problem.table.n_dropped:
        raise DataError("dropna cannot drop rows of an offset. Remove the incomplete rows first.")
    return declare(problem, offset, prefix)


def _problem(
    X: Any, y: Any, *, weights: Any = None, dropna: bool = False, **options: Any
) -> Problem:
    heredity = options.get("heredity", "strong")
    table = make_table(X, y, weights=weights, dropna=dropna, heredity=heredity)
    return make_problem(table, **options)


def declare(problem: Problem, offset: Any = None, prefix: str = "") -> Any:
    """Declare a checked problem in the model in context."""
    table, prior, names = problem.table, problem.prior, PartNames(prefix)
    if isinstance(prior, EBGlobal):
        raise DataError(
            "prior='eb-global' fits g to the data. Use bs.select(..., prior='eb-global').model, "
            "which is the Zellner model at that g."
        )
    claim_response(table.y)
    offset = offset_tensor(offset, len(table.y))
    roles = ["gamma", "sigma", "beta_raw", "centred_intercept"] if prior.joint else ["gamma"]
    data = {"X": "X", "y": "y_data"} | ({} if table.weights is None else {"weights": "weights"})
    likelihood = "y" if prior.joint else "evidence"
    regression, n = problem.regression, len(table.y)
    part = ZellnerPart(
        variables=names.full(*roles, *["g"] * isinstance(prior, Mixture)),
        data={role: names.full(name)[name] for role, name in data.items()},
        likelihood=names.full(likelihood)[likelihood],
        prior=prior,
        form=problem.form,
        space=problem.space,
        listed=possible_models(problem),
        centre=problem.centre,
        idle_sd=problem.idle_sd,
    )
    obs, term, column = names("obs"), names("term"), names("coefficient")
    names.model.add_coords({term: problem.free_names, column: list(table.design.columns)})
    X = pm.Data(names("X"), table.X, dims=(obs, column))
    y = pm.Data(names("y_data"), table.y, dims=obs)
    w = None if table.weights is None else pm.Data(names("weights"), table.weights, dims=obs)
    start = regression.y_centre, regression.unit[0] / np.sqrt(n)
    context = laws.Context(part, prior, problem.restricted, X, w, regression.tolerance, start)
    law = laws.ModelLaw(context)
    gamma = part_variable(names("gamma"), part, law, problem.space.log_odds, dims=term)
    if not prior.joint:
        return pm.Potential(names(likelihood), _log_evidence(context, gamma, y, regression.floor))

    sigma = part_variable(names("sigma"), part, laws.SigmaLaw(context), 1.0, positive=True)
    given = [gamma, sigma]
    slopes: Law
    centred: Law
    if isinstance(prior, Mixture):
        given.append(part_variable(names("g"), part, laws.GLaw(context), gamma, positive=True))
        slopes, centred = laws.CoefficientLawGivenG(context), laws.LevelLawGivenG(context)
    else:
        pm.Deterministic(names("g"), pt.as_tensor(context.g((), gamma, pt)))
        slopes, centred = laws.CoefficientLaw(context), laws.LevelLaw(context)
    raw = part_variable(names("beta_raw"), part, slopes, part.idle_sd, *given, dims=column)
    level = part_variable(names("centred_intercept"), part, centred, raw, *given)

    mask = context.mask(gamma, pt)[np.argsort(problem.form.order)]
    beta = pm.Deterministic(names("beta"), mask * raw, dims=column)
    pm.Deterministic(names("intercept"), level - pt.sum(part.centre * beta))
    active = mask.nonzero()[0]
    mean = level + pt.dot(X[:, active] - pt.as_tensor(part.centre)[active], raw[active])
    sd = sigma if w is None else sigma / pt.sqrt(w)
    return Response(names("y"), mean, offset, sd, observed=y, shape=X.shape[0], dims=obs)


def _log_evidence(context: laws.Context, gamma: Any, y: Any, floor: float) -> Any:
    """The score of a prior with no joint density, up to a constant."""
    prior, form = context.prior, context.part.form
    assert isinstance(prior, Plugin)
    w, shape = context.data(pt)[1], context.shape(gamma, pt)
    pull = y - context.prior_mean(pt)
    fit, drawn = context.factor(gamma, y, pt), context.factor(gamma, pull, pt)
    a = pt.maximum(fit.beyond, floor * (fit.beyond + pt.sum(fit.along**2)))
    b = pt.sum(drawn.along[0 if form.intercept_inside else form.base - 1 :] ** 2)
    if form.intercept_inside:
        b += pt.dot(w, pull) ** 2 / w.sum()
    if form.proper:
        shape_a, scale_b, m0, v0 = form.proper
        gap = pt.dot(w, y - m0) ** 2 / w.sum() + pt.sum(fit.along[: form.base - 1] ** 2)
        a += 2 * scale_b + gap / (1 + v0 * w.sum())
        shape = shape._replace(power=shape.n + 2 * shape_a)
    score = prior.log_evidence(shape, b / a, pt) - shape.power / 2 * pt.log(a + b)
    return pt.switch(fit.independent, score, -np.inf)
