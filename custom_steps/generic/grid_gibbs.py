"""A step that draws each element of a variable over a whole grid, in any model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob import transforms
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.chain_step import Point
from bayesift.custom_steps.base.point_function import PointFunction
from bayesift.custom_steps.generic.trials import TrialLoop, Trials, TrialStep

MAX_EVALUATIONS = 10_000_000
_ELEMENTWISE = (transforms.LogTransform, transforms.LogOddsTransform, transforms.IntervalTransform)


class GridGibbs(TrialStep):
    """Draw each element from its full conditional, evaluated over a grid.

    It needs only the model's log-density, and jumps between distant modes in one draw.

    Parameters
    ----------
    vars : list of variables
        Discrete or continuous variables of any shapes.
    grid : array of shape (points,), or dict of variable name to array, optional
        For a discrete variable, the values that it may take. ``DiscreteUniform``, ``Categorical``,
        ``Bernoulli``, ``Binomial`` and ``BetaBinomial`` need none. For a continuous variable, the
        edges of cells, in its own units: the step draws a cell, then moves within it, so the
        spacing affects only the mixing. Either way the posterior is restricted to the grid's range.
    **options
        ``model``, ``rng``, ``initial_point`` and ``compile_kwargs``, as for PyMC's own steps.
    """

    name = "grid_gibbs"

    def __init__(
        self,
        vars: TensorVariable | Sequence[TensorVariable],
        *,
        grid: ArrayLike | Mapping[str, ArrayLike] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(vars, **options)
        rvs = [self.model.values_to_rvs[value] for value in self.vars]
        names = [rv.name for rv in rvs]
        grids = grid if isinstance(grid, Mapping) else dict.fromkeys(names, grid)
        if unknown := [name for name in grids if name not in names]:
            raise ValueError(f"grid names {unknown}, but the step's variables are {names}.")
        continuous = self.model.continuous_value_vars
        self._grids: list[Any] = [
            (_Cells if value in continuous else _Values)(self, rv, grids.get(rv.name))
            for value, rv in zip(self.vars, rvs, strict=True)
        ]

    def scatter(self, point: Point) -> Point:
        for grid in self._grids:
            point = grid.update(point, self.rng, lambda shape: 1e6 * self._noise(shape))
        return point

    def sweep(self, point: Point) -> Point:
        for grid in self._grids:
            point = grid.update(point, self.rng, self._noise)
        return point

    def _noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """The largest of log-weights plus Gumbel noise is a draw in proportion to the weights."""
        return self.rng.gumbel(size=shape)


class _Values:
    """The values of a discrete variable: those given, or those between its bounds."""

    def __init__(self, step: TrialStep, rv: TensorVariable, grid: ArrayLike | None) -> None:
        model, point = step.model, step.initial_point
        value = model.rvs_to_values[rv]
        self._name, self._label = value.name, rv.name
        self._grid = None if grid is None else _checked(grid, rv.name, least=1)
        if self._grid is None:
            # Bounds may depend on other variables, as the second of two change points does.
            bounds = model.replace_rvs_by_values([pt.as_tensor(end) for end in _bounds(rv)])
            ends = [pt.broadcast_to(end, value.shape).ravel() for end in bounds]
            self._bounds = PointFunction(model, ends, step.compile_kwargs)
        elif (self._grid % 1).any():
            raise ValueError(f"{rv.name!r} is discrete, so its grid must hold whole numbers.")
        self._candidates(point)
        self._loop = TrialLoop(step, [value])

    def _candidates(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Values by element, and log-weights that rule out the padding of the shorter rows."""
        size = np.size(point[self._name])
        if self._grid is not None:
            _check_size(self._label, size, len(self._grid))
            return np.tile(self._grid, (size, 1)), np.zeros((size, len(self._grid)))
        lower, upper = (end[:, None] for end in self._bounds(point))
        width = int((upper - lower).max()) + 1
        _check_size(self._label, size, width)
        values = lower + np.arange(width, dtype=float)
        return np.minimum(values, upper), np.where(values > upper, -np.inf, 0.0)

    def update(self, point: Point, rng: np.random.Generator, noise: Any) -> Point:
        values, log_weights = self._candidates(point)
        here = values == np.reshape(point[self._name], (-1, 1))
        return self._loop(point, _contest(values, log_weights + noise(values.shape), here))


class _Cells:
    """A continuous variable, as the index of a cell and a relative position within it."""

    def __init__(self, step: TrialStep, rv: TensorVariable, grid: ArrayLike | None) -> None:
        model, point = step.model, step.initial_point
        if grid is None:
            raise ValueError(f"{rv.name!r} is continuous: give its cells' edges as grid=.")
        if not isinstance(model.rvs_to_transforms.get(rv), (*_ELEMENTWISE, type(None))):
            raise ValueError(
                f"The transform of {rv.name!r} may tie its elements together, so they cannot be "
                "drawn one at a time. Leave it to NUTS."
            )
        value = model.rvs_to_values[rv]
        self._edges = _checked(grid, rv.name, least=2)
        _check_size(rv.name, np.size(point[value.name]), len(self._edges))
        self._current = PointFunction(model, model.replace_rvs_by_values([rv]), step.compile_kwargs)
        self._loop = TrialLoop(step, [value], untransformed=True)

    def _locate(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        x = np.reshape(self._current(point)[0], (-1, 1))
        return x, np.searchsorted(self._edges, x, side="right") - 1

    def update(self, point: Point, rng: np.random.Generator, noise: Any) -> Point:
        starts, widths = self._edges[:-1], np.diff(self._edges)
        x, cell = self._locate(point)
        here = cell == np.arange(len(widths))
        cell = cell.clip(0, len(widths) - 1)
        within = np.where(here.any(1, keepdims=True), (x - starts[cell]) / widths[cell], 0.5)
        values = starts + within * widths
        point = self._loop(point, _contest(values, np.log(widths) + noise(values.shape), here))

        x, cell = self._locate(point)
        cell = cell.clip(0, len(widths) - 1)
        values = np.hstack([x, starts[cell] + rng.random(x.shape) * widths[cell]])
        here = np.broadcast_to([True, False], values.shape)
        return self._loop(point, _contest(values, noise(values.shape), here))


def _contest(values: np.ndarray, scores: np.ndarray, here: np.ndarray) -> Trials:
    """For each element (row), trials whose winner has the largest log-density plus score.

    The current value, marked by ``here``, enters as the state to beat, so scores are taken relative
    to its own. An element that is off its grid moves to the first value that is possible.
    """
    own = np.where(here, scores, -np.inf).max(axis=1, keepdims=True)
    tried = ~here & (scores > -np.inf)
    rows = np.nonzero(tried)[0]
    follows = np.diff(rows, prepend=-1) == 0
    return Trials(rows[:, None], values[tried][:, None], scores[tried] - own[rows, 0], follows)


def _bounds(rv: TensorVariable) -> tuple[Any, Any]:
    op = rv.owner.op
    if isinstance(op, pm.Bernoulli):
        return 0, 1
    if isinstance(op, pm.Categorical):
        return 0, op.dist_params(rv.owner)[0].shape[-1] - 1
    if isinstance(op, pm.DiscreteUniform):
        return tuple(op.dist_params(rv.owner))
    if isinstance(op, pm.Binomial | pm.BetaBinomial):
        return 0, op.dist_params(rv.owner)[0]
    raise ValueError(f"The values that {rv.name!r} can take are not known: give them as grid=.")


def _checked(grid: ArrayLike, name: str, least: int) -> np.ndarray:
    points = np.asarray(grid, dtype=float)
    if points.ndim != 1 or not np.isfinite(points).all() or len(np.unique(points)) < least:
        raise ValueError(
            f"The grid of {name!r} must list at least {least} finite, distinct values."
        )
    return np.unique(points)


def _check_size(name: str, elements: int, points: int) -> None:
    if elements * points > MAX_EVALUATIONS:
        raise ValueError(
            f"One draw of {name!r} would evaluate the model {elements * points:,} times, and the "
            f"limit is {MAX_EVALUATIONS:,}. Give a smaller grid=."
        )
