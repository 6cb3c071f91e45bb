"""The scales that the prior takes from the data, so that no result depends on their units."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.functional.quadrature import running_integrals
from bayesift.data.errors import DataError

# g times the largest entry of the Gram matrix stays below this, so that the ridge 1/g is always
# well above the matrix's rounding error.
_CONDITION = 1e14
# Without σ, a coefficient may add at most this many times c to the variance of η. That keeps the
# posterior means finite where the classes are separated.
_MOST_VARIANCE = 100.0
# The share of a column's spread below which it counts as explained by others.
_DEPENDENT = 1e-7


class CurveUnit(NamedTuple):
    """A curve's unit of height, and its ceiling on g."""

    unit: float
    ceiling: float


def response_unit(y: np.ndarray) -> float:
    """The power of 2²⁵⁶ that is nearest to the response's size, which is nearly always 1."""
    _, exponent = np.frexp(np.abs(y).max())
    return 2.0 ** int(np.clip(256 * round(exponent / 256), -1000, 1000))


def basis_of(always: np.ndarray, names: list[str], levels: bool) -> np.ndarray:
    """An orthonormal basis of the intercept and the always-in columns, if independent."""
    n, q = len(always), 1 + always.shape[1]
    if n < q + 3:
        raise DataError(
            f"Too few rows: {n}, for an intercept and {q - 1} columns that are always in. "
            "Use fewer covariates, or pass select=True."
        )
    centred = always - always.mean(axis=0)
    basis, R = np.linalg.qr(
        np.column_stack([np.ones(n), centred / np.linalg.norm(centred, axis=0)])
    )
    if (dependent := np.abs(np.diag(R)[1:]) < _DEPENDENT).any():
        hint = " by gives each level its own intercept, so it need not be a covariate too."
        raise DataError(
            f"The column {names[dependent.argmax()]!r} is a combination of the intercept and the "
            f"covariates before it. Leave one of them out.{hint * levels}"
        )
    return basis


def _residuals(columns: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns centred, and what the always-in columns leave of them."""
    centred = columns - columns.mean(axis=0)
    return centred, centred - basis @ (basis.T @ centred)


def curve_unit(
    name: str,
    values: np.ndarray,
    weights: np.ndarray,
    periodic: bool,
    basis: np.ndarray,
    bounded: bool,
) -> CurveUnit:
    """A height of one unit, on a typical tenth of the domain, adds a variance of 1 to η.

    If `bounded`, the ceiling is set by the contrast between tenths that varies least. Collinear
    curves need a large g for it, and rough ones do not.
    """
    centred, rest = _residuals(values, basis)
    size, T = np.abs(centred).max(), len(weights)
    if np.abs(rest).max() < _DEPENDENT * size:
        raise DataError(
            f"The curves {name!r} vary only with the covariates or the levels, so their effects "
            "cannot be told apart. Leave out one or the other."
        )
    shares = weights / weights.sum()
    C = running_integrals(rest / size, shares, 1 + periodic)
    edges = np.append(0.0, np.cumsum(np.tile(shares, 1 + periodic))).round(9)
    stops = np.searchsorted(edges, (edges[:T] + 0.1).round(9)).clip(max=len(edges) - 1)
    tenths = C[:, stops] - C[:, :T]
    variance = np.average(np.mean(tenths**2, axis=0), weights=weights)
    ceiling = _CONDITION * variance / np.einsum("ij,ij->j", C, C).max()
    if bounded:
        # The ten principal components of the tenths that start at every point are much like those
        # of ten that tile the domain, and do not depend on where a circle is cut.
        tenths *= np.sqrt(min(10, T) * shares / variance / len(C))
        spectrum = np.linalg.eigvalsh(tenths.T @ tenths if len(C) > T else tenths @ tenths.T)[-10:]
        ceiling = min(ceiling, _MOST_VARIANCE / spectrum[spectrum > 1e-12].min())
    return CurveUnit(1 / (np.sqrt(variance) * size * weights.sum()), ceiling)


def term_ceiling(n: int, bounded: bool) -> float:
    """The ceiling on the selectable covariates' g."""
    return _MOST_VARIANCE if bounded else _CONDITION / n


def whitening_of(
    scalars: np.ndarray, names: list[str], term_of: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """Give each selectable term its own g-prior, so that its coding changes nothing."""
    selectable = np.flatnonzero(term_of >= 0)
    whitening = np.zeros((scalars.shape[1], len(selectable)))
    for term in range(term_of.max(initial=-1) + 1):
        columns = np.flatnonzero(term_of == term)
        centred, rest = _residuals(scalars[:, columns], basis)
        R = np.linalg.qr(rest, mode="r")
        if (dependent := np.abs(np.diag(R)) < _DEPENDENT * np.linalg.norm(centred, axis=0)).any():
            raise DataError(
                f"The covariate {names[columns[dependent.argmax()]]!r} is a combination of "
                "the levels and the covariates that are always in. Leave it out."
            )
        block = np.ix_(columns, np.searchsorted(selectable, columns))
        whitening[block] = np.sqrt(len(scalars)) * np.linalg.inv(R * np.sign(np.diag(R))[:, None])
    return whitening
