"""Which noise structure some rows have."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

from bayesift.data.errors import DataError
from bayesift.data.proximity.places import Places
from bayesift.data.rows import Rows
from bayesift.models.noise.autoregressive import Autoregressive
from bayesift.models.noise.base import Noise
from bayesift.models.noise.components import Components
from bayesift.models.noise.exchangeable import Exchangeable
from bayesift.models.noise.independent import Independent
from bayesift.models.noise.related import Related
from bayesift.models.noise.spatial import Spatial
from bayesift.models.noise.spectral import Spectral

if TYPE_CHECKING:
    from bayesift.models.families import Family

# The key of a recipe that names a noise object which plain data could not hold.
_LEFT_OUT = "noise_left_out"
# The variables that a fit of either method holds beside the noise's parameters.
_TAKEN = {"sigma", "g", "gamma", "beta", "intercept", "slope", "effects", "offset", "moves"}
# Every part of a fit shares one structure, and so its eigendecompositions, while the rows last.
_SPECTRAL: WeakKeyDictionary[object, Spectral] = WeakKeyDictionary()


def noise_of(rows: Rows, family: Family, n: int) -> Noise:
    """The noise structure of a response.

    Parameters
    ----------
    rows : Rows
        With the caller's own structure, or with any groups, times, places or relatedness.
    family : Family
        In another family than the Gaussian, groups enter the linear predictor.
    n : int
        The number of rows.

    Returns
    -------
    Noise
    """
    if name := rows.recipe.get(_LEFT_OUT):
        raise DataError(
            f"The part was declared with noise={name}(...), which its draws do not hold. Read them "
            "with ArviZ, or pass the same noise to bs.select or bs.functional."
        )
    if rows.noise is not None:
        return _checked(cast(Noise, rows.noise), family, n)
    if not family.is_gaussian or not (rows.groups or rows.time or rows.proximity):
        return Independent(n, rows.groups, rows.strata if family.is_binary else None)
    if rows.proximity and len(rows.proximity.codes) != n:
        raise DataError(
            f"The places or the covariance are those of {len(rows.proximity.codes):,} rows, and "
            f"there are now {n:,}. To predict others, use bs.from_idata(idata).predict."
        )
    if (base := between_rows(rows)) and not rows.groups:
        return base
    return Components(rows, base) if base or len(rows.groups) > 1 else Exchangeable(rows)


def between_rows(rows: Rows) -> Autoregressive | Spectral | None:
    """The structure that the rows' times, places or relatedness give, apart from any groups."""
    if (proximity := rows.proximity) is None:
        return Autoregressive.of(rows) if rows.time else None
    if proximity not in _SPECTRAL:
        made = Spatial(proximity) if isinstance(proximity, Places) else Related(proximity)
        _SPECTRAL[proximity] = made
    return _SPECTRAL[proximity]


def _checked(noise: Noise, family: Family, n: int) -> Noise:
    if not family.is_gaussian:
        raise DataError(
            f"noise= is for the gaussian family, and this response is {family.name}. Pass "
            "family='gaussian', or give bs.models.add_zellner correlated effects as its offset."
        )
    if noise.n != n:
        raise DataError(
            f"noise is for {noise.n:,} rows, and the fit has {n:,}. Build it for the rows that are "
            "fitted, without any that dropna leaves out."
        )
    if taken := _TAKEN.intersection(noise.names):
        raise DataError(f"The noise's parameter {min(taken)!r} has a name in use. Rename it.")
    return noise


def with_noise(rows: Rows, noise: Noise | None) -> Rows:
    """Attach the caller's ``noise=`` to the rows, so that it follows them into every refit.

    Parameters
    ----------
    rows : Rows
    noise : Noise or None

    Returns
    -------
    Rows
    """
    if noise is None:
        return rows
    if not isinstance(noise, Noise):
        raise DataError(
            "noise must be an instance of a subclass of bayesift.models.noise.Noise, not of "
            f"{type(noise).__name__}. For labels or times, use groups= or time=."
        )
    if rows.groups or rows.time or rows.proximity:
        raise DataError(
            "noise= replaces groups, time, space and covariance. Give either it or those."
        )
    return replace(rows, noise=noise)


def as_plain_data(rows: Rows) -> Rows:
    """The rows without the caller's noise object, marked so that no fit is rebuilt without it."""
    if rows.noise is None:
        return rows
    return replace(rows, noise=None, recipe={**rows.recipe, _LEFT_OUT: type(rows.noise).__name__})
