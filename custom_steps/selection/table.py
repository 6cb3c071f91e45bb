"""What the kernels ask of a prior on g, and the table that they read its scores from."""

import functools
import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from bayesift.custom_steps.kernels.selection.score import ORDER, Scores, piece_edges

# Pieces are filled this many at a time, so that no entry depends on the order of the requests.
_BLOCK = 32
_NODES = np.cos(np.pi * np.arange(ORDER) / (ORDER - 1))
_TO_POWERS = np.linalg.inv(np.vander(_NODES))


if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

#: Numbers, or in a PyMC model an expression for them. Formulas that take both are given ``xp``:
#: NumPy or ``pytensor.tensor``.
Numeric: TypeAlias = "float | np.ndarray | TensorVariable"


class Shape(NamedTuple):
    """The dimensions of one model, as numbers or as PyTensor scalars.

    Given g, its evidence is ``(1+g)^((power − size)/2) · (1 + g/(1 + odds))^(−power/2)``, where
    the odds are the explained over the residual sum of squares, R²/(1 − R²).
    """

    n: Any
    #: The candidate terms.
    p: Any
    #: The columns of the model's candidate terms.
    columns: Any
    #: The intercept and the columns that are always in.
    base: Any
    #: The number of coefficients under the g-prior.
    size: Any
    power: Any


class Scorer(Protocol):
    """See :class:`bayesift.priors.Prior`."""

    def score(self, shape: Shape, odds: np.ndarray) -> np.ndarray: ...

    def posterior_g(
        self, shape: Shape, odds: np.ndarray, model: np.ndarray, level: np.ndarray
    ) -> np.ndarray: ...

    def dof(self, shape: Shape) -> Numeric: ...


class _Entries:
    """The polynomials so far, and how many pieces they reach for each number of columns."""

    def __init__(self, sizes: int) -> None:
        self.filled = np.zeros((0, 0, 3, ORDER)), np.zeros(sizes, np.int64)
        self.lock = threading.Lock()


@functools.lru_cache(8)
def shared_entries(sizes: int, key: Hashable) -> _Entries:
    return _Entries(sizes)


class ScoreTable:
    """A prior's scores as piecewise polynomials, extended as models call for more.

    Tables of one prior and shape, such as those of a cross-validation's folds, share their entries.
    """

    def __init__(self, prior: Scorer, shapes: Shape) -> None:
        """``shapes`` holds arrays in ``columns`` and ``size``, for 0, 1, 2, ... columns."""
        self.prior, self.shapes = prior, shapes
        # The scaled odds are F times a power of 2. That puts the kink of eb-local, at F = 1, on
        # the edge of a piece, and keeps the pole at odds = −1 well away from the first.
        ratio = np.maximum(shapes.power - shapes.size, 1) / np.maximum(shapes.size, 1)
        self.scale = ratio * 2.0 ** np.maximum(np.ceil(-np.log2(ratio)), 0)

    @functools.cached_property
    def _entries(self) -> _Entries:
        # A user's prior may read values that are not its fields, so it is known by its scores too.
        shape = self.shape(len(self.scale) - 1)
        probe = self.prior.score(shape, np.array([0.01, 1.0, 100.0])).tobytes()
        return shared_entries(len(self.scale), (type(self.prior), repr(self.prior), shape, probe))

    @property
    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """The polynomials, (k, piece, quantity, power), and the pieces filled for each k."""
        return self._entries.filled

    def scores(self, *constants: float) -> Scores:
        """The table as it now stands, for a kernel, with the constants of one response."""
        table, reach = self.filled
        cells, wanted = table.reshape(-1, 3, ORDER), np.zeros_like(reach)
        return Scores(cells, table.shape[1], self.scale, reach, wanted, *constants)

    def __reduce__(self) -> tuple[object, ...]:
        return ScoreTable, (self.prior, self.shapes)

    def shape(self, k: int) -> Shape:
        return self.shapes._replace(columns=k, size=int(self.shapes.size[k]))

    def cover(self, k: np.ndarray, odds: np.ndarray) -> None:
        """Reach at least these odds for these numbers of columns."""
        largest = np.zeros(len(self.scale))
        np.maximum.at(largest, k, odds * self.scale[k] * 1.001 + 0.5)
        octaves = np.frexp(largest)[1] + 1
        self.extend(np.where(largest > 0, 4 * octaves, 0))

    def extend(self, pieces: np.ndarray) -> None:
        """Fill at least so many pieces for each number of columns."""
        with self._entries.lock:
            table, reach = self.filled
            short = np.flatnonzero(pieces > reach)
            if not len(short):
                return
            reach = reach.copy()
            ends = -(-pieces[short] // _BLOCK) * _BLOCK
            more = max(short[-1] + 1 - table.shape[0], 0), max(ends.max() - table.shape[1], 0)
            if any(more):
                table = np.pad(table, [(0, 2 * more[0]), (0, more[1]), (0, 0), (0, 0)])
            for k, end in zip(short.tolist(), ends.tolist(), strict=True):
                for first in range(reach[k], end, _BLOCK):
                    table[k, first : first + _BLOCK] = self._block(k, first)
                reach[k] = end
            self._entries.filled = table, reach

    def _block(self, k: int, first: int) -> np.ndarray:
        values = self.prior.score(self.shape(k), _block_nodes(first) / self.scale[k])
        values = values.reshape(3 * _BLOCK, ORDER)
        level = values[:, :1]
        powers = (values - level) @ _TO_POWERS.T
        powers[:, -1:] += level
        return powers.reshape(3, _BLOCK, ORDER).transpose(1, 0, 2)


@functools.cache
def _block_nodes(first: int) -> np.ndarray:
    edges = piece_edges(first, first + _BLOCK)
    return (edges[:-1, None] + np.diff(edges)[:, None] * (_NODES + 1) / 2).ravel()
