"""What a posterior says of responses, old and new. It is the same for both methods.

A method supplies draws of its own part of η, the intercept and the predictors' effects. The
offset, the noise and the family come in here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesift.analysis.forecast import Forecast
from bayesift.data.rows import NEW, Rows
from bayesift.inference.chains import SamplerOptions
from bayesift.models.families import Family, UnseenEffects, Values
from bayesift.models.noise import Noise
from bayesift.models.variance.model import VarianceModel

# The entries of one block of rows by draws, and of the residuals that are kept.
_BLOCK, _KEPT = 2_000_000, 20_000_000
# Where each draw costs a pass over the data, this many serve.
_MOST_DRAWS, _FEWEST_DRAWS = 1000, 200


class Cases(Protocol):
    """The predictors of some rows, in a method's own form."""

    @property
    def index(self) -> pd.Index: ...
    @property
    def rows(self) -> Rows: ...
    def take(self, rows: np.ndarray, /) -> Self: ...


@dataclass(frozen=True, eq=False)
class Observations:
    """The data of a fit, and the model of their noise. ``options.random_seed`` is an integer.

    For a part of a larger model whose offset was sampled, ``offset_draws`` is (chain, draw, row)
    and ``cases.rows.offset`` is its posterior mean.
    """

    name: str
    y: np.ndarray
    weights: np.ndarray | None
    cases: Cases
    family: Family
    noise: Noise
    options: SamplerOptions
    offset_draws: np.ndarray | None = None

    def rng(self, purpose: int) -> np.random.Generator:
        """A generator that gives the same numbers each time that it is asked for."""
        return np.random.default_rng([self.options.random_seed or 0, 3, purpose])

    @property
    def per_trial(self) -> np.ndarray:
        """The response on the scale of a predicted mean: a share, where there are trials."""
        trials = self.cases.rows.trials
        return self.family.scores(self.y) if trials is None else self.y / trials

    @property
    def root_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def variance(self) -> VarianceModel | None:
        """The model that gave the ``weights``, if they were learnt."""
        return VarianceModel.of(self.cases.rows)

    @property
    def fallback_variance(self) -> float:
        """That of a new row that does not follow a learnt variance, over σ²: twice the mean."""
        return float(2 * np.mean(self.root_weights**-2))

    @property
    def given_weights(self) -> np.ndarray | None:
        """``weights`` if they are the caller's, and None if they were learnt."""
        return self.weights if self.cases.rows.precisions is None else None

    @property
    def row_weights(self) -> np.ndarray:
        """How much each row counts in an average error: its trials, or the caller's weight."""
        given = self.given_weights if self.cases.rows.trials is None else self.cases.rows.trials
        return np.ones(len(self.y)) if given is None else given


class Responses(ABC):
    """Forecasts of new rows, and of the fit's own.

    ``linear_mean(cases)`` is the posterior mean of the method's part of η, and
    ``linear_draws(cases, draws)`` its value at some draws, counted chain after chain.
    ``parameters()`` gives arrays (chain, draw, ...) by name, and is called only if need be.
    """

    def __init__(
        self,
        observations: Observations,
        linear_mean: Callable[[Any], np.ndarray],
        linear_draws: Callable[[Any, np.ndarray], np.ndarray],
        parameters: Callable[[], Mapping[str, np.ndarray]],
    ) -> None:
        self.observations, self.family = observations, observations.family
        self._linear_mean, self._linear_draws = linear_mean, linear_draws
        self._parameters, self._noise = parameters, observations.noise
        self.count = observations.options.chains * observations.options.draws

    @cached_property
    def _flat(self) -> dict[str, np.ndarray]:
        return {k: v.reshape(self.count, *v.shape[2:]) for k, v in self._parameters().items()}

    def _sigma(self, draws: np.ndarray) -> np.ndarray:
        """σ at some draws, or ones in a family that has none."""
        return self._flat["sigma"][draws] if "sigma" in self._flat else np.ones(len(draws))

    def _stacked(self, names: Sequence[str], draws: np.ndarray) -> np.ndarray:
        """Some scalar parameters, (names, draws)."""
        return np.reshape([self._flat[name][draws] for name in names], (len(names), len(draws)))

    def spread_out(self, most: int) -> np.ndarray:
        """At most so many draws, evenly spaced."""
        return np.linspace(0, self.count - 1, min(most, self.count)).astype(int)

    @cached_property
    def few_draws(self) -> np.ndarray:
        """The draws that serve for work on all the fit's rows."""
        return self.spread_out(np.clip(_KEPT // self._noise.n, _FEWEST_DRAWS, _MOST_DRAWS))

    def _own_linear(self, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
        seen = self.observations
        cases = (
            seen.cases
            if len(rows) == len(seen.y) and (np.diff(rows) == 1).all()
            else seen.cases.take(rows)
        )
        if seen.offset_draws is None:
            return self._linear_draws(cases, draws) + offset_of(cases)[:, None]
        offsets = seen.offset_draws.reshape(self.count, -1)[np.ix_(draws, rows)]
        return self._linear_draws(cases, draws) + offsets.T

    def _recentred(self, cases: Cases, draws: np.ndarray) -> np.ndarray:
        """Draws whose average is the posterior mean, which the method may know more closely."""
        eta = self._linear_draws(cases, draws)
        eta += (self._linear_mean(cases) + offset_of(cases) - eta.mean(axis=1))[:, None]
        return eta

    def _normal(
        self, mean: np.ndarray, sd: np.ndarray, mean_sd: np.ndarray | None = None
    ) -> Forecast:
        """A Gaussian forecast. ``mean_sd`` is the part of ``sd`` that is about its mean."""
        return Forecast(self.family, mean, sd, np.empty((0, mean.shape[1])), None, mean_sd)

    def _blocks_of(
        self, cases: Cases, weights: np.ndarray | None, width: int
    ) -> Iterator[tuple[Cases, np.ndarray | None]]:
        """New rows a block at a time, with the roots of their weights if they have any."""
        if weights is None and self.observations.weights is not None:
            weights = np.full(len(cases.index), self.observations.weights.mean())
        for rows in blocks(len(cases.index), width):
            yield cases.take(rows), None if weights is None else np.sqrt(weights[rows])

    def _with_fallback(self, forecast: Forecast, root: np.ndarray | None) -> Forecast:
        """Under a learnt variance, give a share of the draws the ``fallback_variance`` instead."""
        seen, count = self.observations, forecast.eta.shape[1]
        if seen.variance is None or root is None:
            return forecast
        falls_back = np.diff(np.floor(np.arange(count + 1) * seen.variance.fallback_share)) > 0
        shared = 0.0 if forecast.effects_sd is None else (forecast.effects_sd / forecast.sigma) ** 2
        factor = np.where(falls_back, root.reshape(-1, 1) ** 2 * seen.fallback_variance, 1.0)
        return replace(forecast, sigma=forecast.sigma * np.sqrt(shared + (1 - shared) * factor))

    def mean(self, cases: Cases, weights: np.ndarray | None = None) -> np.ndarray:
        """The expected response of some new rows."""
        return np.concatenate([part.mean() for part in self.forecasts(cases, weights)])

    def residuals(self, fitted: np.ndarray) -> np.ndarray:
        """Those of the fit's rows, whose means are ``fitted``."""
        return self.observations.per_trial - fitted

    @abstractmethod
    def forecasts(self, cases: Cases, weights: np.ndarray | None = None) -> Iterator[Forecast]:
        """For some new rows, a block of them at a time. ``weights`` default to the data's mean."""

    @abstractmethod
    def own(self, rows: np.ndarray, draws: np.ndarray) -> Forecast:
        """For some of the fit's rows, given the parameters and the responses of all the others."""

    def own_blocks(self, draws: np.ndarray) -> Iterator[tuple[np.ndarray, Forecast]]:
        """:meth:`own` in blocks that fit in memory, each with the positions of its rows.

        Rows that depend on each other are worked out together, so the blocks divide the draws.
        """
        rows = np.arange(self._noise.n)
        for some in blocks(len(draws), len(rows)):
            yield rows, self.own(rows, draws[some])

    @abstractmethod
    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New responses for the fit's rows, (rows, draws)."""

    @abstractmethod
    def effect_draws(
        self, draws: np.ndarray, levels: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """The effects of all groupings' levels, end to end: (draws, levels)."""

    @cached_property
    def linear(self) -> np.ndarray:
        """The posterior mean of the method's part of η, in the fit's rows."""
        return self._linear_mean(self.observations.cases)

    @cached_property
    def typical(self) -> Forecast:
        """The fit's rows at one central value of every parameter, for checks of the residuals."""
        return self._typical(self.spread_out(_FEWEST_DRAWS))

    @abstractmethod
    def _typical(self, draws: np.ndarray) -> Forecast: ...


class IndependentResponses(Responses):
    """Rows that are independent given η, which holds the drawn effects of any groups."""

    forecast_type: type[Forecast] = Forecast

    def _effects(self, rows: Rows, draws: np.ndarray) -> tuple[Values, UnseenEffects]:
        """What known and new groups add to η. The latter run through their prior's quantiles."""
        known: Values = 0.0
        unseen, first = UnseenEffects(), 0
        for j, name in enumerate(self._noise.reported):
            codes = rows.groups[j].codes[:, None]
            known += np.where(codes == NEW, 0.0, self._flat["effects"][draws, first + codes])
            first += len(self._noise.groups[j].levels)
            if (codes == NEW).any():
                places = self.observations.rng(100 + j).permutation(len(draws))
                sd = (codes == NEW) * self._flat[name][draws]
                effect = sd * ndtri((places + 0.5) / len(draws))
                unseen = UnseenEffects(unseen.value + effect, unseen.variance + sd**2)
        return known, unseen

    def _forecast(
        self, rows: Rows, eta: np.ndarray, draws: np.ndarray, root: np.ndarray | None
    ) -> Forecast:
        sigma = self._sigma(draws) if root is None else self._sigma(draws) / root[:, None]
        parameters = self._stacked(self.family.parameter_names, draws)
        known, unseen = self._effects(rows, draws)
        eta = eta + (known + unseen.value) if rows.groups else eta
        return self.forecast_type(self.family, eta, sigma, parameters, rows.trials, unseen=unseen)

    def forecasts(self, cases: Cases, weights: np.ndarray | None = None) -> Iterator[Forecast]:
        draws = np.arange(self.count)
        for part, root in self._blocks_of(cases, weights, len(draws)):
            eta = self._recentred(part, draws)
            yield self._with_fallback(self._forecast(part.rows, eta, draws, root), root)

    def mean(self, cases: Cases, weights: np.ndarray | None = None) -> np.ndarray:
        if self.family.has_scale and not self._noise.groups:
            return self._linear_mean(cases) + offset_of(cases)
        return super().mean(cases, weights)

    def own(self, rows: np.ndarray, draws: np.ndarray) -> Forecast:
        seen = self.observations
        root = None if seen.weights is None else seen.root_weights[rows]
        return self._forecast(
            seen.cases.rows.take(rows), self._own_linear(rows, draws), draws, root
        )

    def own_blocks(self, draws: np.ndarray) -> Iterator[tuple[np.ndarray, Forecast]]:
        for rows in blocks(self._noise.n, len(draws)):
            yield rows, self.own(rows, draws)

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([part.draw(rng) for _, part in self.own_blocks(draws)])

    def effect_draws(
        self, draws: np.ndarray, levels: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return self._flat["effects"][draws][:, levels]

    def _typical(self, draws: np.ndarray) -> Forecast:
        seen = self.observations
        if self.family.is_gaussian:
            eta, sd = self.mean(seen.cases), 1 / seen.root_weights
            scaled = (seen.y - eta) / sd
            largest = max(np.abs(scaled).max(), 1e-300)
            sd *= largest * max(np.std(scaled / largest), 1e-8)
            return self._normal(eta[:, None], sd[:, None])
        eta = np.concatenate([part.eta.mean(axis=1) for _, part in self.own_blocks(draws)])
        sigma = np.median(self._sigma(draws), keepdims=True)
        drawn = self._stacked(self.family.parameter_names, draws)
        parameters = np.reshape([np.median(values) for values in drawn], (-1, 1))
        trials = seen.cases.rows.trials
        return self.forecast_type(self.family, eta[:, None], sigma, parameters, trials)


class DependentResponses(Responses):
    """Correlated Gaussian rows, each of which is predicted from the residuals of the others."""

    def _values(self, draws: np.ndarray) -> np.ndarray:
        """The noise's parameters, (draws, names)."""
        return self._stacked(self._noise.names, draws).T

    def _weighted_residuals(self, eta: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.observations.y - eta.T) * self.observations.root_weights)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """The weighted residuals of the fit's rows, (few draws, rows)."""
        return self._weighted_residuals(self._recentred(self.observations.cases, self.few_draws))

    def forecasts(self, cases: Cases, weights: np.ndarray | None = None) -> Iterator[Forecast]:
        draws, values = self.few_draws, self._values(self.few_draws)
        order = np.lexsort([draws, *values.T])
        for part, root in self._blocks_of(cases, weights, len(draws) // 4):
            learnt = self.observations.variance is not None
            rows = replace(part.rows, precisions=root**2 if learnt and root is not None else None)
            predict = self._noise.predictor(rows, part.index)
            found = np.empty((len(draws), 3, len(part.index)))
            for k in order:
                found[k] = predict(values[k], self._residuals[k])
            mean, variance, shared = found.transpose(1, 2, 0)
            root = np.ones((1, 1)) if root is None else root[:, None]
            eta, sd = self._recentred(part, draws) + mean / root, self._sigma(draws) / root
            effects_sd = sd * shared**0.5 if shared.any() else None
            yield self._with_fallback(self._normal(eta, sd * variance**0.5, effects_sd), root)

    def own(self, rows: np.ndarray, draws: np.ndarray) -> Forecast:
        seen = self.observations
        root, found = seen.root_weights[rows, None], []
        for block in blocks(len(draws), len(seen.y)):
            eta = self._own_linear(np.arange(len(seen.y)), draws[block])
            given = self._values(draws[block]), self._weighted_residuals(eta)
            mean, variance = np.array(list(map(self._noise.left_out, *given))).transpose(1, 2, 0)
            found.append([eta[rows] + mean[rows] / root, np.sqrt(variance[rows]) / root])
        centre, sd = np.concatenate(found, axis=2)
        return self._normal(centre, sd * self._sigma(draws))

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The whole noise is drawn afresh, the groups' effects included."""
        noise = np.array([self._noise.draw(values, rng) for values in self._values(draws)]).T
        noise *= self._sigma(draws) / self.observations.root_weights[:, None]
        return self._own_linear(np.arange(len(noise)), draws) + noise

    def effect_draws(
        self, draws: np.ndarray, levels: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        seen, drawn = self.observations, []
        for block in (draws[some] for some in blocks(len(draws), len(seen.y))):
            residuals = self._weighted_residuals(self._own_linear(np.arange(len(seen.y)), block))
            each = block, self._values(block), residuals, self._sigma(block)
            for draw, values, r, sd in zip(*each, strict=True):
                # A generator for each draw makes it the same whichever others are asked for.
                drawn.append(
                    sd * self._noise.draw_effects(values, r / sd, seen.rng(1000 + draw))[levels]
                )
        return np.array(drawn) / np.sqrt(np.mean(seen.root_weights**2))

    def _typical(self, draws: np.ndarray) -> Forecast:
        seen = self.observations
        eta, root = self._linear_mean(seen.cases) + offset_of(seen.cases), seen.root_weights
        values = np.array([np.median(drawn) for drawn in self._values(draws).T])
        mean, variance = self._noise.left_out(values, (seen.y - eta) * root)
        sd = np.median(self._sigma(draws)) * (np.sqrt(variance) / root)
        return self._normal((eta + mean / root)[:, None], sd[:, None])


def offset_of(cases: Cases) -> np.ndarray:
    """Each row's offset, which is 0 by default."""
    return np.zeros(len(cases.index)) if cases.rows.offset is None else cases.rows.offset


def blocks(count: int, width: int) -> list[np.ndarray]:
    """The positions up to ``count``, in runs that fit in memory if each is ``width`` wide."""
    return np.array_split(np.arange(count), max(min(1 + count * width // _BLOCK, count), 1))
