"""Credible intervals of coefficients and predictions, as quantiles of mixtures of t.

Given a model and g, any linear function of the coefficients has a t distribution. So each model
contributes components at evenly spaced quantiles of its g, more of them the more it weighs.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import betaln, stdtr

from bayesift.custom_steps.selection.evidence import Evidence, Fits, variance_factor
from bayesift.inference.selection.states import Sample
from bayesift.inference.selection.tally import log_sum
from bayesift.inference.t_mixture import quantiles

_NODES = 1024
_MOST_MODELS = 2048
_CELLS = 2**22
_GOLDEN = (np.sqrt(5) - 1) / 2


def turns(count: int) -> np.ndarray:
    """Levels between 0 and 1, of which any run is evenly spread."""
    return (np.arange(count) * _GOLDEN + 0.5) % 1


class Slab(Protocol):
    """The posterior of one coefficient, given that its term is in."""

    def quantiles(self, levels: np.ndarray) -> np.ndarray: ...

    def above(self, value: float) -> float:
        """The probability of exceeding ``value``."""

    def variance(self) -> float: ...


class TMixture(NamedTuple):
    """Student t components, or normal ones where ``dof`` is infinite. The weights sum to 1."""

    location: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    dof: np.ndarray

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return quantiles(self.location[None], self.scale[None], self.weight, self.dof, levels)[0]

    def above(self, value: float) -> float:
        z = (self.location - value) / np.maximum(self.scale, 1e-150)
        return float(self.weight @ stdtr(self.dof, z))

    def variance(self) -> float:
        dof = np.minimum(self.dof, 1e15)
        between = (self.location - self.weight @ self.location) ** 2
        return float(self.weight @ (self.scale**2 * dof * variance_factor(dof) + between))


class Drawn(NamedTuple):
    """Equally weighted draws."""

    values: np.ndarray

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.quantile(self.values, levels)

    def above(self, value: float) -> float:
        return float(np.mean(self.values > value))

    def variance(self) -> float:
        return float(self.values.var())


class _Components:
    """The components of some models, those of one model adjacent."""

    def __init__(self, evidence: Evidence, fits: Fits, nodes: np.ndarray) -> None:
        self.count = np.where(fits.t_variance > 0, np.ceil(nodes), 1).astype(int).clip(1)
        self.first = np.cumsum(self.count) - self.count
        self.model = np.repeat(np.arange(len(nodes)), self.count)
        # Models with few nodes take turns at the tails.
        shift = np.where(self.count < 16, turns(len(nodes)), 0.5)
        place = np.arange(len(self.model)) + (shift - self.first)[self.model]
        self.t = 1 / (1 + evidence.g_quantiles(fits, self.model, place / self.count[self.model]))
        self.dof = fits.dof[self.model]
        self.sigma2 = (fits.a[self.model] + fits.b[self.model] * self.t) / self.dof

    def of(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The components of some models, and the position in ``models`` that each came from."""
        count = self.count[models]
        source = np.repeat(np.arange(len(models)), count)
        return np.arange(len(source)) + (self.first[models] - np.cumsum(count) + count)[
            source
        ], source


def slabs(evidence: Evidence, sample: Sample) -> Iterator[tuple[int, TMixture]]:
    """For each column that some model holds: its mixture given that it is in."""
    # Models that are there only as random draws must not shift the others' nodes.
    used = sample.weight + sample.term_weight.sum(axis=1) > 0
    models, overall = sample.models[used], sample.weight[used]
    fits, q, widths = evidence.fit(models), len(evidence.regression.base), evidence.widths[models]
    weight = np.zeros(fits.members.shape)
    weight[:, :q] = overall[:, None]
    weight[:, q:][fits.members[:, q:] >= 0] = np.repeat(
        sample.term_weight[used].ravel(), widths.ravel()
    )
    model, slot = np.nonzero(weight > 0)
    if not len(column := fits.members[model, slot]):
        return
    weight[model, slot] /= np.bincount(column, weight[model, slot])[column]
    per_column = np.clip(16 * _NODES // evidence.p, 16, 256)
    components = _Components(evidence, fits, _NODES * overall + per_column * weight.max(axis=1))
    order = np.argsort(column, kind="stable")
    for entries in np.split(order, np.flatnonzero(np.diff(column[order])) + 1):
        chosen, source = components.of(model[entries])
        at, t = (model[entries][source], slot[entries][source]), components.t[chosen]
        variance = components.sigma2[chosen] * ((1 - t) * fits.shrunk[at] + fits.plain[at])
        location, share = (
            fits.estimate[at] - t * fits.deviation[at],
            weight[at] / components.count[at[0]],
        )
        yield (
            column[entries[0]],
            TMixture(location, np.sqrt(variance), share, components.dof[chosen]),
        )


class RowVariances(NamedTuple):
    """Row i has the variance ``values[i, k]`` times σ², with the probability ``shares[k]``."""

    values: np.ndarray
    shares: np.ndarray


class Predictive:
    """The posterior predictive distribution under a sample of models, in the data's units.

    Its methods take rows of X, and their ``noise``.
    """

    def __init__(
        self, evidence: Evidence, order: np.ndarray, sample: Sample, most: int = _MOST_MODELS
    ) -> None:
        """``order`` is that of X's columns in the kernels. About ``most`` models are kept."""
        self.regression, self._order = evidence.regression, order
        models, weight = sample.models[sample.weight > 0], sample.weight[sample.weight > 0]
        width = len(self.regression.base) + evidence.widths[models].sum(axis=1).max()
        weight = thinned(weight / weight.sum(), min(max(4 * _CELLS // width**2, 64), most))
        self.fits = evidence.fit(models[weight > 0], invert=True)
        self.components = _Components(evidence, self.fits, most / 2 * weight[weight > 0])
        self.weight = (weight[weight > 0] / self.components.count)[self.components.model]

    def _blocks(
        self, X: np.ndarray, noise: RowVariances
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some rows at a time, with their components' locations and scales in scaled units."""
        fits, parts, r = self.fits, self.components, self.regression
        rows = np.column_stack([np.ones(len(X)), X[:, self._order]]) * (r.unit / r.unit[0])
        model, q, step = parts.model, len(r.base), max(_CELLS // 8 // fits.members.size, 1)
        for some in (slice(first, first + step) for first in range(0, len(rows), step)):
            x = rows[some].T[fits.members]
            estimate, deviation = (
                np.einsum("mk,mkr->rm", v, x) for v in (fits.estimate, fits.deviation)
            )
            leverage = np.square(fits.inverses.transpose(0, 2, 1) @ x)
            base = leverage[:, :q].sum(axis=1).T
            shrunk = leverage[:, q:].sum(axis=1).T + r.base_variance[0] * base
            of_mean = (1 - parts.t) * shrunk[:, model] + r.base_variance[1] * base[:, model]
            variances = [parts.sigma2 * (of_mean + own[:, None]) for own in noise.values[some].T]
            location = estimate[:, model] - parts.t * deviation[:, model]
            yield some, np.tile(location, len(variances)), np.sqrt(np.hstack(variances))

    def _weight_and_dof(self, noise: RowVariances) -> tuple[np.ndarray, np.ndarray]:
        return np.kron(noise.shares, self.weight), np.tile(self.components.dof, len(noise.shares))

    def intervals(self, X: np.ndarray, noise: RowVariances, levels: np.ndarray) -> np.ndarray:
        """Quantiles of each row's response, (rows, levels)."""
        out, (weight, dof) = np.empty((len(X), len(levels))), self._weight_and_dof(noise)
        for some, location, scale in self._blocks(X, noise):
            out[some] = quantiles(location, scale, weight, dof, levels)
        return self.regression.y_centre + self.regression.unit[0] * out

    def scores(
        self, X: np.ndarray, noise: RowVariances, residuals: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """By row, its response's log density, and whether that lies between two quantiles.

        ``residuals`` are the responses less their predicted means.
        """
        out, unit = np.empty((len(X), 2)), self.regression.unit[0]
        gaps, (weight, dof) = residuals / unit, self._weight_and_dof(noise)
        constant = np.log(weight / unit) - np.log(dof) / 2 - betaln(dof / 2, 0.5)
        for some, location, scale in self._blocks(X, noise):
            location -= (location @ weight / weight.sum() + gaps[some])[:, None]
            logs = (
                constant - np.log(scale) - (dof + 1) / 2 * np.log1p((location / scale) ** 2 / dof)
            )
            lower, upper = quantiles(location, scale, weight, dof, levels).T
            out[some, 0], out[some, 1] = log_sum(logs, axis=1), (lower <= 0) & (upper >= 0)
        return out


def thinned(weight: np.ndarray, most: int) -> np.ndarray:
    """Keep about ``most`` weights: the large as they are, the small by systematic resampling."""
    if np.count_nonzero(weight) <= most:
        return weight
    ordered = np.sort(weight)[::-1]
    shares = np.cumsum(ordered[::-1])[::-1][:most] / (most - np.arange(most))
    unit = shares[np.argmax(ordered[:most] <= shares)]
    small = weight <= unit
    hits = np.diff(np.floor(np.cumsum(weight * small) / unit + 0.5), prepend=0.0)
    return np.where(small, hits * unit, weight)
