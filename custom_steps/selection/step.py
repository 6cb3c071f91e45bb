"""The PyMC step for γ and everything that it integrates out."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from bayesift.custom_steps.base.chain_step import Point, Stats
from bayesift.custom_steps.base.parts import BoundPart, PartStep
from bayesift.custom_steps.base.variables import Part
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.chain import SAMPLERS, GammaChain, as_models, load_kernels
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.regression import Form, Reduction
from bayesift.custom_steps.selection.table import Scorer

# The most transitions that are made ahead of their turn, and the most entries that they hold.
_MOST_AHEAD, _MOST_CELLS = 128, 2**16


@dataclass(frozen=True, eq=False)
class ZellnerPart(Part):
    """What ``add_zellner`` declared.

    Attributes
    ----------
    centre
        ``centred_intercept`` is the mean response at this value of the columns.
    idle_sd
        The standard deviation of each entry of ``beta_raw`` while its term is out.
    """

    prior: Scorer
    form: Form
    space: Space
    listed: np.ndarray | None
    centre: np.ndarray
    idle_sd: np.ndarray


class _Updater:
    """One part within one chain."""

    def __init__(self, bound: BoundPart, sampler: str, point: Point) -> None:
        self.bound, self.part = bound, cast(ZellnerPart, bound.part)
        weights = bound.data("weights") if "weights" in self.part.data else None
        self.reduction = Reduction(bound.data("X"), weights, self.part.form)
        regression = self.reduction.regression(bound.response(point))
        evidence = Evidence(self.part.prior, regression, self.part.space)
        self.chain = GammaChain(evidence, sampler, self.part.listed)
        self.gamma: np.ndarray | None = None
        self.inclusion = np.zeros(evidence.p)
        self._ahead: deque[Point] = deque()
        # What the next of those transitions starts from, and how many have followed each other.
        self._expected, self._streak = (b"", True), 0

    def transition(self, point: Point, rng: np.random.Generator, tuning: bool) -> Point:
        """Draw γ, and then the part's other variables given γ.

        Unless an offset moves, the chain depends on nothing but γ. It then runs ahead, so that
        many draws share the cost of NumPy's calls. They are dropped if the caller changes γ.
        """
        key = self.bound.keys["gamma"]
        if self.bound.moving or self._expected != (point[key].tobytes(), tuning):
            self._ahead.clear()
            self._streak = 0
        if not self._ahead:
            gammas = [self.move(point, rng, tuning)]
            for _ in range(min(self._streak // 4, _MOST_AHEAD, _MOST_CELLS // len(gammas[0]))):
                gammas.append(self.chain.advance(gammas[-1], rng, tuning)[0])
            self._ahead.extend(self.redraw(np.array(gammas), rng))
        changes = self._ahead.popleft()
        self.gamma = changes[key]
        self._expected, self._streak = (self.gamma.tobytes(), tuning), self._streak + 1
        return changes

    def move(self, point: Point, rng: np.random.Generator, tuning: bool) -> np.ndarray:
        """Draw γ with all the part's other variables integrated out."""
        chain, gamma = self.chain, point[self.bound.keys["gamma"]].astype(np.int8)
        if self.bound.moving:
            regression = self.reduction.regression(self.bound.response(point))
            chain.evidence = chain.evidence.responding(regression)
        if chain.listed is None:
            ours = self.gamma is not None and np.array_equal(gamma, self.gamma)
            if self.gamma is None and tuning and not gamma.any():
                gamma = chain.scatter(rng)
            elif not ours and not chain.allows(gamma):
                raise ValueError("gamma is at a model of no probability. Start it elsewhere.")
        self.gamma, self.inclusion = chain.advance(gamma, rng, tuning)
        return self.gamma

    def redraw(self, gammas: np.ndarray, rng: np.random.Generator) -> list[Point]:
        """Draw those variables again given each γ, before any other step can read them."""
        keys, part, count = self.bound.keys, self.part, len(gammas)
        values = {"gamma": gammas}
        if "beta_raw" in keys:
            drawn = self.chain.evidence.draw(as_models(gammas), rng)
            row, slot = np.nonzero(drawn.members > 0)
            columns, slopes = part.form.order[drawn.members[row, slot] - 1], drawn.values[row, slot]
            values["beta_raw"] = rng.standard_normal((count, len(part.idle_sd))) * part.idle_sd
            values["beta_raw"][row, columns] = slopes
            shift = np.bincount(row, part.centre[columns] * slopes, count)
            values["centred_intercept"] = drawn.values[:, 0] + shift
            values["sigma"], values["g"] = np.log(drawn.sigma), np.log(drawn.g)
        return [{key: values[role][i, ...] for role, key in keys.items()} for i in range(count)]


class ZellnerStep(PartStep):
    """Collapsed Gibbs sampling of the parts declared by ``zellner`` or ``add_zellner``.

    γ moves with the coefficients, σ and g integrated out. Those are then drawn exactly given γ.
    A bare ``pm.sample()`` chooses this step; name it to choose the sampler.

    Parameters
    ----------
    vars : list of variables, optional
        Any variable of each part to update. By default, all such parts of the model.
    sampler : {"auto", "collapsed", "wide", "gibbs"}, default "auto"
        ``"collapsed"`` flips each indicator in turn and swaps terms. ``"wide"`` does so on random
        working sets, whose chances it learns during tuning. ``"gibbs"`` is the published sampler,
        with flips alone. ``"auto"`` is ``"wide"`` above 128 columns, else ``"collapsed"``.
    """

    name = "zellner"
    part_type = ZellnerPart
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"model_size": (np.int64, [])}

    def __init__(
        self, vars: Sequence[Any] | None = None, *, sampler: str = "auto", **kwargs: Any
    ) -> None:
        if sampler not in SAMPLERS:
            raise ValueError(f"sampler must be one of {SAMPLERS}, not {sampler!r}.")
        self.sampler = sampler
        self.updaters: list[_Updater] = []
        super().__init__(vars, **kwargs)
        load_kernels(cast(ZellnerPart, self.parts[0].part).prior)

    def begin(self, point: Point) -> None:
        self.updaters.clear()
        self.updaters.extend(_Updater(bound, self.sampler, point) for bound in self.parts)

    def advance(self, point: Point) -> tuple[Point, Stats]:
        changes: Point = {}
        size = 0
        for updater in self.updaters:
            changes |= updater.transition(point, self.rng, self.tune)
            size += int(np.count_nonzero(changes[updater.bound.keys["gamma"]]))
        return changes, {"model_size": size}


ZellnerStep.register()
