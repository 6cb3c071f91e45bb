"""What a partial likelihood says of the fit's own rows, each of which depends on all the others."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from bayesift.analysis.forecast import Forecast
from bayesift.analysis.responses import Cases, IndependentResponses, Responses, blocks, offset_of
from bayesift.custom_steps.kernels.likelihood import Likelihood
from bayesift.custom_steps.kernels.risk_sets import RiskSets, risk_sets_of
from bayesift.models.families.cox import Cox, row_shares


@dataclass(frozen=True, eq=False)
class RiskForecast(Forecast):
    """Rows whose outcomes are known, with what their risk sets lead one to expect.

    Attributes
    ----------
    event : ndarray, shape (rows, 1)
    log_baseline, shares : ndarray, shape (rows, draws)
        The baseline hazard over each row's time at risk, and its share of the log-likelihood.
    """

    family: Cox
    _: KW_ONLY
    event: np.ndarray
    log_baseline: np.ndarray
    shares: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        """Each row's expected number of events."""
        return np.exp(self.eta + self.log_baseline)

    def log_likelihood(self, y: np.ndarray) -> np.ndarray:
        return self.shares

    def tails(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.family.tails(self.event, self.expected)

    def working(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A martingale residual's variance is the row's chance of an event, which η about gives."""
        hazard = np.exp(self.eta[:, 0] - self.eta.max())
        chance = np.maximum(-np.expm1(-hazard * self.event.sum() / hazard.sum()), 1e-12)
        return (self.event - self.expected)[:, 0] / chance, chance


class RiskSetResponses(IndependentResponses):
    """A new row's forecast is its hazard relative to the average row's."""

    family: Cox

    @cached_property
    def likelihood(self) -> Likelihood:
        """Its ``y`` holds the events."""
        return self.family.likelihood(self.observations.y, self.observations.cases.rows)

    @property
    def risk(self) -> RiskSets:
        return risk_sets_of(self.likelihood)

    def linear_predictor(self, draws: np.ndarray, cases: Cases | None = None) -> np.ndarray:
        """All of η, (rows, draws), for some new rows or by default for all the fit's own."""
        if cases is None:
            return super().own(np.arange(self._noise.n), draws).eta
        eta = self._linear_draws(cases, draws) + offset_of(cases)[:, None]
        return self._forecast(cases.rows, eta, draws, None).eta

    def _given(self, eta: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The last three fields of a :class:`RiskForecast`, but with η in place of the events."""
        expected, shares = row_shares(self.likelihood, eta)
        return np.array([eta[rows], np.log(expected[rows].clip(1e-300)) - eta[rows], shares[rows]])

    def _forecast_of(self, given: np.ndarray, event: np.ndarray) -> RiskForecast:
        (eta, log_baseline, shares), count = given, given.shape[-1]
        usual = self.family, eta, np.ones(count), np.empty((0, count)), None
        return RiskForecast(*usual, event=event[:, None], log_baseline=log_baseline, shares=shares)

    def own(self, rows: np.ndarray, draws: np.ndarray) -> RiskForecast:
        parts = [
            self._given(self.linear_predictor(draws[some]), rows)
            for some in blocks(len(draws), self._noise.n)
        ]
        return self._forecast_of(np.concatenate(parts, axis=2), self.likelihood.y[rows])

    own_blocks = Responses.own_blocks

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seen = self.observations
        each = (self.linear_predictor(draws[some]) for some in blocks(len(draws), len(seen.y)))
        dealt = [self.family.deal(rng, seen.y, seen.cases.rows, eta) for e in each for eta in e.T]
        return np.transpose(dealt)

    def mean(self, cases: Cases, weights: np.ndarray | None = None) -> np.ndarray:
        if self._noise.groups:
            return super().mean(cases, weights)
        return self.family.inverse_link(self._linear_mean(cases) + offset_of(cases))

    def residuals(self, fitted: np.ndarray) -> np.ndarray:
        """The martingale residuals: each row's events, less the number expected."""
        assert isinstance(self.typical, RiskForecast)
        return (self.typical.event - self.typical.expected)[:, 0]

    def _typical(self, draws: np.ndarray) -> RiskForecast:
        eta = np.log(self.mean(self.observations.cases).clip(1e-300))
        return self._forecast_of(self._given(eta[:, None]), self.likelihood.y)
