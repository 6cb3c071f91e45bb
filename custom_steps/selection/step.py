"""The PyMC step of variable selection."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.chain_step import Point, Stats
from bayesift.custom_steps.base.part_step import PartStep
from bayesift.custom_steps.selection.chain import SAMPLERS
from bayesift.custom_steps.selection.part import ZellnerPart
from bayesift.custom_steps.selection.ridge import move_along_ridge
from bayesift.custom_steps.selection.updaters import Updater, updater_of
from bayesift.data.arguments import check_choice


class ZellnerStep(PartStep):
    """Samples the parts declared by ``zellner`` or ``add_zellner``.

    It drives the chain that ``bayesift.select`` runs for the part's family and noise. Under the
    Gaussian, γ moves with the coefficients, σ and g integrated out, and those are then drawn
    exactly given γ. A bare ``pm.sample()`` chooses this step; name it to choose the sampler.

    Parameters
    ----------
    vars : list of variables, optional
        Any variable of each part to update. By default, all such parts of the model.
    sampler : {"auto", "collapsed", "wide", "gibbs"}, default "auto"
        ``"collapsed"`` flips each indicator in turn and swaps terms. ``"wide"`` does so on random
        working sets, whose chances it learns during tuning. ``"gibbs"`` is the published sampler,
        with flips alone. ``"auto"`` is ``"wide"`` above 128 columns, else ``"collapsed"``;
        but it draws γ exactly if there are at most 15 terms, the rows are independent, and no
        other variable enters the offset.
    """

    name = "zellner"
    part_type = ZellnerPart
    stats_dtypes_shapes: ClassVar[dict[str, object]] = {"model_size": (np.int64, [])}

    def __init__(
        self, vars: Sequence[TensorVariable] | None = None, *, sampler: str = "auto", **kwargs: Any
    ) -> None:
        self.sampler = check_choice("sampler", sampler, SAMPLERS)
        self.updaters: list[Updater] = []
        super().__init__(vars, **kwargs)
        # A trial draw compiles the kernels once, not in every fork.
        for bound in self.parts:
            updater_of(bound, self.sampler, np.random.default_rng(0), None).draw({}, False)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "updaters": [], "_begun": False}

    def begin(self, point: Point) -> None:
        self.updaters = [updater_of(bound, self.sampler, self.rng, point) for bound in self.parts]
        super().begin(point)

    def advance(self, point: Point) -> tuple[Point, Stats]:
        size = 0
        for updater, ridge in zip(self.updaters, self.ridges, strict=True):
            bound, (drawn, changes) = updater.bound, updater.draw(point, self.tune)
            point = bound.with_effects({**point, **changes}, drawn, self.rng)
            if ridge is not None and ridge.due(point):
                point = move_along_ridge(ridge, point, drawn, self.rng, self.tune)
                updater.follow(point)
            size += int(np.count_nonzero(point[bound.keys["gamma"]]))
        return point, {"model_size": size}


ZellnerStep.register()
