"""The base of every step here: one generator per chain, and nothing carried between chains."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import RandomGenerator, get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

Point: TypeAlias = dict[str, np.ndarray]
Stats: TypeAlias = dict[str, object]


class ChainStep(BlockedStep):
    """A step that starts afresh for each chain.

    A subclass sets ``name`` and ``stats_dtypes_shapes``, builds whatever belongs to one chain in
    :meth:`begin`, and makes one transition in :meth:`advance`. It draws only from ``self.rng`` and
    adapts only while ``self.tune`` is true.

    To drive a step without ``pm.sample``, call :meth:`start_chain` and then ``step(point)``
    repeatedly, with ``stop_tuning()`` where tuning ends.
    """

    _state_class = StepMethodState

    def __init__(
        self, vars: Sequence[TensorVariable], model: pm.Model, rng: RandomGenerator = None
    ) -> None:
        self.vars = get_value_vars_from_user_vars(vars, model)
        self.start_chain(rng)

    def start_chain(self, rng: RandomGenerator) -> None:
        """Forget the last chain. The next transition reads the model's data again."""
        self.rng = get_random_generator(rng, copy=False)
        self.tune = True
        self._begun = False

    def set_rng(self, rng: RandomGenerator) -> None:
        """PyMC 5's way to announce a chain."""
        self.start_chain(rng)

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """PyMC 6's way to announce a chain."""
        self.start_chain(rng)

    def begin(self, point: Point) -> None:
        """Prepare for a chain that starts at ``point``."""

    def advance(self, point: Point) -> tuple[Point, Stats]:
        """Return the values that change, by value variable name, and the statistics."""
        raise NotImplementedError

    def step(self, point: Point) -> tuple[Point, list[Stats]]:
        if not self._begun:
            self.begin(point)
            self._begun = True
        changes, stats = self.advance(point)
        return {**point, **changes}, [stats]
