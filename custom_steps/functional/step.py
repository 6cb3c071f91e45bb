"""The step methods of functional regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesift.custom_steps.base.chain_step import Point, Stats
from bayesift.custom_steps.base.parts import BoundPart, PartStep
from bayesift.custom_steps.base.variables import Part
from bayesift.custom_steps.functional.base import Draw
from bayesift.custom_steps.functional.chain import CollapsedChain
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.published import GibbsChain, Uncollapsed
from bayesift.custom_steps.functional.target import Collapsed

_POSITIVE = ("sigma", "g")


@dataclass(frozen=True, eq=False)
class HistogramPart(Part):
    """What ``add_histogram`` declared. ``descending`` says which curves' data run backwards."""

    layout: Layout
    sampler: str
    descending: tuple[bool, ...]


class _HistogramBase(PartStep):
    """Reads the parts' data at the start of each chain, and packs draws into points."""

    part_type = HistogramPart
    sampler: ClassVar[str]

    def __init__(self, vars: Sequence[Any] | None, **kwargs: Any) -> None:
        super().__init__(vars, **kwargs)
        self._prepared: dict[BoundPart, tuple[list[np.ndarray], Any]] = {}
        # A trial draw compiles the kernels and takes the cross-products once, not in every fork.
        for bound in self.parts:
            self._new_chain(bound, bound.data("y"), np.random.default_rng(0)).advance(tune=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": {}, "_chains": [], "_begun": False}

    @classmethod
    def serves(cls, part: Part) -> bool:
        return isinstance(part, HistogramPart) and part.sampler == cls.sampler

    def _regression(self, part: HistogramPart, curves: list[np.ndarray], *others: Any) -> Any:
        raise NotImplementedError

    def _chain(self, *arguments: Any, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def _statistics(self) -> Stats:
        return {}

    def _new_chain(self, bound: BoundPart, response: np.ndarray, rng: np.random.Generator) -> Any:
        part = bound.part
        assert isinstance(part, HistogramPart)
        *curves, scalars, codes = data = _read(bound, part)
        if np.shape(response) != codes.shape or not np.isfinite(response).all():
            raise ValueError(
                f"'{part.likelihood}' and its offset need one finite value for each of the "
                f"{len(codes)} curves. Give pm.set_data the response along with the curves."
            )
        seen, regression = self._prepared.get(bound, (data, None))
        if regression is None or not all(map(np.array_equal, seen, data)):
            regression = self._regression(part, curves, scalars, codes)
            self._prepared[bound] = [array.copy() for array in data], regression
        return self._chain(part.layout, regression, response, rng=rng)

    def begin(self, point: Point) -> None:
        self._chains = [self._new_chain(b, b.response(point), self.rng) for b in self.parts]

    def advance(self, point: Point) -> tuple[Point, Stats]:
        changes: Point = {}
        for bound, chain in zip(self.parts, self._chains, strict=True):
            if bound.moving:
                # The offset may hold the variables of a part that has just been updated.
                chain.shift(chain._y - bound.response({**point, **changes}))
            draw: Draw = chain.advance(self.tune)
            for role, key in bound.keys.items():
                logged = role in _POSITIVE and key != bound.part.variables[role]
                changes[key] = np.asarray(np.log(draw[role]) if logged else draw[role])
        return changes, self._statistics()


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
            raise ValueError(
                f"The data of '{part.likelihood}' need finite values in the shapes {shapes[:-2]} "
                f"for the curves, and as many rows elsewhere. One has shape {array.shape}."
            )
    if layout.n_levels and not np.isin(codes, np.arange(layout.n_levels)).all():
        raise ValueError(f"'{part.data['by']}' must hold codes from 0 to {layout.n_levels - 1}.")
    dummies = codes[:, None] == np.arange(1, layout.n_levels)
    return [*curves, np.hstack([covariates, dummies]), codes]


class HistogramStep(_HistogramBase):
    """Update a functional regression with its intercept, heights and σ² integrated out.

    ``pm.sample`` assigns it to the variables of ``add_histogram``. Each chain starts at its own
    random state, whatever the initial point, and redraws all that it integrated out before any
    other step runs.

    Parameters
    ----------
    vars : list of variables, optional
        Any variable of each part to update. By default, every functional part of the model.
    moves : int, optional
        Metropolis-Hastings moves for each draw. By default tuning chooses from 150 to 15,000.
    """

    name = "histogram"
    sampler = "collapsed"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "moves": (np.int64, []),
        "accepted_share": (np.float64, []),
    }

    def __init__(
        self,
        vars: Sequence[Any] | None = None,
        *,
        moves: int | None = None,
        **kwargs: Any,
    ) -> None:
        if moves is not None and moves < 1:
            raise ValueError(f"moves must be at least 1, not {moves}.")
        self.moves = moves
        super().__init__(vars, **kwargs)

    def _regression(self, part: HistogramPart, curves: list[np.ndarray], *others: Any) -> Collapsed:
        return Collapsed.of(part.layout, curves, *others)

    def _chain(self, *arguments: Any, rng: np.random.Generator) -> CollapsedChain:
        _, regression, response = arguments
        return CollapsedChain(regression, response, self.moves, rng)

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
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        vars: Sequence[Any] | None = None,
        *,
        sweeps: int = 25,
        **kwargs: Any,
    ) -> None:
        if sweeps < 1:
            raise ValueError(f"sweeps must be at least 1, not {sweeps}.")
        self.sweeps = sweeps
        super().__init__(vars, **kwargs)

    def _regression(self, part: HistogramPart, curves: list[np.ndarray], *_: Any) -> Uncollapsed:
        if part.layout.published is None:
            raise ValueError("HistogramGibbsStep needs prior=bs.priors.NIG(). Use HistogramStep.")
        return Uncollapsed(part.layout, curves[0])

    def _chain(self, *arguments: Any, rng: np.random.Generator) -> GibbsChain:
        _, regression, response = arguments
        return GibbsChain(regression, response, self.sweeps, rng)


HistogramStep.register()
HistogramGibbsStep.register()
