"""A compiled loop that tries changes to some variables of any model, one after another.

The steps for any model choose their changes and their random numbers in NumPy. Only the
comparisons, which need the log-density, run here, in one call and with no randomness.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.util import RandomGenerator
from pytensor.graph import FunctionGraph, graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.chain_step import ChainStep, Point, Stats
from bayesift.custom_steps.base.compat import ancestors
from bayesift.custom_steps.base.point_function import PointFunction


class TrialStep(ChainStep):
    """The base of the steps for any model. A subclass writes `scatter` and `sweep`."""

    stats_dtypes_shapes: ClassVar[dict[str, object]] = {"changed": (np.int64, [])}

    def __init__(
        self,
        vars: TensorVariable | Sequence[TensorVariable],
        *,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: Point | None = None,
        compile_kwargs: Mapping[str, object] | None = None,
        blocked: bool = True,
    ) -> None:
        self.model = pm.modelcontext(model)
        self.initial_point = initial_point or self.model.initial_point()
        self.compile_kwargs = compile_kwargs or {}
        super().__init__(vars, self.model, rng)

    def begin(self, point: Point) -> None:
        self._unscattered = self.tune

    def advance(self, point: Point) -> tuple[Point, Stats]:
        new = self.sweep(self.scatter(point) if self._unscattered else point)
        self._unscattered = False
        changed = sum(np.count_nonzero(new[v.name] != point[v.name]) for v in self.vars)
        return new, {"changed": changed}

    def scatter(self, point: Point) -> Point:
        """Move to some possible state, so that R-hat compares chains from different starts."""
        raise NotImplementedError

    def sweep(self, point: Point) -> Point:
        """One transition that leaves the posterior as it is."""
        raise NotImplementedError


class Trials(NamedTuple):
    """Changes to try in turn on a flat state.

    Trial ``m`` writes ``values[m]`` at the positions ``where[m]``, and scores the log-density there
    plus ``bonus[m]``. A trial that ``follows`` has to beat the best score of the run of trials that
    it continues. Any other has to beat the log-density of the state as it then stands.
    """

    where: np.ndarray
    values: np.ndarray
    bonus: np.ndarray
    follows: np.ndarray


class Flips(NamedTuple):
    """Trials that stand alone, and swap 0 and 1 at the one or two positions ``where[m]``."""

    where: np.ndarray
    bonus: np.ndarray


class TrialLoop:
    """Runs `Trials` on the value variables ``values``, flattened and joined in that order.

    With ``untransformed``, the state and the density are on the variables' own scale. That needs
    transforms that act on each element alone. A loop of ``flips`` runs `Flips` instead.
    """

    def __init__(
        self,
        step: TrialStep,
        values: Sequence[TensorVariable],
        untransformed: bool = False,
        flips: bool = False,
    ) -> None:
        model = step.model
        rvs = [model.values_to_rvs[value] for value in values]
        density = _conditional_density(model, rvs, jacobian=not untransformed)
        maps = [_Scale(model, rv, untransformed) for rv in rvs]
        shown = [scale.backward(value) for scale, value in zip(maps, values, strict=True)]
        start = pt.concatenate([part.ravel().astype("float64") for part in shown])

        def split(state: TensorVariable) -> list[TensorVariable]:
            parts, first = [], 0
            for scale, value in zip(maps, values, strict=True):
                part = state[first : first + value.size].reshape(value.shape, ndim=value.ndim)
                parts.append(value.type.filter_variable(scale.forward(part).astype(value.dtype)))
                first = first + value.size
            return parts

        def density_at(state: TensorVariable) -> TensorVariable:
            return graph_replace(density, dict(zip(values, split(state), strict=True)))

        # NaN compares false, so a point where the density is undefined never wins.
        def flip(
            one: TensorVariable,
            other: TensorVariable,
            bonus: TensorVariable,
            state: TensorVariable,
            held: TensorVariable,
        ) -> list[TensorVariable]:
            # Comparisons fuse into one pass, where indexing would take three.
            changed = pt.switch(pt.eq(places, one) | pt.eq(places, other), 1 - state, state)
            found = density_at(changed)
            wins = found + bonus > held
            return [pt.switch(wins, changed, state), pt.switch(wins, found, held)]

        def write(*arguments: TensorVariable) -> list[TensorVariable]:
            where, new, bonus, follows, state, held, lead = arguments
            changed, lead = state[where].set(new), pt.switch(follows, lead, held)
            found = density_at(changed)
            wins = found + bonus > lead
            pairs = (changed, state), (found, held), (found + bonus, lead)
            return [pt.switch(wins, *pair) for pair in pairs]

        where, bonus, places = pt.lmatrix(), pt.dvector(), pt.arange(start.size)
        trials = [where, bonus] if flips else [where, pt.dmatrix(), bonus, pt.vector(dtype="bool")]
        sequences = [where[:, 0, None], where[:, -1, None], bonus] if flips else trials
        carried = [start, density] if flips else [start, density, density]
        # Scan lifts whatever does not depend on the state out of the loop.
        states, *_ = pytensor.scan(
            flip if flips else write, sequences, carried, return_updates=False
        )
        # An element that kept its value skips the round trip through the transform.
        ends = [
            pt.switch(pt.eq(new, old), value, new) if untransformed else new
            for value, new, old in zip(values, split(states[-1]), split(start), strict=True)
        ]
        self.names = [value.name for value in values]
        self._run = PointFunction(step.model, ends, step.compile_kwargs, trials)

    def __call__(self, point: Point, trials: Trials | Flips) -> Point:
        if not len(trials.bonus):
            return point
        ends = self._run(point, *trials)
        return {**point, **dict(zip(self.names, ends, strict=True))}


class _Scale:
    """A variable's transform where it is asked for and there is one, or else the identity."""

    def __init__(self, model: pm.Model, rv: TensorVariable, untransformed: bool) -> None:
        self._transform = model.rvs_to_transforms.get(rv) if untransformed else None
        self._model, self._rv = model, rv

    def forward(self, x: TensorVariable) -> TensorVariable:
        return x if self._transform is None else self._apply(self._transform.forward, x)

    def backward(self, x: TensorVariable) -> TensorVariable:
        return x if self._transform is None else self._apply(self._transform.backward, x)

    def _apply(self, direction: TensorVariable, x: TensorVariable) -> TensorVariable:
        blank = x.type()
        (mapped,) = self._model.replace_rvs_by_values([direction(blank, *self._rv.owner.inputs)])
        return graph_replace(mapped, {blank: x})


def _conditional_density(
    model: pm.Model, rvs: Sequence[TensorVariable], jacobian: bool
) -> TensorVariable:
    """The terms of the log-density that depend on ``rvs``; ``jacobian`` is about theirs alone."""
    values = {model.rvs_to_values[rv] for rv in rvs}
    others = [rv for rv in model.basic_RVs + model.potentials if rv not in rvs]
    terms = model.logp(list(rvs), jacobian=jacobian, sum=False) + model.logp(others, sum=False)
    total: TensorVariable = sum(
        term.sum() for term in terms if values.intersection(ancestors([term]))
    )
    # PyMC turns a failed parameter check into -inf when it compiles, but not inside a loop.
    graph = FunctionGraph(outputs=[total.astype("float64")], copy_inputs=False, copy_orphans=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    return graph.outputs[0].copy()
