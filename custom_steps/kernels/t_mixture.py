"""Quantiles of mixtures of Student t distributions."""

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.lanes import each, index, summed, whole_below

CELLS = 8192
_SPREAD = 3.0


def table_points() -> np.ndarray:
    """The CELLS + 1 points, from −inf to inf, at which a distribution function is tabulated."""
    u = np.linspace(-1.0, 1.0, CELLS + 1)
    with np.errstate(divide="ignore"):
        return _SPREAD * u / (1.0 - np.abs(u))


@kernel(error_model="numpy", fastmath={"contract", "reassoc", "arcp"})
def mixture_quantiles(
    location: np.ndarray,
    scale: np.ndarray,
    weight: np.ndarray,
    family: np.ndarray,
    cdf: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Solve for each row's quantiles by Newton's method, kept inside a bracket.

    ``location`` and ``scale`` are (rows, components), the weights sum to 1, and component c has
    the standard distribution function ``cdf[family[c]]`` on :func:`table_points`.
    """
    for row in range(location.shape[0]):
        centre = width = 0.0
        for c in each(0, weight.shape[0]):
            centre += summed(weight[c] * location[row, c])
        for c in each(0, weight.shape[0]):
            width += summed(weight[c] * (scale[row, c] ** 2 + (location[row, c] - centre) ** 2))
        width = np.sqrt(width)
        for j in range(levels.shape[0]):
            level, low, high, stride = levels[j], -np.inf, np.inf, width
            x = centre + 4.91 * (level**0.14 - (1.0 - level) ** 0.14) * width
            for _ in range(200):
                mass = density = 0.0
                for c in each(0, weight.shape[0]):
                    gap = x - location[row, c]
                    inverse = 1.0 / (_SPREAD * scale[row, c] + abs(gap) + 1e-150)
                    position = (gap * inverse + 1.0) * (CELLS / 2)
                    cell = whole_below(position, CELLS)
                    left = cdf[index(family[c]), index(cell)]
                    rise = cdf[index(family[c]), index(cell + 1)] - left
                    mass += summed(weight[c] * (left + rise * (position - cell)))
                    density += summed(weight[c] * rise * (scale[row, c] * inverse) * inverse)
                if abs(mass - level) < 1e-8:
                    break
                low, high = (x, high) if mass < level else (low, x)
                move = (level - mass) / (density * _SPREAD * CELLS / 2 + 1e-300)
                proposal = x + max(min(move, stride), -stride)
                stride *= 2.0
                if not low < proposal < high:
                    proposal = (low + high) / 2
                if not low < proposal < high:
                    break
                x = proposal
            out[row, j] = x
