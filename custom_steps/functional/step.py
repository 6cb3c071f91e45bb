"""The step methods of functional regression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.chain_step import Point, Stats
from bayesift.custom_steps.base.part_step import PartStep
from bayesift.custom_steps.base.parts import BoundPart
from bayesift.custom_steps.base.ridge_move import RidgeMove
from bayesift.custom_steps.base.variables import Part
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.start import prepare_chains
from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError


@dataclass(frozen=True, eq=False, kw_only=True)
class HistogramPart(Part):
    """What ``add_histogram`` declared. ``descending`` says which curves' data run backwards."""

    layout: Layout
    descending: tuple[bool, ...]
    #: For each curve, what ``preprocess`` does to its values.
    corrections: tuple[Callable[[np.ndarray], np.ndarray], ...]


class _HistogramBase(PartStep):
    """Reads the parts' data at the start of each chain, and packs draws into points."""

    part_type = HistogramPart
    sampler: ClassVar[str]

    def __init__(
        self, vars: Sequence[TensorVariable] | None, moves: int | None, **kwargs: Any
    ) -> None:
        super().__init__(vars, **kwargs)
        self._moves = moves
        self._prepared: dict[BoundPart, tuple[list[np.ndarray], Any]] = {}
        # A trial draw compiles the kernels and takes the cross-products once, not in every fork.
        for bound in self.parts:
            self._prepare(bound)(moves, np.random.default_rng(0)).advance(False)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_prepared": {}, "_chains": [], "_begun": False}

    def _statistics(self) -> Stats:
        return {}

    def _prepare(self, bound: BoundPart) -> Any:
        """What starts a chain on the part's present data."""
        part = bound.part
        assert isinstance(part, HistogramPart)
        if self.sampler == "gibbs" and part.layout.published is None:
            raise DataError("HistogramGibbsStep needs prior=bs.priors.NIG(). Use HistogramStep.")
        data = [bound.data(role) for role in part.data]
        seen, start = self._prepared.get(bound, (data, None))
        if start is None or not all(map(np.array_equal, seen, data)):
            *curves, scalars, codes = _read(bound, part)
            y, _, rows, noise = bound.read(len(codes))
            about_rows = y, rows, part.family, noise
            start = prepare_chains(part.layout, self.sampler, curves, scalars, codes, *about_rows)
            self._prepared[bound] = [array.copy() for array in data], start
        return start

    def begin(self, point: Point) -> None:
        self._chains = [
            self._prepare(bound)(self._moves, self.rng, bound.offset(point)) for bound in self.parts
        ]
        super().begin(point)

    def advance(self, point: Point) -> tuple[Point, Stats]:
        for bound, chain, ridge in zip(self.parts, self._chains, self.ridges, strict=True):
            if bound.moving:
                chain.shift(bound.offset(point))
            drawn = chain.advance(self.tune)
            point = bound.with_effects({**point, **bound.pack(drawn)}, drawn, self.rng)
            if ridge is not None and ridge.due(point):
                point = self._move_intercept(ridge, point, drawn)
                chain.shift_intercept(float(point[bound.keys["intercept"]] - drawn["intercept"]))
        return point, self._statistics()

    def _move_intercept(self, ridge: RidgeMove, point: Point, drawn: dict[str, Any]) -> Point:
        key, used = ridge.bound.keys["intercept"], np.ones(1, bool)
        ones, theta = np.ones((len(ridge.bound.observed.y), 1)), np.array([drawn["intercept"]])
        if (walk := ridge.walk(point, drawn, ones, theta, self.tune)) is None:
            return point
        walk.attempt(used, used, lambda theta: {key: np.array(theta[0])}, self.rng)
        return walk.point


def _read(bound: BoundPart, part: HistogramPart) -> list[np.ndarray]:
    """The curves on ascending grids, the scalar columns and the levels' codes, as they are now."""
    layout = part.layout
    curves = [
        bound.data(f"curve {c}")[:, :: -1 if backwards else 1]
        for c, backwards in enumerate(part.descending)
    ]
    n = len(curves[0])
    covariates = bound.data("covariates") if "covariates" in part.data else np.empty((n, 0))
    codes = bound.data("by") if layout.n_levels else np.zeros(n, np.int64)
    n_covariates = len(layout.whitening) - max(layout.n_levels - 1, 0)
    shapes = [(n, len(weights)) for weights in layout.weights] + [(n, n_covariates), (n,)]
    for array, shape in zip([*curves, covariates, codes], shapes, strict=True):
        if array.shape != shape or not np.isfinite(array).all():
            raise DataError(
                f"The data of '{part.likelihood}' need finite values in the shapes {shapes[:-2]} "
                f"for the curves, and as many rows elsewhere. One has shape {array.shape}."
            )
    if layout.n_levels and not np.isin(codes, np.arange(layout.n_levels)).all():
        raise DataError(f"'{part.data['by']}' must hold codes from 0 to {layout.n_levels - 1}.")
    dummies = codes[:, None] == np.arange(1, layout.n_levels)
    curves = [correct(values) for correct, values in zip(part.corrections, curves, strict=True)]
    return [*curves, np.hstack([covariates, dummies]), codes]


class HistogramStep(_HistogramBase):
    """Update a functional regression with the chain that ``bayesift.functional`` runs.

    ``pm.sample`` assigns it to the variables of ``add_histogram``. Each chain starts at its own
    random state, whatever the initial point, and redraws all that it integrated out before any
    other step runs.

    Parameters
    ----------
    vars : list of variables, optional
        Any variable of each part to update. By default, every functional part of the model.
    moves : int, optional
        Metropolis-Hastings moves for each draw. By default tuning chooses from 150 to 12,000.
    """

    name = "histogram"
    sampler = "collapsed"
    stats_dtypes_shapes: ClassVar[dict[str, object]] = {
        "moves": (np.int64, []),
        "accepted_share": (np.float64, []),
    }

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        moves: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vars, None if moves is None else check_count("moves", moves), **kwargs)

    def _statistics(self) -> Stats:
        return {
            "moves": sum(chain.n_moves for chain in self._chains),
            "accepted_share": min(chain.acceptance for chain in self._chains),
        }


class HistogramGibbsStep(_HistogramBase):
    """The published Gibbs sampler: μ, β*, σ², then each mₖ and ℓₖ over its whole grid.

    ``pm.sample`` assigns it to a part declared with ``sampler="gibbs"``. It needs the NIG prior.

    Parameters
    ----------
    vars
        As for :class:`HistogramStep`.
    sweeps : int, default 25
        Sweeps for each draw.
    """

    name = "histogram_gibbs"
    sampler = "gibbs"
    stats_dtypes_shapes: ClassVar[dict[str, object]] = {}

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        sweeps: int = 25,
        **kwargs: Any,
    ) -> None:
        super().__init__(vars, check_count("sweeps", sweeps), **kwargs)


HistogramStep.register()
HistogramGibbsStep.register()
