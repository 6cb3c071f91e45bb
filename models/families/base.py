"""The class through which both methods reach the likelihood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from bayesift.custom_steps.base.family import Parameter
from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.custom_steps.kernels.all_rows import fill_terms
from bayesift.custom_steps.kernels.links import mean_of_inverse_link
from bayesift.custom_steps.kernels.row_formula import RowFormula, compile_formula
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor

Values = np.ndarray | float

#: In a family without σ, forced-in columns have a g-prior with g at this many times n.
ALWAYS_G = 4.0
# Draws times rows, from which a compiled loop is worth its second of compiling.
_MANY = 1_000_000


class UnseenEffects(NamedTuple):
    """The part of η that stands for the effects of new groups: its value, and its variance."""

    value: Values = 0.0
    variance: Values = 0.0


class CodedResponse(NamedTuple):
    """A response in the numbers that its family reads, such as 0 and 1 for two classes."""

    family: Family
    y: np.ndarray
    rows: Rows


@dataclass(frozen=True)
class Family:
    """How a response depends on the linear predictor η, which includes the offset.

    A subclass gives ``name`` and ``row_formula``, and the methods ``cdf``, ``draw`` and
    ``declare``. The defaults suit a response that is η plus σ times some noise. In the methods,
    ``parameters[j]`` is the value of the family's own parameter j, and all arguments broadcast
    against ``eta``. ``trials`` and ``sigma`` are 1 where the family has none.

    Attributes
    ----------
    name, link : str
        What the printed fit calls the family and its link.
    row_formula : function
        ``row_formula(y, trials, eta, parameters, sigma)`` returns one row's log-likelihood, its
        derivative in η, and a weight: minus the second derivative, or a stand-in for it that is
        never negative. numba compiles it. Our own families give their code in the kernels instead.
    parameters : tuple of Parameter
        The family's own parameters, apart from σ. They must be free of the response's units.
    columns : tuple of str
        What the response holds: ``("y",)``, or ``("y", "trials")`` for outcomes out of some trials.
        Survival times add ``event``, ``entry`` and ``strata``.
    c : float or None
        The g-prior's covariance is g·c·(X'X)⁻¹. None stands for σ², in a family that has a scale.
    link_units, ratio_name : str or None
        What η is called if it is not in the response's units, and a coefficient's exponential.
    is_discrete, is_binary : bool
        Whether the response is whole numbers, and whether it is one of two classes.
    mean_is_probability : bool
        Whether a prediction is the probability of an event.
    is_ordinal, has_risk_sets, has_intercept : bool
        Whether the response is ordered classes, and whether the likelihood is a partial one, which
        compares rows with each other. Neither kind reports an intercept.
    """

    name: ClassVar[str]
    link: ClassVar[str] = "identity"
    row_formula: ClassVar[int | RowFormula]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    columns: ClassVar[tuple[str, ...]] = ("y",)
    c: ClassVar[float | None] = None
    link_units: ClassVar[str | None] = None
    ratio_name: ClassVar[str | None] = None
    is_discrete: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False
    mean_is_probability: ClassVar[bool] = False
    is_ordinal: ClassVar[bool] = False
    has_risk_sets: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True

    @property
    def has_scale(self) -> bool:
        """Whether the response is η plus σ times some noise, so that the link is the identity."""
        return self.c is None

    @property
    def is_gaussian(self) -> bool:
        """Whether the evidence has a closed form, and rows may have weights or correlated noise."""
        return type(self).row_formula == rowwise.GAUSSIAN

    @property
    def is_count(self) -> bool:
        """Whether the response counts events, with no number of trials to limit it."""
        return self.is_discrete and self.has_intercept and not self.mean_is_probability

    @property
    def has_laplace(self) -> bool:
        """Whether the kernels of ``method="laplace"`` know this family."""
        return isinstance(type(self).row_formula, int) and not self.has_scale

    @property
    def parameter_names(self) -> list[str]:
        """The names of ``parameters``, in order."""
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def code(self) -> int:
        """The number by which the kernels find the row formula, which is compiled if it is new."""
        if isinstance(formula := type(self).row_formula, int):
            return formula
        return compile_formula(formula, tuple((p.log_prior, p.bounds) for p in self.parameters))

    # The response and the link

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        """Raise a ``DataError`` if the family cannot have produced y, which ``what`` names."""

    def encode(self, y: np.ndarray, rows: Rows) -> CodedResponse:
        """Recode a checked response. A family whose parameters depend on it returns a new self."""
        return CodedResponse(self, y, rows)

    def scores(self, y: np.ndarray) -> np.ndarray:
        """Coded responses on the scale of a predicted mean."""
        return y

    def describe(self, name: str, y: np.ndarray, rows: Rows) -> str:
        """The printed fit's words on the family and the response, without the last full stop."""
        sentence = f"Family: {self.name}" + f", {self.link} link" * (self.link != "identity")
        if self.is_binary and rows.classes:
            events = f"{y.sum():,.0f} of {len(y):,} rows"
            sentence += f". The event is {name} = {rows.classes[1]}, in {events}"
        return sentence

    def reported(
        self, intercept: np.ndarray, drawn: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Draws of what ``summary()`` lists for the family, from those of its parameters."""
        return {name: drawn[name] for name in self.parameter_names}

    def ratio_columns(self, logs: np.ndarray) -> dict[str, np.ndarray]:
        """Ratios and their intervals for ``summary()``, from three rows of logarithms, if any.

        They stay finite even where the classes are separated.
        """
        if self.ratio_name is None:
            return {}
        names = [self.ratio_name.replace(" ", "_") + end for end in ("", "_lower", "_upper")]
        return dict(zip(names, np.exp(logs.clip(-700, 700)), strict=True))

    def n_events(self, y: np.ndarray, trials: np.ndarray) -> float:
        """The total count, in a family whose log-likelihood loses digits as that total grows."""
        return 0.0

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        """The mean response at η: of one trial, where there are trials."""
        return eta

    def on_link_scale(self, y: np.ndarray, trials: Values) -> np.ndarray:
        """A finite value of η that each row suggests by itself, such as its empirical logit."""
        return y

    def rough_predictor(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        """A number for each row that follows η, for a quick comparison by least squares."""
        return self.on_link_scale(y, 1.0 if rows.trials is None else rows.trials)

    def rough_intercept(self, y: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> float:
        """An intercept that about matches the response, from which searches begin."""
        return float(np.median(self.on_link_scale(y, trials) - offset))

    def matching_intercept(self, y: np.ndarray, weights: Values, offset: np.ndarray) -> float:
        """The intercept at which the expected total is the observed one.

        ``weights`` are the trials, or the precisions in a family that has a scale.
        """
        if self.has_scale:
            return float(np.average(y - offset, weights=weights * np.ones(len(y))))
        from scipy.optimize import brentq

        def excess(intercept: float) -> float:
            return float(np.mean(weights * self.inverse_link(intercept + offset)) - y.mean())

        return float(brentq(excess, -100 - offset.max(), 100 - offset.min()))

    def predicted_mean(self, eta: np.ndarray, unseen: UnseenEffects) -> np.ndarray:
        """The point prediction of each row, from draws of η, (rows, draws)."""
        return self._mean_over_draws(eta)

    def _mean_over_draws(self, eta: np.ndarray) -> np.ndarray:
        """Of the inverse link. With few rows it is not worth waiting for a compiled loop."""
        ours = isinstance(type(self).row_formula, int) and self.link in ("log", "logit")
        if not ours or self.is_ordinal or eta.size < _MANY:
            return self.inverse_link(eta).mean(axis=1)
        logit = self.link == "logit"
        return mean_of_inverse_link(np.ascontiguousarray(eta), logit, rowwise.MAX_LOG_RATE)

    # The likelihood, all of which follows from the row formula

    def likelihood(self, y: np.ndarray, rows: Rows) -> rowwise.Likelihood:
        """The response as the kernels read it."""
        counts = np.ones(len(y)) if rows.trials is None else rows.trials
        return rowwise.Likelihood(self.code, np.array(y, float), np.array(counts, float))

    def log_likelihood(
        self,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        """The log density of each y, (rows,), at ``eta``, (rows, draws).

        ``parameters`` is (parameters, draws), and ``sigma`` a number or (draws,).
        """
        out, ones = np.empty(eta.shape), np.ones(eta.shape[1])
        by_draw = np.empty((len(ones), len(parameters)))
        by_draw[:] = np.transpose(parameters)
        rowwise.fill_log_likelihood(
            self.likelihood(y, Rows(trials)), np.ascontiguousarray(eta), by_draw, sigma * ones, out
        )
        return out

    def working(
        self,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The working response and weights at η, as in iteratively reweighted least squares."""
        gradient, weight = np.empty((2, len(y)))
        eta, parameters = np.array(eta, float), np.array(parameters, float)
        fill_terms(self.likelihood(y, Rows(trials)), eta, parameters, sigma, gradient, weight)
        if not self.has_scale:
            weight = np.maximum(weight, 1e-12)
        return eta + gradient / weight, weight

    # The distribution

    def cdf(
        self, y: Values, trials: Values, eta: np.ndarray, parameters: np.ndarray, sigma: Values
    ) -> np.ndarray:
        """P(Y ≤ y)."""
        raise NotImplementedError

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        parameters: np.ndarray,
        sigma: Values,
    ) -> np.ndarray:
        """A random response for each entry of ``eta``."""
        raise NotImplementedError

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        """The response's distribution, as PyMC's unregistered ``dist``."""
        raise NotImplementedError

    def degrees_of_freedom(self, parameters: np.ndarray) -> Values | None:
        """Those of (y − η)/σ if it follows a t, whose intervals need no simulation, or None."""
        return None

    # Checks of the residuals

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        """A score statistic, N(0, 1) unless y varies more than the family allows."""
        return 0.0

    def robust_weights(self, z: np.ndarray, parameters: np.ndarray) -> np.ndarray | None:
        """How much rows with standardised residuals z count, if the family discounts outliers."""
        return None


def are_counts(y: np.ndarray) -> bool:
    """Whether these are whole numbers from 0 up."""
    return bool(((y >= 0) & (y == np.round(y))).all())


def check_counts(values: np.ndarray, what: str, family: str) -> None:
    """Refuse values that are negative or fractional. ``what`` names them."""
    for fault, flagged, remedy in (
        ("negative", values < 0, "Correct them, or use family='gaussian'."),
        ("fractional", values % 1 != 0, "Give the counts, with offset= or trials= for their base."),
    ):
        if flagged.any():
            raise DataError(
                f"{what} has {fault} values, such as {values[flagged][0]:g}, and "
                f"family={family!r} needs counts. {remedy}"
            )
