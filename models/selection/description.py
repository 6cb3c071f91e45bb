"""A problem's family, priors and restrictions as plain data, for files and for PyMC's output."""

from dataclasses import asdict
from typing import TypeVar

from bayesift.data.arguments import Json
from bayesift.data.errors import DataError
from bayesift.data.record import subclasses
from bayesift.data.tables.table import Table
from bayesift.models.families import describe_family, family_from
from bayesift.models.proper import Proper
from bayesift.models.selection import model_priors, priors
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import Prior
from bayesift.models.selection.problem import Problem, make_problem

T = TypeVar("T", Prior, ModelPrior)

#: Files hold these names, which therefore never change, whatever becomes of the classes' own.
STABLE_NAMES: dict[str, type[Prior] | type[ModelPrior]] = {
    "Zellner": priors.Zellner,
    "EBLocal": priors.EBLocal,
    "EBGlobal": priors.EBGlobal,
    "AIC": priors.AIC,
    "BIC": priors.BIC,
    "HyperG": priors.HyperG,
    "HyperGN": priors.HyperGN,
    "ZellnerSiow": priors.ZellnerSiow,
    "Robust": priors.Robust,
    "Jeffreys": priors.Jeffreys,
    "Bernoulli": model_priors.Bernoulli,
    "BetaBinomial": model_priors.BetaBinomial,
    "TruncatedPoisson": model_priors.TruncatedPoisson,
    "SizeWeights": model_priors.SizeWeights,
}


def describe(problem: Problem) -> Json:
    """All but the table, in types that JSON holds."""
    return {
        "family": describe_family(problem.family),
        "solved_prior": describe_prior(problem.prior),
        "model_prior": describe_prior(problem.model_prior),
        "restrictions": problem.restrictions,
    }


def problem_from(table: Table, described: Json) -> Problem:
    """Undo :func:`describe`."""
    return make_problem(
        table,
        family=family_from(described["family"]),
        prior=prior_from(Prior, described["solved_prior"]),
        model_prior=prior_from(ModelPrior, described["model_prior"]),
        **described["restrictions"],
    )


def describe_prior(prior: Prior | ModelPrior) -> Json:
    """One of ours goes by its stable name, and the user's own by that of its class."""
    for name, kind in STABLE_NAMES.items():
        if type(prior) is kind:
            return {"class": name, "fields": asdict(prior)}
    return {"class": type(prior).__name__, "fields": asdict(prior), "custom": True}


def prior_from(base: type[T], described: Json) -> T:
    """Undo :func:`describe_prior`. A class of the user's must have been defined already."""
    name, values = described["class"], dict(described["fields"])
    if values.get("proper"):
        values["proper"] = Proper(**values["proper"])
    ours = STABLE_NAMES.values()
    known = {kind.__name__: kind for kind in subclasses(base) if kind not in ours}
    kind = (known if described.get("custom") else known | STABLE_NAMES).get(name)
    if kind is None or not issubclass(kind, base):
        raise DataError(
            f"The fit was made with a prior of class {name!r}, which is not one of bayesift's. "
            "Define or import that class, then load the fit."
        )
    return kind(**values)
