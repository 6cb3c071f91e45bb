"""Laplace's approximation to the evidence of models, and importance samples that correct it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.all_rows import add_coupling
from bayesift.custom_steps.kernels.risk_sets import risk_sets_of
from bayesift.custom_steps.kernels.selection.glm import newton
from bayesift.custom_steps.kernels.selection.glm.laplace import (
    Integrand,
    Particles,
    integrate,
)
from bayesift.custom_steps.kernels.selection.glm.prior import X_START, X_STEP
from bayesift.custom_steps.kernels.selection.glm.screen import screen
from bayesift.custom_steps.selection.glm.factors import FactorModel
from bayesift.custom_steps.selection.glm.indicators import MANY
from bayesift.custom_steps.selection.glm.target import GlmTarget

_MOST_SCREENED_COLUMNS = 128


class Quadratic(NamedTuple):
    """The log-likelihood near the full model's mode, with the base maximised out."""

    information: np.ndarray
    gram: np.ndarray
    score: np.ndarray
    #: The full model's χ², and the information's size as a multiple of ``gram``.
    whole: float
    weight: float


class LaplaceEvidence:
    """For a family that ``has_laplace``, and rows without groups. A constant is left out.

    The gaps between cut points count as coefficients. Any other family has one parameter at most,
    r, which is integrated out by quadrature.
    """

    def __init__(self, target: GlmTarget) -> None:
        self.target = target = target.with_free_gaps()
        counted = bool(target.parameters)
        #: About how many times as long the integral over r makes a model take.
        self.shapes = 8 if counted else 1
        # The terms in r alone involve a count's value, but not an amount's.
        y = target.likelihood.y if target.family.is_discrete else np.ones(len(target.offset))
        values, times = np.unique(y[: None if counted else 0], return_counts=True)
        self._integrand = Integrand(
            response=target.response([1.0] * counted),
            columns=target.columns.values,
            reach=np.maximum(target.columns.values.max(axis=1), -target.columns.values.min(axis=1)),
            offset=target.offset,
            prior=target.prior,
            c=target.family.c or 1.0,
            start=target.rough_base(target.offset),
            values=values,
            times=times.astype(float),
            information=np.zeros((0, 0)),
            score=np.zeros(0),
            eta=np.zeros(0),
            gram=np.zeros((0, 0)),
        )
        self._last: tuple[bytes, FactorModel] | None = None
        columns, total = len(target.columns.values), target.likelihood.trials.sum()
        # The screen eliminates the base and the widest term once, for all the models.
        once = target.q + np.diff(target.space.starts).max(initial=0)
        few = columns <= min(once + _MOST_SCREENED_COLUMNS, total / 2, len(target.offset) - 1)
        #: Whether the full model is small enough to stand in for the others.
        self.can_screen = bool(few and target.listed is None)
        if self.can_screen:
            self._integrand = self._guided()

    def cost(self, columns: float) -> float:
        """About how many operations a model of so many columns takes."""
        m, n = columns + self.target.q, len(self.target.offset)
        if m > MANY and self.target.indicators.found.sum() > MANY:
            return (60_000 * n + 60 * m**3 + 1_500_000 * m) * self.shapes
        return (n * (2 * m * m + 20 * m + 150) + 30 * m**3 + 30_000) * self.shapes

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        """−inf for a model that cannot be fitted."""
        members, found = self.target.members(models), np.zeros(len(models))
        none = _particles(np.zeros(len(models), np.int64), members.shape[1], 2)
        dense, wide = self._split(members)
        integrate(self._integrand, dense, found, none, np.random.default_rng(0))
        found[wide] = [self._factor_model(members[row]).log_evidence for row in wide]
        return found

    def particles(
        self,
        members: np.ndarray,
        log_evidence: np.ndarray,
        pairs: np.ndarray,
        wide_every: int,
        seed: int,
    ) -> Particles:
        """So many pairs of draws from each model, given by its columns and its evidence."""
        drawn = _particles(pairs, members.shape[1], wide_every)
        rng = np.random.default_rng(seed)
        dense, wide = self._split(members)
        integrate(self._integrand, dense, log_evidence.copy(), drawn, rng)
        for row in wide:
            model, rows = self._factor_model(members[row]), slice(*drawn.starts[row : row + 2])
            theta, drawn.g[rows], drawn.shape[rows], drawn.log_ratio[rows] = model.draw(
                pairs[row], rng
            )
            drawn.theta[rows, : theta.shape[1]] = theta
        return drawn

    def _split(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``members`` with the models of many levels blanked out, and the rows of those."""
        wide = self.target.indicators.found[members].sum(axis=1) > MANY
        return np.where(wide[:, None], -1, members), np.flatnonzero(wide)

    def _factor_model(self, members: np.ndarray) -> FactorModel:
        """The last one is kept, since a heavy model's draws are asked for in many parts."""
        members, last = members[members >= 0], self._last
        if last is None or last[0] != members.tobytes():
            self._last = last = (
                members.tobytes(),
                FactorModel(self.target, self._integrand, members),
            )
        return last[1]

    def screened(self, models: np.ndarray) -> np.ndarray:
        """A rough log evidence, up to another constant, at well under a microsecond a model."""
        target, quadratic, found = self.target, self._quadratic, np.empty((3, len(models)))
        screen(*quadratic[:3], target.space.starts, models, found)
        size, fit, rough = found[0].astype(int), found[1], found[2]
        loss, n = np.maximum(quadratic.whole - fit, 0), len(target.offset)
        # r takes up what a model leaves unexplained, as σ does in a Gaussian one.
        rough -= (n * np.log1p(loss / n) if target.parameters else loss) / 2
        rough[size >= len(target.prior.least)] = -np.inf
        for k in range(min(size.max(initial=0) + 1, len(target.prior.least))):
            rough[size == k] += self._occam(k, fit[size == k] / quadratic.weight)
        return rough

    def _occam(self, k: int, squares: np.ndarray) -> np.ndarray:
        """The mean of N(β̂; 0, (g·c + 1/weight)·I) over g's prior, by ‖β̂‖², in logarithms."""
        prior, stride = self.target.prior, 12
        g, log_mass = prior.least[k : k + 1], np.zeros(1)
        if len(prior.table):
            end = int((prior.top[k] - X_START) / X_STEP)
            nodes = np.arange(end, 0, -stride)
            g = g + np.exp(X_START + X_STEP * nodes)
            log_mass = prior.table[min(k, len(prior.table) - 1), nodes]
        variance = g * self._integrand.c + 1 / self._quadratic.weight
        scaled = np.log1p(squares * self._quadratic.weight)
        grid = np.linspace(0, scaled.max(initial=0) + 1e-9, 48)
        logs = np.expm1(grid)[:, None] / self._quadratic.weight / variance + k * np.log(variance)
        return np.interp(scaled, grid, np.logaddexp.reduce(log_mass - logs / 2, axis=1))

    @cached_property
    def _quadratic(self) -> Quadratic:
        q, values = self.target.q, self.target.columns.values
        information, score = self._integrand.information, self._integrand.score
        gram, weight = self._integrand.gram[q:, q:].copy(), information[0, 0]
        information = information + 1e-9 * weight * np.eye(len(values))
        along = np.linalg.solve(information[:q, :q], information[:q, q:]).T
        information = information[q:, q:] - along @ information[:q, q:]
        score = score[q:] - along @ score[:q]
        whole = score @ np.linalg.solve(information, score)
        return Quadratic(information, gram, score, whole, weight)

    def _guided(self) -> Integrand:
        """The integrand with the expansion about the full model's mode."""
        target, values, response = self.target, self.target.columns.values, self._integrand.response
        if target.parameters:
            full = np.arange(target.p)[None]
            if np.isfinite(log_evidence := self.log_evidence(full)).all():
                drawn = self.particles(target.members(full), log_evidence, np.array([8]), 2, 0)
                response = target.response([np.median(drawn.shape)])
        g = target.likelihood.trials.sum()
        mode = target.mode(np.arange(len(values)), response, target.offset, g)
        information = (values * mode.point[newton.WEIGHT]) @ values.T
        every = np.arange(len(values))
        add_coupling(target.likelihood, mode.point[newton.ETA], values, every, information)
        score = values @ mode.point[newton.GRADIENT] + information @ mode.theta
        return self._integrand._replace(
            response=response,
            information=information,
            score=score,
            eta=mode.point[newton.ETA],
            gram=(values * target.likelihood.trials) @ values.T,
        )


def _particles(pairs: np.ndarray, width: int, wide_every: int) -> Particles:
    starts = np.r_[0, np.cumsum(2 * pairs)]
    count = starts[-1]
    return Particles(
        starts,
        np.zeros((count, width)),
        np.zeros(count),
        np.zeros(count),
        np.zeros(count),
        wide_every,
    )


def saturated(target: GlmTarget, response: newton.Response) -> float:
    """The greatest log-likelihood that any η gives, on the scale of :attr:`Mode.value`.

    Newton's method finds each row's best η. That of a count of 0 falls by 1 at each step.
    """
    _, y, trials, *_ = target.likelihood
    if target.family.has_risk_sets:
        risk = risk_sets_of(target.likelihood)
        # Each event is then sure to be one of those that tie with it, and are left.
        return float(-np.log(np.bincount(risk.events[1])[risk.events[1]] * (1 - risk.gone)).sum())
    if target.n_gaps:
        return 0.0
    point = np.empty((4, len(y)))
    point[newton.ETA] = target.family.on_link_scale(y, trials)
    for limit in np.geomspace(3, 0.5, 30):
        value = newton.evaluate(response, point)
        step = point[newton.GRADIENT] / np.maximum(point[newton.WEIGHT], 1e-300)
        point[newton.ETA] += step.clip(-limit, limit)
    return float(value)
