"""Credible intervals of mixtures of Student t distributions."""

from functools import lru_cache
from numbers import Real

import numpy as np
from scipy.special import stdtr

from bayesift.custom_steps.kernels.t_mixture import mixture_quantiles, table_points
from bayesift.data.errors import DataError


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
    mixture_quantiles(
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
    if not isinstance(ci_prob, Real) or not 0 < ci_prob < 1:
        raise DataError(f"ci_prob must lie between 0 and 1, such as 0.95, not {ci_prob!r}.")
    return np.array([1 - ci_prob, 1 + ci_prob]) / 2
