"""The PyMC declaration of variable selection."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.held_data import data_proxy
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.custom_steps.selection.part import ZellnerPart
from bayesift.custom_steps.selection.step import ZellnerStep
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.data.rows import Rows
from bayesift.data.tables.inputs import make_table
from bayesift.data.tables.roles import ARGUMENTS
from bayesift.models.distributions import NoiseScale, Operand
from bayesift.models.noise.choice import as_plain_data
from bayesift.models.parts import PartNames, offset_tensor, split_offset
from bayesift.models.response import ResponseModel
from bayesift.models.selection import distributions
from bayesift.models.selection.description import describe
from bayesift.models.selection.distributions import PriorDesign
from bayesift.models.selection.glm import check_glm, glm_target
from bayesift.models.selection.priors import EBGlobal, Mixture, Plugin, Zellner
from bayesift.models.selection.problem import Problem, make_problem, possible_models
from bayesift.models.selection.restricted_prior import indicators

_ABOUT_ROWS = ("weights", "dropna", "impute", *ARGUMENTS)


def zellner(X: Any, y: Any, *, offset: Any = None, **options: Any) -> pm.Model:
    """Return a new PyMC model of which terms explain ``y``.

    ``pm.sample()`` gives it to :class:`~bayesift.custom_steps.ZellnerStep`. Takes the data and
    options of :func:`add_zellner`, which lists the variables.

    Under ``"aic"``, ``"bic"`` and ``"eb-local"``, which have no joint density, the model holds
    only ``gamma`` and a potential.

    Parameters
    ----------
    X, y, offset, **options
        As in :func:`add_zellner`.

    Returns
    -------
    pymc.Model
    """
    return model_of(*_checked(X, y, offset, options))


def model_of(problem: Problem, offset: TensorVariable | None = None) -> pm.Model:
    """A model of its own, whatever model is in context."""
    with pm.Model(model=None) as model:
        declare(problem, offset)
    return model


def add_zellner(
    X: Any, y: Any, *, offset: Any = None, prefix: str = "", **options: Any
) -> TensorVariable:
    """Add variable selection for the response ``y`` to the model in context.

    The free variables are ``gamma`` (by candidate term), ``beta_raw`` (by coefficient),
    ``centred_intercept`` (the linear predictor at the mean of X), ``g`` unless it is fixed, and
    those of the family and the groups: ``sigma``, ``nu``, ``r``, ``rho``, ``phi``, ``range``,
    ``tau`` and ``effects``. ``beta`` is ``beta_raw`` with zeros for the terms that are out, and
    ``intercept`` goes with it. The data are ``X``, ``y_data`` and, where they apply, ``weights``,
    ``trials``, ``offset_data``, ``group_index``, ``time_data``, ``series_index``, ``event_data``,
    ``entry_data`` and ``strata_index``. Places and a covariance are fixed when they are declared.
    An ordinal response adds ``gap_1``, ``gap_2``, ..., the distances between its cut points. A Cox
    model has no ``centred_intercept``, since that is 0.

    Parameters
    ----------
    X, y
        Predictors, (n, p), and a response, (n,); or a formula and a table.
    offset : PyTensor expression, or as in :func:`bayesift.select`, optional
        Added to the linear predictor. An expression may depend on the model's other variables.
    prefix : str, default ""
        ``"a"`` gives the names ``a_gamma``, ``a_beta``, ..., so that parts can share a model.
    **options
        ``family``, ``trials``, ``event``, ``entry``, ``strata``, ``groups``, ``time``, ``space``,
        ``covariance``, ``noise``, ``prior``, ``model_prior``, ``always``, ``max_size``,
        ``heredity``, ``models``, ``weights`` and ``dropna``, as in :func:`bayesift.select`.

    Returns
    -------
    The observed variable, ``y``.
    """
    problem, expression = _checked(X, y, offset, options)
    if not problem.prior.joint:
        raise DataError(
            f"prior={problem.prior.label!r} has no joint density, so it cannot be part of a larger "
            "model. Use 'hyper-g/n', or bs.priors.Zellner(g)."
        )
    return declare(problem, expression, prefix)


def _checked(
    X: Any, y: Any, offset: Any, options: dict[str, Any]
) -> tuple[Problem, TensorVariable | None]:
    """The problem, and the offset if it is an expression."""
    fixed, expression = split_offset(offset)
    about_rows = {name: options.pop(name) for name in _ABOUT_ROWS if name in options}
    heredity = options.get("heredity", "strong")
    table = make_table(X, y, offset=fixed, heredity=heredity, **about_rows)
    return make_problem(table, **options), offset_tensor(expression, len(table.y), table.n_dropped)


def _check_declarable(problem: Problem) -> None:
    prior = problem.prior
    if not problem.family.is_gaussian:
        check_glm(problem)
    if isinstance(prior, EBGlobal):
        raise DataError(
            "prior='eb-global' fits g to the data. Use bs.select(..., prior='eb-global').model, "
            "which is the Zellner model at that g."
        )
    if not prior.joint and problem.noise.dependent:
        raise DataError(
            f"prior={prior.label!r} has no joint density, so it has a PyMC model only for "
            "independent rows. Use 'hyper-g/n', or bs.priors.Zellner(g)."
        )


def declare(
    problem: Problem, offset: TensorVariable | None = None, prefix: str = ""
) -> TensorVariable:
    """Declare a checked problem in the model in context. A refusal leaves the model as it was."""
    _check_declarable(problem)
    table, prior, names = problem.table, problem.prior, PartNames(prefix)
    response = ResponseModel(names, table.y, problem.family, table.rows, table.weights, offset)
    mixed, free, derived = isinstance(prior, Mixture), ["gamma"], []
    if prior.joint:
        intercepts = ["centred_intercept"] * (not problem.family.has_risk_sets)
        free += [*response.variables, "beta_raw", *intercepts, *["g"] * mixed]
        derived += ["beta", "intercept", *["g"] * (not mixed)]
    part = ZellnerPart(
        **response.part_fields(free, {"X": "X"}, derived, "y" if prior.joint else "evidence"),
        step=ZellnerStep,
        prior=prior,
        form=problem.form,
        space=problem.space,
        listed=possible_models(problem),
        centre=problem.centre,
        pseudo_prior_sd=problem.pseudo_prior_sd,
        tolerance=problem.regression.tolerance,
        target_of=partial(_target, problem),
    )
    coords = {"term": problem.free_names, "coefficient": list(table.design.columns)}
    names.add_coords(coords | response.coords, table.y)
    X = pm.Data(names("X"), table.X, dims=(names("obs"), names("coefficient")))
    described = Record("selection", describe(problem))
    described.put_table(replace(table, rows=as_plain_data(table.rows)))
    response.declare_data(part, described)
    held, p = data_proxy(X), len(problem.free)
    start = np.zeros(p) if part.listed is None else indicators(part.listed[:1], p)[0]
    models = distributions.ModelIndicators(part, problem.restricted)
    gamma = response.add("gamma", models, start, ("term",), X=held)
    if not prior.joint:
        design = PriorDesign(part, pt, {**response.data, "X": X})
        y = response.data["y"] - response.total_offset()
        evidence = _log_evidence(design, gamma, y, problem.regression.floor)
        return pm.Potential(names("evidence"), evidence)

    proper = (prior.proper.a, prior.proper.b) if prior.proper else None
    sigma = NoiseScale(proper, distributions.IMPROPER.format("sigma"))
    response.declare(sigma, problem.regression.unit[0] / np.sqrt(len(table.y)))
    design = PriorDesign(part, pt, {**response.given, "X": held})
    if isinstance(prior, Mixture):
        counted = {role: design.given[role] for role in ("X", "trials") if role in design.given}
        mixing = distributions.MixingG(part, prior)
        g = response.add("g", mixing, design.shape(gamma).n + 1, gamma=gamma, **counted)
    else:
        assert isinstance(prior, Zellner)
        g = response.derive("g", pt.mul(prior.value(design.shape(gamma), xp=pt), np.float64(1)))
    given = {**design.given, "gamma": gamma, "scale": response.scale, "g": g}
    zeros, dims = np.zeros(len(part.centre)), ("coefficient",)
    raw = response.add("beta_raw", distributions.Coefficients(part), zeros, dims, **given)
    centred: Operand = np.float64(0)
    if "centred_intercept" in free:
        at_centre = distributions.CentredIntercept(part)
        centred = response.add("centred_intercept", at_centre, response.start(), beta=raw, **given)

    mask = design.mask(gamma)
    # Naming X here lets the priors find it in a graph that leaves the response out.
    beta = response.derive("beta", pt.specify_shape(mask * raw, X.shape[1]), dims)
    intercept = response.derive("intercept", centred - pt.sum(part.centre * beta))
    # An intervention on beta may bring in columns that gamma has not.
    used = (pt.neq(mask, 0) | pt.neq(beta, 0)).nonzero()[0]
    return response.observe(intercept + pt.dot(X[:, used], beta[used]))


def _target(problem: Problem, X: np.ndarray, y: np.ndarray, rows: Rows) -> GlmTarget:
    """The declared problem on the model's present data."""
    return glm_target(replace(problem, table=replace(problem.table, X=X, y=y, rows=rows)))


def _log_evidence(
    design: PriorDesign, gamma: TensorVariable, y: TensorVariable, floor: float
) -> TensorVariable:
    """The score of a prior with no joint density, up to a constant."""
    prior, form, shape = design.part.prior, design.part.form, design.shape(gamma)
    assert isinstance(prior, Plugin)
    fit, from_prior = design.factor(gamma, y), design.factor(gamma, y - design.prior_mean())
    a = pt.maximum(fit.beyond, floor * (fit.beyond + pt.sum(fit.along**2)))
    b = pt.sum(from_prior.along[0 if form.intercept_inside else form.base - 1 :] ** 2)
    if form.intercept_inside:
        b += from_prior.total * from_prior.means[-1] ** 2
    if form.proper:
        shape_a, scale_b, m0, v0 = form.proper
        gap = fit.total * (fit.means[-1] - m0) ** 2 + pt.sum(fit.along[: form.base - 1] ** 2)
        a += 2 * scale_b + gap / (1 + v0 * fit.total)
        shape = shape._replace(power=shape.n + 2 * shape_a)
    score = prior.log_evidence(shape, b / a, pt) - shape.power / 2 * pt.log(a + b)
    return pt.switch(fit.independent, score, -np.inf)
