"""``s(x)``: what a natural cubic spline in x adds to a straight line."""

import numpy as np

from bayesift.data.arguments import Json

#: A column can bend if it has so many distinct values.
FEWEST_VALUES = 3
_KNOTS = [0.02, 0.2, 0.5, 0.8, 0.98]


def learn_bend(x: np.ndarray) -> Json:
    """The knots, and the map from their spline's columns to those of :func:`bend_columns`.

    On these rows the columns are orthogonal to 1, to x and to each other, and have a variance of 1.
    There are three, or fewer if x has fewer than five values.
    """
    knots = np.unique(np.quantile(x, _KNOTS, method="averaged_inverted_cdf"))
    if len(knots) < len(_KNOTS):
        if len(knots := np.unique(x)) < FEWEST_VALUES:
            raise ValueError("a variable of two values cannot bend, so write it without s()")
        knots = knots if len(knots) <= len(_KNOTS) else np.quantile(knots, _KNOTS)
    triangle = np.linalg.qr(_spline(x, knots), mode="r")
    mixing = np.linalg.inv(triangle)[:, 2:] * np.sign(triangle.diagonal()[2:]) * np.sqrt(len(x))
    return {"knots": knots.tolist(), "mixing": mixing.tolist()}


def bend_columns(x: np.ndarray, state: Json) -> np.ndarray:
    """The columns of ``s(x)``, (n, k). Beyond the outer knots they go on in straight lines."""
    return _spline(x, np.array(state["knots"])) @ np.array(state["mixing"])


def _spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """1, x and the truncated power basis of the natural cubic splines."""
    u, at = ((values - knots[0]) / np.ptp(knots) for values in (x, knots))
    inside = np.minimum(u, 1)[:, None]
    # Past the last knot the cubes cancel to a line, which is written out to keep its digits.
    cubes = np.maximum(inside - at[:-1], 0) ** 3 / (1 - at[:-1])
    beyond = 3 * np.maximum(u - 1, 0)[:, None] * (at[-2] - at[:-2])
    return np.column_stack([np.ones(len(u)), u, cubes[:, :-1] - cubes[:, -1:] + beyond])
