"""The priors of both models. See docs/guides/priors.md for how to choose one."""

from bayesift.models.functional.priors import NIG, Adaptive, Region
from bayesift.models.selection.model_priors import (
    Bernoulli,
    BetaBinomial,
    ModelPrior,
    SizeWeights,
    TruncatedPoisson,
)
from bayesift.models.selection.priors import (
    AIC,
    BIC,
    EBGlobal,
    EBLocal,
    HyperG,
    HyperGN,
    Jeffreys,
    Mixture,
    Prior,
    Proper,
    Robust,
    Zellner,
    ZellnerSiow,
)

__all__ = [
    "AIC",
    "BIC",
    "NIG",
    "Adaptive",
    "Bernoulli",
    "BetaBinomial",
    "EBGlobal",
    "EBLocal",
    "HyperG",
    "HyperGN",
    "Jeffreys",
    "Mixture",
    "ModelPrior",
    "Prior",
    "Proper",
    "Region",
    "Robust",
    "SizeWeights",
    "TruncatedPoisson",
    "Zellner",
    "ZellnerSiow",
]
