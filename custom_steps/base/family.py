"""What the samplers need to know of a response's family. ``models.families`` supplies it."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

import numpy as np

from bayesift.custom_steps.kernels.likelihood import Likelihood
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows

#: The most events in all. The functional regression works from cross-products, which lose
#: digits sooner.
MOST_FOR_SELECTION, MOST_FOR_CURVES = 1e15, 1e12


@dataclass(frozen=True)
class Parameter:
    """One of a family's own parameters, such as the t's degrees of freedom.

    Parameters
    ----------
    name : str
        Its name in ``idata``, in ``summary()`` and in the PyMC model.
    log_prior : callable
        ``log_prior(value, xp)`` is the log prior density inside the bounds. It takes its
        functions from the module ``xp``, which is NumPy or ``pytensor.tensor``.
    draw : callable
        ``draw(rng)`` is a draw from that prior.
    start : float
        A plausible value, at which searches and PyMC begin.
    scatter : (float, float)
        Each chain begins at a uniform draw from this interval.
    bounds : (float, float), default (0, inf)
        The least and the greatest value, or ``(-inf, inf)`` for a parameter with neither.
    """

    name: str
    log_prior: Callable[[float, ModuleType], float]
    draw: Callable[[np.random.Generator], float]
    start: float
    scatter: tuple[float, float]
    bounds: tuple[float, float] = (0.0, np.inf)


class ResponseFamily(Protocol):
    """The part of ``models.families.Family`` that the samplers use. It is documented there."""

    @property
    def c(self) -> float | None: ...
    @property
    def has_scale(self) -> bool: ...
    @property
    def has_risk_sets(self) -> bool: ...
    @property
    def is_discrete(self) -> bool: ...
    @property
    def is_gaussian(self) -> bool: ...
    @property
    def parameters(self) -> tuple[Parameter, ...]: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def parameter_names(self) -> list[str]: ...
    def likelihood(self, y: np.ndarray, rows: Rows) -> Likelihood: ...
    def n_events(self, y: np.ndarray, trials: np.ndarray) -> float: ...
    def on_link_scale(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray: ...
    def rough_intercept(self, y: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> float: ...
    def working(
        self,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: float,
    ) -> tuple[np.ndarray, np.ndarray]: ...


def check_total(total: float, most: float) -> None:
    """Refuse a response whose ``Family.n_events`` is more than ``most``."""
    if total > most:
        raise DataError(
            f"The response counts {total:.2g} events in all, and this family can take {most:.0e}: "
            "beyond that, rounding error is as large as the sampling error. Use "
            "family='negative-binomial', or fit the logarithms or logits with family='gaussian'."
        )
