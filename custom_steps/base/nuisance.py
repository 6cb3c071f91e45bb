"""The parameters of a non-Gaussian response that belong to neither method. Free of PyMC."""

from collections.abc import Sequence

import numpy as np

from bayesift.custom_steps.base.family import ResponseFamily
from bayesift.custom_steps.kernels.cut_points import update_gaps
from bayesift.custom_steps.kernels.likelihood import ORDINAL, PARTIAL, POISSON, Likelihood
from bayesift.custom_steps.kernels.nuisance import Membership, NuisanceState, update_nuisance
from bayesift.custom_steps.kernels.risk_sets import draw_log_baseline, risk_sets_of
from bayesift.data.rows import Grouping


def names_by_grouping(name: str, groups: Sequence[Grouping], taken: bool = False) -> list[str]:
    """``tau`` for a lone grouping, unless that is ``taken``, or else ``tau_site``, ``tau_year``."""
    if len(groups) == 1 and not taken:
        return [name]
    return [f"{name}_{group.name}".replace("/", "_").replace(":", "_") for group in groups]


def effect_labels(groups: Sequence[Grouping]) -> list[str]:
    """The coordinate ``effect``: each level, after its grouping's name if there are several."""
    several = len(groups) > 1
    return [f"{g.name}: " * several + str(level) for g in groups for level in g.levels]


def membership(groups: Sequence[Grouping], n: int) -> Membership:
    """Number the levels of all groupings end to end."""
    first = np.cumsum([0, *(len(group.levels) for group in groups)])
    codes = np.array([group.codes for group in groups], np.int64).reshape(len(groups), n)
    effect = codes + first[:-1, None]
    starts = np.r_[0, np.cumsum(np.bincount(effect.ravel(), minlength=first[-1]))]
    return Membership(first, effect, starts, np.argsort(effect.ravel(), kind="stable") % n)


class Nuisance:
    """A chain's family parameters, σ, group effects and τ, and their updates given the rest of η.

    The effects of a grouping are N(0, τ²), and τ ~ HalfNormal(2.5). With a scale, that is
    HalfNormal(2.5σ), so that no result depends on the response's units. A chain that integrates
    some of these out may write its own draws into ``state``.
    """

    def __init__(
        self,
        family: ResponseFamily,
        likelihood: Likelihood,
        groups: Sequence[Grouping],
        rng: np.random.Generator,
    ) -> None:
        self.likelihood, self.groups = likelihood, membership(groups, len(likelihood.y))
        self._family = family
        self._signed = np.array([p.bounds[0] < 0 for p in family.parameters], bool)
        self._names = names_by_grouping("tau", groups)
        sigma = likelihood.y.std() * rng.uniform(0.5, 1) if family.has_scale else 1.0
        tau = sigma * rng.uniform(0.2, 1, len(groups))
        effects = 0.1 * sigma * rng.standard_normal(self.groups.first[-1])
        # One number is drawn even if there is no parameter, which fixes the results of a seed.
        shares = rng.random(len(family.parameters) or 1)
        own = [
            np.interp(u, (0, 1), p.scatter) for u, p in zip(shares, family.parameters, strict=False)
        ]
        spare = np.empty((3, len(likelihood.y) * bool(groups)))
        self.state = NuisanceState(np.array([*own, sigma]), tau, effects, spare)

    @property
    def parameters(self) -> np.ndarray:
        """The family's own parameters, as a view through which a kernel may change them."""
        return self.state.scalars[:-1]

    @property
    def sigma(self) -> float:
        """σ, or 1 for a family that has no scale."""
        return float(self.state.scalars[-1])

    def shift(self) -> np.ndarray:
        """What the group effects add to each row's η."""
        return self.state.effects[self.groups.effect].sum(axis=0)

    def update(
        self,
        eta: np.ndarray,
        rng: np.random.Generator,
        count: float = 0.0,
        squares: float = 0.0,
        move_effects: bool = True,
    ) -> float:
        """Update everything, given ``eta``: offset + intercept + Xβ, without the group effects.

        ``count`` and ``squares`` matter if there is a scale, since the coefficients' prior involves
        σ: k coefficients with covariance σ²Σ give k and β'Σ⁻¹β. σ² ~ IG(a, b) adds 2a and 2b.

        Returns what the chain must add to its intercept, which is 0 but for a partial likelihood.
        """
        likelihood, signed, whole = self.likelihood, self._signed, eta + self.shift()
        if likelihood.code == ORDINAL:
            update_gaps(likelihood.classes, self.parameters, likelihood.y, whole, rng)
            signed = signed[:0]
        elif likelihood.code == PARTIAL:
            level = self._at_events(self.shift())
            whole += draw_log_baseline(risk_sets_of(likelihood), whole, rng)
            likelihood = Likelihood(POISSON, likelihood.y, likelihood.trials)
        if len(self.state.tau) or len(signed) or self._family.has_scale:
            given = float(count), float(squares), move_effects, signed, self._family.has_scale
            update_nuisance(likelihood, self.groups, self.state, whole, *given, rng)
        # The events' mean η has a factor of its own in the kernels, and so must stay as it is.
        return level - self._at_events(self.shift()) if self._family.has_risk_sets else 0.0

    def _at_events(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.likelihood.y))

    def values(self) -> dict[str, float | np.ndarray]:
        """The present draw, under the names that ``idata`` and the PyMC models use."""
        drawn: dict[str, float | np.ndarray] = dict(zip(self._names, self.state.tau, strict=True))
        if self._names:
            drawn["effects"] = self.state.effects.copy()
        drawn.update(zip(self._family.parameter_names, self.parameters, strict=True))
        if self._family.has_scale:
            drawn["sigma"] = self.sigma
        return drawn
