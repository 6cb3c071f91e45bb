"""A model's evidence, looked up in a table so that the kernels need not know the prior on g.

Under every prior, a model with k columns has

    log evidence = h(k, B/A) − (N/2)·log(A + B)

where A is its residual sum of squares and B the sum of squares that it explains, each plus a
constant. A + B is the same for all models unless the prior has a mean. The table holds h, and the
posterior mean and variance of t = 1/(1+g), as polynomials in w = scale[k]·B/A: four pieces on
[0, 1), then four to each octave, so that the bits of w give the piece without a logarithm.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.lanes import (
    at_least,
    bits_of,
    choose,
    each,
    index,
    part,
    whole,
)

#: It must be even.
ORDER = 10


class Scores(NamedTuple):
    """The table, and the constants of one response."""

    #: (cell, quantity, power), highest power first; the quantities are h, E t and Var t. Piece i
    #: for k columns is the cell k·pieces + i.
    table: np.ndarray
    pieces: int
    scale: np.ndarray
    #: How many pieces are filled, for each k.
    reach: np.ndarray
    #: A kernel that needs more pieces than ``reach`` writes how many here, and gives up.
    wanted: np.ndarray
    #: The residual sum of squares that rounding alone would leave.
    floor: float
    extra_rss: float
    extra_fit: float
    #: N/2 if A + B varies between models, otherwise 0.
    half_power: float


def piece_edges(first: int, last: int) -> np.ndarray:
    """The values of w that bound pieces ``first`` to ``last - 1``."""
    piece = np.arange(first, last + 1)
    return np.where(piece < 4, piece / 4, (1 + piece % 4 / 4) * 2.0 ** (piece // 4 - 1))


@part
def locate(w: Any) -> tuple[Any, Any]:
    """The piece that holds w, and w's place in it from −1 to 1."""
    small = w < 1.0
    bits = bits_of(w + small)
    return (bits >> 50) - 4088 - 4 * small, (bits & ((1 << 50) - 1)) * 2.0**-49 - 1.0


@part
def evaluate(table: np.ndarray, cell: Any, x: Any, quantity: int) -> Any:
    """The even and the odd powers are summed apart, which halves the wait on each product."""
    row, square = index(cell), x * x
    odd, even = table[row, quantity, 0], table[row, quantity, 1]
    for power in range(2, ORDER, 2):
        odd = odd * square + table[row, quantity, power]
        even = even * square + table[row, quantity, power + 1]
    return odd * x + even


@inner_kernel(error_model="numpy", inline="always")
def log_evidence(scores: Scores, k: int, rss: float, fit: float) -> float:
    """The log evidence, or −inf with a request in ``wanted`` if the table is too short."""
    a = max(rss, scores.floor) + scores.extra_rss
    b = max(fit, 0.0) + scores.extra_fit
    piece, x = locate(scores.scale[k] * b / a)
    value = -np.inf
    if piece < scores.reach[k]:
        value = evaluate(scores.table, k * scores.pieces + piece, x, 0)
        if scores.half_power > 0.0:
            value -= scores.half_power * np.log(a + b)
    else:
        scores.wanted[k] = max(scores.wanted[k], piece + 1)
    return value


@part
def look_up(
    scores: Scores, count: int, size: np.ndarray, rss: np.ndarray, fit: np.ndarray, out: np.ndarray
) -> None:
    """Fill :func:`score_models`' rows for the evidence, A and B, and leave each model's cell and
    place in the other two. Only the short first and last loops cannot be vectorised."""
    table, scale = scores.table, scores.scale
    for s in each(0, count):
        out[1, s] = scale[index(at_least(size[s], 0))]
    for s in each(0, count):
        a = at_least(rss[s], scores.floor) + scores.extra_rss
        b = at_least(fit[s], 0.0) + scores.extra_fit
        piece, x = locate(choose(size[s] >= 0, out[1, s] * b / a, 0.0))
        cell = at_least(size[s], 0) * scores.pieces + piece
        out[1, s], out[2, s], out[3, s], out[4, s] = cell, x, a, b
        out[0, s] = choose(size[s] >= 0, 0.0, -np.inf)
    for s in each(0, count):
        out[0, s] += evaluate(table, whole(out[1, s]), out[2, s], 0)
    if scores.half_power > 0.0:
        for s in each(0, count):
            out[0, s] -= scores.half_power * np.log(out[3, s] + out[4, s])


@part
def look_up_moments(scores: Scores, count: int, out: np.ndarray) -> None:
    """Turn the rows that :func:`look_up` left into E t and Var t."""
    table = scores.table
    for s in each(0, count):
        cell, x = whole(out[1, s]), out[2, s]
        out[1, s], out[2, s] = (
            evaluate(table, cell, x, 1),
            at_least(evaluate(table, cell, x, 2), 0.0),
        )


@kernel()
def score_models(
    scores: Scores, size: np.ndarray, rss: np.ndarray, fit: np.ndarray, out: np.ndarray
) -> None:
    """Fill the rows of ``out`` with each model's log evidence, E t, Var t, A and B.

    The table must already reach every model. One of negative ``size`` has no evidence.
    """
    look_up(scores, size.shape[0], size, rss, fit, out)
    look_up_moments(scores, size.shape[0], out)
