"""Credible intervals of mixtures of Student t distributions."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtr

from bayesift.custom_steps.kernels.t_mixture import mixture_quantiles, table_points
from bayesift.data.arguments import check_share

# NumPy solves so small a job in a millisecond or two, and nothing is compiled.
_PLAIN_CELLS, _PLAIN_ROWS = 2**15, 4


@lru_cache(maxsize=32)
def _tables(dofs: tuple[float, ...]) -> np.ndarray:
    return stdtr(np.array(dofs)[:, None], table_points())


def quantiles(
    location: np.ndarray, scale: np.ndarray, weight: np.ndarray, dof: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The quantiles, (rows, levels), of one mixture for each row.

    ``location`` and ``scale`` are (rows, components). ``weight`` and ``dof`` are (components,),
    and ``dof=np.inf`` gives a normal.
    """
    dofs, family = np.unique(dof, return_inverse=True)
    out = np.empty((len(location), len(levels)))
    small = location.size * len(levels) <= _PLAIN_CELLS and len(location) <= _PLAIN_ROWS
    solve = mixture_quantiles.py_func if small else mixture_quantiles
    np.errstate(all="ignore")(solve)(
        np.ascontiguousarray(location),
        np.ascontiguousarray(scale),
        weight / weight.sum(),
        family,
        _tables(tuple(dofs)),
        np.array(levels, dtype=float),
        out,
    )
    return out


def tails(ci_prob: float) -> np.ndarray:
    """The levels of the ends of an equal-tailed interval."""
    check_share("ci_prob", ci_prob)
    return np.array([1 - ci_prob, 1 + ci_prob]) / 2
