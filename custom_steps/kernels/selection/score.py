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

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.lanes import (
    at_least,
    bits_of,
    choose,
    each,
    index,
    part,
)

#: It must be even.
ORDER = 10


class Scores(NamedTuple):
    """The table, and the constants of one response."""

    #: (k, piece, power, quantity), highest power first; the quantities are h, E t and Var t.
    table: np.ndarray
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
def evaluate(table: np.ndarray, k: Any, piece: Any, x: Any, quantity: int) -> Any:
    """The even and the odd powers are summed apart, which halves the wait on each product."""
    row, place, square = index(k), index(piece), x * x
    odd, even = table[row, place, 0, quantity], table[row, place, 1, quantity]
    for power in range(2, ORDER, 2):
        odd = odd * square + table[row, place, power, quantity]
        even = even * square + table[row, place, power + 1, quantity]
    return odd * x + even


@kernel(error_model="numpy", inline="always")
def log_evidence(scores: Scores, k: int, rss: float, fit: float) -> float:
    """The log evidence, or −inf with a request in ``wanted`` if the table is too short."""
    a = max(rss, scores.floor) + scores.extra_rss
    b = max(fit, 0.0) + scores.extra_fit
    piece, x = locate(scores.scale[k] * b / a)
    value = -np.inf
    if piece < scores.reach[k]:
        value = evaluate(scores.table, k, piece, x, 0)
        if scores.half_power > 0.0:
            value -= scores.half_power * np.log(a + b)
    else:
        scores.wanted[k] = max(scores.wanted[k], piece + 1)
    return value


@part
def look_up(
    scores: Scores,
    count: int,
    size: np.ndarray,
    rss: np.ndarray,
    fit: np.ndarray,
    out: np.ndarray,
    moments: bool,
) -> None:
    """Fill :func:`score_models`' rows for A and B, and either for the evidence or, later, for t."""
    table, scale = scores.table, scores.scale
    for s in each(0, count):
        out[1, s] = choose(size[s] >= 0, scale[index(at_least(size[s], 0))], 0.0)
    for s in each(0, count):
        a = at_least(rss[s], scores.floor) + scores.extra_rss
        b = at_least(fit[s], 0.0) + scores.extra_fit
        out[1, s], out[3, s], out[4, s] = out[1, s] * b / a, a, b
    if moments:
        for s in each(0, count):
            (piece, x), k = locate(out[1, s]), at_least(size[s], 0)
            out[1, s] = choose(size[s] >= 0, evaluate(table, k, piece, x, 1), 0.0)
            out[2, s] = choose(size[s] >= 0, at_least(evaluate(table, k, piece, x, 2), 0.0), 0.0)
        return
    for s in each(0, count):
        (piece, x), k = locate(out[1, s]), at_least(size[s], 0)
        out[0, s] = choose(size[s] >= 0, evaluate(table, k, piece, x, 0), -np.inf)
    if scores.half_power > 0.0:
        for s in each(0, count):
            out[0, s] -= scores.half_power * np.log(out[3, s] + out[4, s])


@kernel()
def score_models(
    scores: Scores, size: np.ndarray, rss: np.ndarray, fit: np.ndarray, out: np.ndarray
) -> None:
    """Fill the rows of ``out`` with each model's log evidence, E t, Var t, A and B.

    The table must already reach every model. One of negative ``size`` has no evidence.
    """
    for moments in (False, True):
        look_up(scores, size.shape[0], size, rss, fit, out, moments)
