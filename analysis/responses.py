"""What a posterior says of responses, old and new. It is the same for both methods.

A method supplies draws of its own part of η, the intercept and the predictors' effects. The
offset, the groups, the time and the family come in here.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesift.analysis.forecast import Forecast
from bayesift.custom_steps.base.nuisance import names_by_grouping
from bayesift.data.rows import NEW, Rows
from bayesift.inference.chains import SamplerOptions
from bayesift.models.families import Family, UnseenEffects, Values
from bayesift.models.groups import Noise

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
    def take(self, rows: Any, /) -> Self: ...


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
        return self.y if self.cases.rows.trials is None else self.y / self.cases.rows.trials

    @property
    def root_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weights is None else np.sqrt(self.weights)


class Responses:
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
        self._groups = observations.cases.rows.groups
        self.count = observations.options.chains * observations.options.draws

    @cached_property
    def _flat(self) -> dict[str, np.ndarray]:
        return {k: v.reshape(self.count, *v.shape[2:]) for k, v in self._parameters().items()}

    def scalar(self, name: str | None, draws: np.ndarray) -> np.ndarray:
        """A parameter at some draws, or ones if the model has none of that name."""
        return self._flat[name][draws] if name in self._flat else np.ones(len(draws))

    def _values(self, draws: np.ndarray) -> np.ndarray:
        return np.column_stack([self._flat[name][draws] for name in self._noise.names])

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
        return eta + (self._linear_mean(cases) + offset_of(cases) - eta.mean(axis=1))[:, None]

    def _weighted_residuals(self, eta: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.observations.y - eta.T) * self.observations.root_weights)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """(few draws, rows)."""
        return self._weighted_residuals(self._recentred(self.observations.cases, self.few_draws))

    def _effects(self, rows: Rows, draws: np.ndarray) -> tuple[Values, UnseenEffects]:
        """What known and new groups add to η. The latter run through their prior's quantiles."""
        known: Values = 0.0
        unseen, first = UnseenEffects(), 0
        for j, name in enumerate(names_by_grouping("tau", self._groups)):
            codes = rows.groups[j].codes[:, None]
            known += np.where(codes == NEW, 0.0, self._flat["effects"][draws, first + codes])
            first += len(self._groups[j].levels)
            if (codes == NEW).any():
                places = self.observations.rng(100 + j).permutation(len(draws))
                sd = (codes == NEW) * self.scalar(name, draws)
                effect = sd * ndtri((places + 0.5) / len(draws))
                unseen = UnseenEffects(unseen.value + effect, unseen.variance + sd**2)
        return known, unseen

    def _plain(self, rows: Rows, eta: np.ndarray, draws: np.ndarray, root: Any) -> Forecast:
        sigma, shape = self.scalar("sigma", draws), self.scalar(self.family.shape_name, draws)
        sigma = sigma if root is None else sigma / root[:, None]
        known, unseen = self._effects(rows, draws)
        eta = eta + (known + unseen.value)
        return Forecast(self.family, eta, sigma, shape, rows.trials, unseen=unseen)

    def forecasts(self, cases: Cases, weights: np.ndarray | None = None) -> Iterator[Forecast]:
        """For some new rows, a block of them at a time. ``weights`` default to the data's mean."""
        if weights is None and self.observations.weights is not None:
            weights = np.full(len(cases.index), self.observations.weights.mean())
        draws = self.few_draws if self._noise.names else np.arange(self.count)
        for rows in blocks(len(cases.index), len(draws) // (4 if self._noise.names else 1)):
            part, root = cases.take(rows), None if weights is None else np.sqrt(weights[rows])
            eta = self._recentred(part, draws)
            if not self._noise.names:
                yield self._plain(part.rows, eta, draws, root)
                continue
            predict = self._noise.predictor(part.rows, len(rows))
            found = np.array(list(map(predict, self._values(draws), self._residuals)))
            mean, variance, shared = found.transpose(1, 2, 0)
            root = np.ones((1, 1)) if root is None else root[:, None]
            sd, shape = self.scalar("sigma", draws) / root, np.ones(len(draws))
            doubt = sd * np.sqrt(shared) if self._groups else None
            yield Forecast(self.family, eta + mean / root, sd * variance**0.5, shape, None, doubt)

    def mean(self, cases: Cases, weights: np.ndarray | None = None) -> np.ndarray:
        """The expected response of some new rows."""
        if self.family.link == "identity" and not (self._noise.names or self._groups):
            return self._linear_mean(cases) + offset_of(cases)
        return np.concatenate([part.mean() for part in self.forecasts(cases, weights)])

    def own(self, rows: np.ndarray, draws: np.ndarray) -> Forecast:
        """For some of the fit's rows, given the parameters and the responses of all the others."""
        seen = self.observations
        if not self._noise.names:
            root = None if seen.weights is None else seen.root_weights[rows]
            return self._plain(
                seen.cases.rows.take(rows), self._own_linear(rows, draws), draws, root
            )
        root, found = seen.root_weights[rows, None], []
        for block in blocks(len(draws), len(seen.y)):
            eta = self._own_linear(np.arange(len(seen.y)), draws[block])
            given = self._values(draws[block]), self._weighted_residuals(eta)
            mean, variance = np.array(list(map(self._noise.left_out, *given))).transpose(1, 2, 0)
            found.append([eta[rows] + mean[rows] / root, np.sqrt(variance[rows]) / root])
        centre, sd = np.concatenate(found, axis=2)
        return Forecast(
            self.family, centre, sd * self.scalar("sigma", draws), np.ones(len(draws)), None
        )

    def own_blocks(self, draws: np.ndarray) -> Iterator[tuple[np.ndarray, Forecast]]:
        """:meth:`own` in blocks that fit in memory, each with the positions of its rows.

        Dependent rows are worked out together, so their blocks divide the draws instead.
        """
        n = self._noise.n
        if self._noise.names:
            parts = [(np.arange(n), draws[some]) for some in blocks(len(draws), n)]
        else:
            parts = [(rows, draws) for rows in blocks(n, len(draws))]
        for rows, some in parts:
            yield rows, self.own(rows, some)

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New responses for the fit's rows, (rows, draws). A noise structure is drawn afresh."""
        if not self._noise.names:
            return np.concatenate([part.draw(rng) for _, part in self.own_blocks(draws)])
        noise = np.array([self._noise.draw(values, rng) for values in self._values(draws)]).T
        noise *= self.scalar("sigma", draws) / self.observations.root_weights[:, None]
        return self._own_linear(np.arange(len(noise)), draws) + noise

    def effect_draws(
        self, draws: np.ndarray, levels: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """The effects of all groupings' levels, end to end: (draws, levels)."""
        seen, drawn = self.observations, []
        if not self._noise.names:
            return self._flat["effects"][draws][:, levels]
        for block in (draws[some] for some in blocks(len(draws), len(seen.y))):
            residuals = self._weighted_residuals(self._own_linear(np.arange(len(seen.y)), block))
            each = block, self._values(block), residuals, self.scalar("sigma", block)
            for draw, values, r, sd in zip(*each, strict=True):
                # A generator for each draw makes it the same whichever others are asked for.
                drawn.append(
                    sd * self._noise.draw_effects(values, r / sd, seen.rng(1000 + draw))[levels]
                )
        return np.array(drawn) / np.sqrt(np.mean(seen.root_weights**2))

    @cached_property
    def typical(self) -> Forecast:
        """The fit's rows at one central value of every parameter, for checks of the residuals."""
        seen = self.observations
        if self.family.name == "gaussian" and not self._noise.names:
            eta, sd = self.mean(seen.cases), 1 / seen.root_weights
            scaled = (seen.y - eta) / sd
            largest = max(np.abs(scaled).max(), 1e-300)
            sd *= largest * max(np.std(scaled / largest), 1e-8)
            return Forecast(self.family, eta[:, None], sd[:, None], np.ones(1), None)
        draws = self.spread_out(_FEWEST_DRAWS)
        sigma, shape = (
            np.median(self.scalar(name, draws), keepdims=True)
            for name in ("sigma", self.family.shape_name)
        )
        if self._noise.names:
            eta, root = self._linear_mean(seen.cases) + offset_of(seen.cases), seen.root_weights
            values = np.median(self._values(draws), axis=0)
            mean, variance = self._noise.left_out(values, (seen.y - eta) * root)
            eta, sigma = eta + mean / root, sigma * (np.sqrt(variance) / root)[:, None]
        else:
            eta = np.concatenate([part.eta.mean(axis=1) for _, part in self.own_blocks(draws)])
        return Forecast(self.family, eta[:, None], sigma, shape, seen.cases.rows.trials)


def offset_of(cases: Cases) -> np.ndarray:
    """Each row's offset, which is 0 by default."""
    return np.zeros(len(cases.index)) if cases.rows.offset is None else cases.rows.offset


def blocks(count: int, width: int) -> list[np.ndarray]:
    """The positions up to ``count``, in runs that fit in memory if each is ``width`` wide."""
    return np.array_split(np.arange(count), max(min(1 + count * width // _BLOCK, count), 1))
