"""One analysis for every regression, family, noise and engine, and ways to rewrite its data.

The families and the engines are read from the package's own lists, and a family draws its own
response where it can, so a new one is covered as soon as it is listed.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesift as bs
from bayesift.custom_steps.selection.chain import SAMPLERS
from bayesift.inference.selection.dispatch import METHODS
from bayesift.models.families import FAMILIES
from bayesift.models.functional.settings import SAMPLERS as FUNCTIONAL_SAMPLERS

ROWS, NEW_ROWS, POINTS, KIN = 128, 8, 6, 43
NOISES = {
    "independent": {},
    "groups": {"groups": "site"},
    "time": {"time": "day"},
    "both": {"groups": "site", "time": "day"},
    "space": {"space": ["east", "north"]},
    "relatives": {},
}
ENGINES = {
    "selection": [{"method": method} for method in METHODS if method != "auto"]
    + [{"sampler": sampler} for sampler in SAMPLERS if sampler != "auto"],
    "functional": [{"sampler": sampler} for sampler in FUNCTIONAL_SAMPLERS],
}


@dataclass(frozen=True)
class Spelling:
    """One way to write the same data down."""

    #: Added to every number that is a predictor, after multiplying it by ``unit``.
    origin: float = 0.0
    unit: float = 1.0
    #: Other words for the classes, levels and groups, and dates for the times.
    relabelled: bool = False
    #: The rows, the columns, the grid and the groups' labels in another order.
    reordered: bool = False


class Case(NamedTuple):
    regression: str
    family: str
    noise: str
    engine: tuple[str, str]

    def __str__(self):
        return "-".join([*self[:3], self.engine[1]])


CASES = [
    Case(regression, family, noise, *engine.items())
    for regression, engines in ENGINES.items()
    for family, noise, engine in product(FAMILIES, NOISES, engines)
    # A selection's samplers differ only in how they update γ, which no noise changes.
    if (regression, *engine) != ("selection", "sampler") or noise == "independent"
]
CURVE = list(range(POINTS))


def must_run(case):
    """Whether a refusal would be a fault: every family has a sampler, with or without groups."""
    general = case.engine in [("method", "mcmc"), ("sampler", "collapsed")]
    if case.family == "gaussian":
        return general or case.engine == ("method", "exact")
    if case.engine == ("method", "laplace"):
        return case.noise == "independent" and not FAMILIES[case.family].has_scale
    general &= (case.regression, case.engine[0]) != ("selection", "sampler")
    return general and case.noise in ("independent", "groups")


def site_label(number, spelling):
    number = 7 - number if spelling.reordered else number
    return f"plot {number}é" if spelling.relabelled else number


def _response(family, rng, trials, eta):
    """Its columns. Survival times are tied, censored, entered late and in two strata."""
    sets = np.arange(len(eta)) // 2
    if family == "cox":
        time, end = rng.exponential(np.exp(-eta)), rng.exponential(2.0, len(eta))
        y = np.ceil(8 * np.minimum(time, end)) + 2
        return {
            "y": y,
            "event": 1 * (time < end),
            "entry": rng.integers(3, size=len(y)),
            "strata": sets % 2,
        }
    if family == "conditional-logistic":
        first = pd.Series(rng.gumbel(eta / 2)).groupby(sets).rank(ascending=False) == 1
        return {"y": 1 * first, "strata": sets}
    if family == "ordinal":
        return {"y": 1 + np.digitize(rng.logistic(eta), [-1, 0.5, 2])}
    return {"y": FAMILIES[family].draw(rng, trials, eta, [3.0], 1.0)}


def table(case, spelling):
    """The rows to fit, then new ones. Only `a`, or two points of the curve, and `kept` act."""
    rng, n = np.random.default_rng(0), ROWS + NEW_ROWS
    # On a grid of 1/64, a change of origin rounds nothing.
    numbers = np.round(64 * rng.normal(size=(n, 4 + POINTS))) / 64
    data = pd.DataFrame(numbers, columns=["a", "b", "c", "kept", *CURVE])
    level, site = rng.integers(3, size=n), np.arange(n) % 8
    effect = data["a"] if case.regression == "selection" else data[[2, 3]].sum(axis=1)
    eta = 0.5 + 1.25 * effect + 0.3 * data["kept"]
    eta += 0.5 * rng.normal(size=8)[site] * ("groups" in NOISES[case.noise])
    data["offset"], data["trials"] = rng.normal(0, 0.2, n), 1 + 2 * (case.family == "binomial")
    eta = (eta + data["offset"]).to_numpy()
    data = data.assign(**_response(case.family, rng, data["trials"].to_numpy(), eta))

    predictors = ["a", "b", "c", "kept", *CURVE]
    data[predictors] = spelling.unit * data[predictors] + spelling.origin
    data["f"] = np.array(["p¹", "q¹", "r¹"] if spelling.relabelled else ["p", "q", "r"])[level]
    data["site"], data["day"] = [site_label(s, spelling) for s in site], np.arange(n)
    place = np.random.default_rng(1).integers(64, size=(n // 2, 2))[np.arange(n) % (n // 2)]
    data[["east", "north"]] = place[:, :: -1 if spelling.reordered else 1] + spelling.origin
    data["kin"] = [site_label(k, spelling) for k in np.arange(n) % KIN]
    if spelling.relabelled:
        data["day"] = pd.Timestamp("2024-02-20") + pd.to_timedelta(7 * data["day"], "D")
        if FAMILIES[case.family].is_binary:
            data["y"] = pd.Categorical(np.where(data["y"], "case", "control"))
        if case.family == "ordinal":
            data["y"] = pd.Categorical(data["y"].map("{}¹".format), ordered=True)
        if case.family == "cox":
            data["event"] = np.where(data["event"], "died", "alive")
            data["strata"] = data["strata"].map("ward {}".format)
    old, new = data[:ROWS], data[ROWS:]
    if spelling.reordered:
        old, new = old.iloc[rng.permutation(ROWS), ::-1], new.iloc[::-1, ::-1]
    return old, new


def _arguments(case, data):
    """The predictors of some rows, and what else is known of them."""
    roles = NOISES[case.noise] | {"offset": "offset"}
    roles |= {"trials": "trials"} if case.family == "binomial" else {}
    arguments = {argument: data[column] for argument, column in roles.items()}
    kin = ["kin"] * (case.noise == "relatives")
    if case.regression == "selection":
        return data[[c for c in data if c in ("a", "b", "c", "f", "kept", *kin)]], arguments
    covariates = data[[c for c in data if c in ("b", "f", "kept", *kin)]]
    return data[[c for c in data if c in CURVE]], arguments | {"covariates": covariates}


def fit(case, spelling, **sampling):
    """The fit, and the arguments that ask it about the new rows."""
    old, new = table(case, spelling)
    X, arguments = _arguments(case, old)
    arguments |= {role: old[role] for role in ("event", "entry", "strata") if role in old}
    arguments |= {"family": case.family, "cores": 1, **dict([case.engine]), **sampling}
    if case.noise == "relatives":
        labels = [site_label(k, spelling) for k in range(KIN)]
        genes = np.random.default_rng(2).normal(size=(KIN, 9))
        K = pd.DataFrame(spelling.unit * genes @ genes.T, labels, labels)
        arguments["covariance"] = {"kin": K.iloc[::-1] if spelling.reordered else K}
    asked = (*_arguments(case, new), new.get("strata"))
    if case.regression == "selection":
        return bs.select(X, old["y"], always=["kept"], **arguments), asked
    return bs.functional(X, old["y"], select=["b"], **arguments), asked
