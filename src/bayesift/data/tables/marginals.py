"""Summary statistics, into checked arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.arguments import check_above, check_count
from bayesift.data.errors import DataError
from bayesift.data.source import listing

# A matrix printed to two decimals is off by this much.
_ROUNDING = 0.0101
#: Decomposing a matrix of so many columns takes some minutes and gigabytes.
MOST_COLUMNS = 12_000


@dataclass(frozen=True, eq=False)
class Marginals:
    """The regressions of one response on each of some columns alone, in ``n`` rows."""

    names: list[str]
    #: Whether the caller gave the names.
    named: bool
    z: np.ndarray
    R: np.ndarray
    n: int
    #: The standard deviations of the columns and of the response.
    sd: np.ndarray
    sd_y: float


def read_marginals(
    z: ArrayLike | None,
    R: ArrayLike | None,
    n: int | None,
    bhat: ArrayLike | None,
    se: ArrayLike | None,
    var_y: float,
) -> Marginals:
    """Check the arguments of ``bs.select_summary``, and put them all in the order of the first."""
    if (z is None) == (bhat is None) or (bhat is None) != (se is None):
        raise DataError("Give either z, or both bhat and se.")
    if R is None or n is None:
        raise DataError("Give R, the columns' correlation matrix, and n, the number of rows.")
    n = check_count("n", int(n) if isinstance(n, float) and n.is_integer() else n, 4)
    check_above("var_y", var_y, 0)
    given = {"z": z} if z is not None else {"bhat": bhat, "se": se}
    vectors = {key: _numbers(key, value, 1) for key, value in given.items()}
    matrix, p = _numbers("R", R, 2), len(next(iter(vectors.values())))
    if matrix.shape != (p, p) or any(len(values) != p for values in vectors.values()) or not p:
        sizes = ", ".join(f"{key} has {len(values):,} values" for key, values in vectors.items())
        raise DataError(
            f"{sizes}, and R is {matrix.shape[0]:,} by {matrix.shape[1]:,}. Give one value, one "
            "row and one column for each variable."
        )
    if p > MOST_COLUMNS:
        raise DataError(
            f"R has {p:,} columns, and the limit is {MOST_COLUMNS:,}. Fit one region at a time."
        )

    labels = {key: _labels(v.index) for key, v in given.items() if isinstance(v, pd.Series)}
    if isinstance(R, pd.DataFrame):
        # A matrix read from a file often has names on one side only.
        across, down = _labels(R.columns), _labels(R.index)
        labels |= {"R's columns": across or down, "R's rows": down or across}
    names = next(filter(None, labels.values()), None)
    order = {key: _order(key, found, names) for key, found in labels.items() if found and names}
    vectors = {key: values[order.get(key, ...)] for key, values in vectors.items()}
    if "R's rows" in order:
        matrix = matrix[np.ix_(order["R's rows"], order["R's columns"])]
    named, names = names is not None, names or [f"x{j}" for j in range(p)]

    for key, values in vectors.items():
        _refuse(names, ~np.isfinite(values), f"{key} is missing or infinite for", "Leave them out")
    sd_y, sd = float(np.sqrt(var_y)), np.ones(p)
    if "se" in vectors:
        _refuse(names, vectors["se"] <= 0, "se is not positive for", "Leave them out")
        vectors["z"] = vectors["bhat"] / vectors["se"]
        sd = sd_y / (vectors["se"] * np.hypot(vectors["z"], np.sqrt(n - 2)))
    return Marginals(names, named, vectors["z"], _correlations(matrix, names), n, sd, sd_y)


def _numbers(argument: str, values: object, dimensions: int) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{argument} must hold numbers alone. Put any names in its index."
        ) from error
    if array.ndim != dimensions:
        shape = "a vector" if dimensions == 1 else "a square matrix"
        raise DataError(f"{argument} must be {shape}, and has the shape {array.shape}.")
    return array


def _labels(index: pd.Index) -> list[str] | None:
    """An index's names, unless it only counts rows, as that of a filtered table does."""
    counts = pd.api.types.is_integer_dtype(index) and index.name is None
    return None if counts else [str(label) for label in index]


def _order(argument: str, found: list[str], names: list[str]) -> np.ndarray:
    index = pd.Index(found)
    _refuse(found, index.duplicated(), f"{argument}: there is more than one", "Rename them")
    order = index.get_indexer(pd.Index(names))
    _refuse(names, order < 0, f"{argument}: there is no", "Give the same variables in each")
    return order


def _refuse(names: list[str], wrong: np.ndarray, problem: str, remedy: str) -> None:
    if wrong.any():
        raise DataError(f"{problem} {listing(names[j] for j in np.flatnonzero(wrong))}. {remedy}.")


def _correlations(R: np.ndarray, names: list[str]) -> np.ndarray:
    missing = (~np.isfinite(R)).sum(axis=1)
    # A constant column spoils an entry of every other, so only the worst are named.
    worst = (missing > 0) & (2 * missing > missing.max())
    _refuse(names, worst, "R has missing values for", "Leave out the columns that do not vary")
    remedy = "Pass correlations, not covariances, and the whole matrix"
    _refuse(names, np.abs(R.diagonal() - 1) > _ROUNDING, "R's diagonal is not 1 for", remedy)
    _refuse(names, (np.abs(R) > 1 + _ROUNDING).any(axis=1), "R has entries beyond ±1 for", remedy)
    _refuse(names, (np.abs(R - R.T) > _ROUNDING).any(axis=1), "R is not symmetric for", remedy)
    # numpy.corrcoef leaves 1 − 1e-16, and a divisor of n for n − 1 leaves a common factor.
    scale = np.sqrt(R.diagonal())
    return np.asarray(np.clip((R + R.T) / (2 * np.outer(scale, scale)), -1, 1))
