"""The chain for any family but the Gaussian, with or without group effects.

Tuning averages the likelihood's expansion into a working response and weights, which are then
fixed. They only shape the proposals of ``kernels.functional.corrected``, so the chain is exact
however poor they are. The family's parameters, σ, the effects and τ move between its draws.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayesift.custom_steps.base.family import MOST_FOR_CURVES, ResponseFamily, check_total
from bayesift.custom_steps.base.nuisance import Nuisance
from bayesift.custom_steps.functional.base import Draw, Draws, stacked
from bayesift.custom_steps.functional.chain import SETTLING, CollapsedChain
from bayesift.custom_steps.functional.surrogates import Surrogates
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.custom_steps.functional.tuning import WINDOW
from bayesift.custom_steps.functional.working import (
    QuadraticFit,
    WorkingRegression,
    expand,
    saturated,
)
from bayesift.custom_steps.kernels.all_rows import fill_terms
from bayesift.custom_steps.kernels.functional.corrected import (
    AUXILIARY,
    INDEPENDENCE,
    RunPlan,
    Truth,
    Work,
    Working,
    wander_corrected,
)
from bayesift.custom_steps.kernels.functional.slots import MoveCounts, Slots
from bayesift.custom_steps.kernels.functional.state import VARIANCE
from bayesift.custom_steps.kernels.likelihood import Likelihood, total_constant
from bayesift.data.rows import Grouping, Rows

_NEWTON_ROUNDS = 5
_AUXILIARY_ACCEPTANCE = 0.3


def prepare_generalised(
    family: ResponseFamily, y: np.ndarray, rows: Rows, regression: Collapsed
) -> Callable[..., "GeneralisedChain"]:
    """Check the response's size, and return the chain's constructor with the data filled in."""
    likelihood = family.likelihood(y, rows)
    check_total(family.n_events(likelihood.y, likelihood.trials), MOST_FOR_CURVES)
    return partial(GeneralisedChain, family, likelihood, rows.groups, regression)


class GeneralisedChain(CollapsedChain):
    """Its draws have the family's parameters too, and their score is the joint density."""

    _MOST_MOVES = 5_000

    def __init__(
        self,
        family: ResponseFamily,
        likelihood: Likelihood,
        groups: Sequence[Grouping],
        regression: Collapsed,
        n_moves: int | None,
        rng: np.random.Generator,
        offset: np.ndarray | None = None,
    ) -> None:
        y = likelihood.y / regression.layout.response_unit
        self._nuisance = Nuisance(family, likelihood._replace(y=y), groups, rng)
        self._has_risk_sets = family.has_risk_sets
        self._independence_acceptance, self._log_slack = 0.5, -1.0
        self._sums: np.ndarray | float = 0.0
        super().__init__(regression, likelihood.y, n_moves, rng, offset)

    def use(self, regression: Collapsed) -> None:
        if self._has_risk_sets:  # The events' mean η has a factor of its own, and must stay.
            events = self._nuisance.likelihood.y
            old, new = (r.fit(self._state)[: len(events)] for r in (self._regression, regression))
            self._state.fixed[0] += np.average(old - new, weights=events)
        super().use(regression)
        self._surrogates.forget()
        self._nearest()

    @property
    def _variance(self) -> float:
        """The prior's σ²."""
        return self._layout.dispersion or self._nuisance.sigma**2

    def _log_tau(self) -> np.ndarray:
        return np.log(self._nuisance.state.tau / np.sqrt(self._variance))

    def _expand(self, eta: np.ndarray) -> QuadraticFit:
        nuisance = self._nuisance
        return expand(nuisance.likelihood, eta, nuisance.parameters, nuisance.sigma, self._variance)

    def _build(self, log_tau: np.ndarray) -> WorkingRegression:
        return WorkingRegression(self._regression, self._about, self._nuisance.groups, log_tau)

    def _aim(self) -> None:
        """Each surrogate notices a new offset by itself."""

    def _nearest(self) -> Working:
        self._target, working = self._surrogates.nearest(self._log_tau()).given(self._offset)
        return working

    def _start(self) -> None:
        """Find the posterior by damped Newton steps, with uncorrected moves between them."""
        nuisance, n = self._nuisance, len(self._y)
        if self._layout.dispersion:
            eta, limit = saturated(nuisance.likelihood, nuisance.parameters), 2.0
        else:
            eta, limit = self._offset + np.median(self._y - self._offset), np.inf
            distances = np.abs(self._y - eta)
            nuisance.state.tau[:] /= nuisance.sigma
            nuisance.state.scalars[-1] = 1.5 * np.median(distances) or distances.mean()
            nuisance.state.tau[:] *= nuisance.sigma
        for turn in range(_NEWTON_ROUNDS):
            self._about = self._expand(eta)
            near = self._build(self._log_tau())
            target, working = near.given(self._offset)
            if turn == 0:
                self._scatter(target, self._variance)
            self._state.noise[VARIANCE] = self._variance
            self._settle(target, SETTLING // _NEWTON_ROUNDS)
            fit = self._regression.fit(self._state)
            fixed, prior = fit[:n] + self._offset, fit[n:] - self._regression.prior_rows
            nuisance.state.effects[:] = near.draw_effects(fixed, self._variance, self._rng)
            eta = eta + np.clip(fixed + nuisance.shift() - eta, -limit, limit)
            for _ in range(3):
                self._update_nuisance(fixed, prior)
        self._about = self._expand(eta)
        self._surrogates = Surrogates(self._build, self._regression.nbytes, self._log_tau())
        self._nearest()
        rows, counts = np.empty((3, len(working.response))), np.zeros((2, 3), np.int64)
        along, terms = np.empty((2, len(target.root))), np.empty((2, n))
        self._work = Work(self._trial, rows, along, np.empty(n), terms, *counts)
        for _ in range(3):
            self._run(WINDOW, tuning=True)

    def _update_nuisance(self, eta: np.ndarray, prior_residuals: np.ndarray) -> None:
        """`eta` is without the group effects, and is kept in step with the intercept."""
        a, b = self._regression.sigma_prior
        count = self._state.sizes[0] + len(prior_residuals) + 2 * a
        squares = self._height_squares() + prior_residuals @ prior_residuals + 2 * b
        change = self._nuisance.update(eta, self._rng, count, squares)
        self._state.fixed[0] += change
        eta += change
        self._state.noise[VARIANCE] = self._variance

    def _plan(self) -> RunPlan:
        """Enough runs that a draw seldom stands still, each about as costly as its correction."""
        independence, length = self._independence_acceptance, max(20, len(self._y) // 8)
        runs = max(int(3 / max(independence, 0.15)), self.n_moves // length)
        auxiliary = max(0.7 * (1 - independence) ** 2, 0.05)
        stretch = 0.3 * auxiliary if self._layout.dispersion else 0.0
        return RunPlan(
            runs, max(self.n_moves // runs, 1), auxiliary, stretch, np.exp(self._log_slack)
        )

    def _truth(self, working: Working) -> Truth:
        nuisance, n = self._nuisance, len(self._y)
        groups, tau, effects = nuisance.groups, nuisance.state.tau, nuisance.state.effects
        precision = np.full(len(working.response) - n, 1 / self._variance)
        if len(tau):
            sd = np.repeat(tau, np.diff(groups.first)) * working.root_weight[n:]
            precision[: len(effects)] = sd**-2
        family = nuisance.likelihood, nuisance.parameters, nuisance.sigma
        return Truth(*family, precision, groups.effect, effects)

    def _fill(self, slots: Slots, count: int, tuning: bool) -> tuple[MoveCounts, Draws]:
        nuisance, work, accepted, draws = self._nuisance, self._work, 0, list[Draw]()
        plan, levels = self._plan(), np.empty(count)
        has_parameters = bool(nuisance.values())
        for at in range(count):
            working = self._nearest()
            given = working, self._truth(working), plan, work, self._menu, self._rng
            accepted += wander_corrected(self._target, self._state, *given)
            eta, prior = work.eta, slice(len(working.root_weight), None)
            if has_parameters:
                eta = eta - nuisance.shift()
                self._update_nuisance(eta, working.response[prior] - work.fits[0, prior])
                eta += nuisance.shift()
            self._record(self._target, slots, at)
            own = nuisance.parameters, nuisance.sigma
            score = fill_terms(nuisance.likelihood, eta, *own, *work.terms)
            if has_parameters:
                score += total_constant(nuisance.likelihood, *own)
            draws.append({**nuisance.values(), "log_posterior": score})
            if self._has_risk_sets:
                levels[at] = np.mean(eta - self._offset - nuisance.shift())
            if tuning:
                self._learn(eta)
                plan = self._plan()
            work.tried[:] = work.kept[:] = 0
        if self._has_risk_sets:  # The kernels' intercept means nothing. This one centres η.
            slots.fixed[:, 0] -= levels
        found = stacked(draws)
        found["log_posterior"] += slots.log_prior + slots.log_heights
        return MoveCounts(accepted), found

    def _learn(self, eta: np.ndarray) -> None:
        tried, kept = self._work.tried, self._work.kept
        if tried[INDEPENDENCE]:
            self._independence_acceptance += 0.03 * (
                kept[INDEPENDENCE] / tried[INDEPENDENCE] - self._independence_acceptance
            )
        if tried[AUXILIARY]:
            step = 0.3 * (kept[AUXILIARY] / tried[AUXILIARY] - _AUXILIARY_ACCEPTANCE)
            self._log_slack = min(max(self._log_slack + step, -12.0), 3.0)
        self._sums = self._sums + np.array(self._expand(eta))
        if (seen := self._surrogates.observe(self._log_tau())) is not None:
            self._about, self._sums = QuadraticFit(*np.divide(self._sums, len(seen))), 0.0
