"""A model with a proper prior for each sampler, and the quantities to rank.

The data sets are small and the columns correlated, so that the posterior stays spread over many
models and the prior matters: that is where a wrong move shows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.generic.binary_gibbs import BinaryGibbs
from bayesift.custom_steps.generic.grid_gibbs import GridGibbs
from bayesift.custom_steps.selection.step import ZellnerStep
from bayesift.models.families import Family, Ordinal
from bayesift.models.functional.declaration import add_histogram
from bayesift.models.functional.priors import NIG, Adaptive, Region
from bayesift.models.selection.declaration import add_zellner
from bayesift.models.selection.model_priors import BetaBinomial
from bayesift.models.selection.priors import HyperG, HyperGN, Proper, Robust, ZellnerSiow
from bayesift.studies.functional_regression.designs import curve_covariance
from bayesift.studies.variable_selection.designs import chain_correlation

ROWS = 30
PROPER = Proper(a=3, b=2, intercept_mean=1, intercept_variance=2)
PUBLISHED = NIG(height_variance=16, a=3, b=2, intercept_mean=1, intercept_variance=2)
LOG_LINK = "poisson", "negative-binomial", "gamma"
# On the scale of a link.
LINKED = Proper(intercept_mean=0.5, intercept_variance=0.25)
SITE, YEAR = np.arange(ROWS) % 6, np.arange(ROWS) // 8
TIME = np.arange(ROWS) * 7 % 37
PLACES = np.c_[TIME % 11, TIME % 4]
# The covariance of a random walk, which is singular since some rows share a time.
WALK = np.minimum.outer(TIME // 2, TIME // 2) + 1.0

#: What each family and each noise structure adds to a case. Both methods get them all.
RESPONSES: dict[str, dict[str, Any]] = {
    "student": {"family": "student"},
    "bernoulli": {"family": "bernoulli"},
    "binomial, groups": {"family": "binomial", "trials": 2 + np.arange(ROWS) % 4, "groups": SITE},
    "poisson + NUTS": {"family": "poisson", "offset": True},
    "negative binomial": {"family": "negative-binomial"},
    "gamma": {"family": "gamma"},
    "ordinal, groups": {"family": Ordinal(gap_rate=1), "groups": SITE},
    # Without censoring, the partial likelihood is that of the order of the times.
    "cox, strata and groups": {"family": "cox", "event": True, "strata": YEAR % 2, "groups": SITE},
    "matched sets": {"family": "conditional-logistic", "strata": np.arange(ROWS) // 3},
    "one grouping": {"groups": SITE},
    "time": {"time": TIME},
    "two groupings and time": {"groups": {"site": SITE, "year": YEAR}, "time": TIME},
    "space": {"space": PLACES},
    "covariance and groups": {"covariance": WALK, "groups": SITE},
}


class Case(NamedTuple):
    """The arguments of `calibrate`. With no step, PyMC assigns one, as ``pm.sample`` does."""

    model: pm.Model
    quantities: dict[str, TensorVariable]
    step: BlockedStep | None = None
    thin: int = 2
    tune: int = 50
    keep: Callable[..., bool] | None = None
    draws: int = 50


def _columns(p: int, rng: np.random.Generator) -> np.ndarray:
    return 1 + rng.standard_normal((ROWS, p)) @ np.linalg.cholesky(chain_correlation(p, 0.8)).T


def _offset(X: np.ndarray) -> tuple[TensorVariable, dict[str, TensorVariable]]:
    """Five random effects whose groups follow a column, so that they compete with it."""
    spread = pm.LogNormal("spread", -0.5, 0.3)
    effects = pm.Normal("site", 0, spread, shape=5)
    group = np.argsort(np.argsort(X[:, 0])) * 5 // len(X)
    return effects[group], {"spread": spread, "effect 1": effects[0]}


def _shared_quantities(model: pm.Model) -> dict[str, TensorVariable]:
    """The intercept, and those that the model has of the family's and the noise's parameters."""
    names = (
        "intercept",
        "sigma",
        "nu",
        "r",
        "gap_1",
        "gap_2",
        "rho",
        "rho_site",
        "rho_year",
        "rho_group",
        "range",
        "phi",
        "tau",
    )
    found = {name: model[name] for name in names if name in model}
    return found | ({"group 1": model["effects"][0]} if "effects" in model else {})


def _moderate(y: np.ndarray) -> bool:
    """The priors have heavy tails, and under a log link those give counts past any integer."""
    return bool(np.abs(y).max() < 1e4)


def _response(family: str | Family, rng: np.random.Generator) -> np.ndarray:
    """Any response that the family accepts. Each simulation replaces it."""
    if family in ("gamma", "cox"):
        return rng.exponential(size=ROWS)
    if family == "conditional-logistic":
        return np.arange(ROWS) % 3 == 0
    if isinstance(family, Family):
        return np.arange(ROWS) % 4
    most = {"bernoulli": 2, "binomial": 3, "poisson": 5, "negative-binomial": 5}.get(family)
    return rng.normal(size=ROWS) if most is None else np.arange(ROWS) * 7 % 11 % most


def selection_case(
    sampler: str,
    prior: Any,
    p: int = 8,
    offset: bool = False,
    family: str | Family = "gaussian",
    **rows: Any,
) -> Case:
    """Declare variable selection among `p` columns."""
    rng = np.random.default_rng(0)
    X = _columns(p, rng)
    with pm.Model() as model:
        shift, quantities = _offset(X) if offset else (None, {})
        sizes = BetaBinomial(1, 1 if p < ROWS else p / 2)
        choices: dict[str, Any] = {"model_prior": sizes, "max_size": min(p, 8)}
        y = _response(family, rng)
        add_zellner(X, y, prior=prior, family=family, offset=shift, **choices, **rows)
        step = None if offset else ZellnerStep(sampler=sampler)
    quantities |= _shared_quantities(model) | {"g": model["g"]}
    quantities |= {"size": model["gamma"].sum(), "beta 1": model["beta"][0]}
    quantities["positions"] = pt.dot(model["gamma"], np.arange(p))
    return Case(model, quantities, step, *((6, 150) if offset else (2, 50)))


def functional_case(
    prior: Any,
    offset: bool = False,
    extras: bool = False,
    family: str | Family = "gaussian",
    **options: Any,
) -> Case:
    """Declare functional regression on 16 uneven points."""
    rng = np.random.default_rng(0)
    grid = np.linspace(0, 1, 16) ** 1.3
    X = 0.5 + rng.standard_normal((ROWS, 16)) @ np.linalg.cholesky(curve_covariance(grid)).T
    if extras:
        options |= {"covariates": _columns(2, rng), "select": True, "by": np.arange(ROWS) % 2}
        options["regions"] = [Region(0.2, 0.4, 0.5, sign=1)]
    with pm.Model() as model:
        shift, quantities = _offset(X) if offset else (None, {})
        y = _response(family, rng)
        add_histogram(X, y, grid, prior=prior, family=family, offset=shift, **options)
    beta = model["beta"]
    quantities |= _shared_quantities(model)
    quantities |= {"beta, t 1": beta[0], "beta, t 8": beta[7], "support": pt.neq(beta, 0).sum()}
    if isinstance(prior, Adaptive):
        quantities |= {"intervals": model["active"].sum(), "g": model["g"][0]}
    if extras:
        quantities |= {"slope 1": model["slope"][0], "departure": model["departure"][0].sum()}
    return Case(model, quantities, None, *((6, 150) if offset else (3, 100)))


def logistic_case() -> Case:
    """Declare a logistic spike-and-slab, for `BinaryGibbs` beside NUTS."""
    X = _columns(4, np.random.default_rng(0)) - 1
    with pm.Model() as model:
        gamma, beta = pm.Bernoulli("gamma", 0.4, shape=4), pm.Normal("beta", 0, 1.5, shape=4)
        outcomes = pm.Data("outcomes", np.zeros(ROWS, dtype=int))
        pm.Bernoulli("y", logit_p=pt.dot(X, gamma * beta), observed=outcomes)
        step = BinaryGibbs([gamma], coefficients=[beta])
    return Case(model, {"size": gamma.sum(), "slope 1": (gamma * beta)[0]}, step, 3, 100)


def change_point_case() -> Case:
    """Declare a change point, for `GridGibbs` on a discrete and a continuous variable."""
    with pm.Model() as model:
        change, after = pm.DiscreteUniform("change", 0, ROWS - 1), pm.Uniform("after", 0, 6)
        counts = pm.Data("counts", np.ones(ROWS, dtype=int))
        pm.Poisson("y", pt.where(np.arange(ROWS) < change, 3.0, after), observed=counts)
        step = GridGibbs([change, after], grid={"after": 6 * np.linspace(0, 1, 25) ** 2})
    return Case(model, {"change": change, "rate": after}, step, 3, 20)


CASES: dict[str, Callable[[], Case]] = {
    "selection, gibbs": partial(selection_case, "gibbs", ZellnerSiow(proper=PROPER)),
    "selection, collapsed": partial(selection_case, "collapsed", HyperGN(proper=PROPER)),
    "selection, wide": partial(selection_case, "wide", Robust(proper=PROPER), p=300),
    "add_zellner + NUTS": partial(selection_case, "auto", HyperG(proper=PROPER), offset=True),
    "functional, gibbs": partial(functional_case, PUBLISHED, sampler="gibbs", n_intervals=2),
    "functional, collapsed, NIG": partial(functional_case, PUBLISHED, n_intervals=2),
    "functional, collapsed": partial(functional_case, Adaptive(0.2, proper=PROPER)),
    "functional, all options": partial(functional_case, Adaptive(proper=PROPER), extras=True),
    "add_histogram + NUTS": partial(functional_case, Adaptive(0.2, proper=PROPER), offset=True),
    "BinaryGibbs + NUTS": logistic_case,
    "GridGibbs": change_point_case,
}


def response_case(method: str, name: str) -> Case:
    """Declare one of ``RESPONSES`` for one method. There are many, so their chains are short."""
    options = RESPONSES[name]
    proper = PROPER if options.get("family", "student") == "student" else LINKED
    if method == "selection":
        case = selection_case("auto", HyperGN(proper=proper), p=5, **options)
    else:
        case = functional_case(Adaptive(0.2, proper=proper), **options)
    thin, tune = (6, 60) if options.get("offset") else (4, 40) if "family" in options else (2, 15)
    if options.get("family") == "cox":
        # The prior often puts the groups far apart, and they then move slowly.
        thin, tune = 20, 200
    # A selection's step moves the noise's parameters once in four draws.
    if {"space", "covariance"} & set(options) or (
        method == "selection" and "family" not in options
    ):
        thin, tune = 8, 80
    keep = _moderate if options.get("family") in LOG_LINK else None
    return case._replace(thin=thin, tune=tune, keep=keep, draws=15)


CASES |= {
    f"{method}, {name}": partial(response_case, method, name)
    for method in ("selection", "functional")
    for name in RESPONSES
}
