"""Summary statistics, into checked arrays."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.arguments import check_above
from bayesift.data.errors import DataError
from bayesift.data.source import listing
from bayesift.data.tables.inputs import MIN_ROWS

# A matrix printed to two decimals is off by this much.
_ROUNDING = 0.0101
#: Decomposing a matrix of so many columns takes some minutes and gigabytes.
MOST_COLUMNS = 12_000
_ACROSS, _DOWN = "R's columns", "R's rows"


@dataclass(frozen=True, eq=False)
class Marginals:
    """The regressions of one response on each of some columns alone."""

    names: list[str]
    #: Whether the caller gave the names.
    named: bool
    z: np.ndarray
    R: np.ndarray
    #: The number of rows in each regression.
    counts: np.ndarray
    #: The slopes' standard errors, if they were given.
    se: np.ndarray | None
    #: The response's standard deviation.
    sd_y: float
    #: How many columns of the caller's R had no score, and were left out.
    unscored: int

    @property
    def n(self) -> int:
        """The number of rows in the whole study."""
        return round(float(self.counts.max()))

    @property
    def scores(self) -> np.ndarray:
        """√(n − 1) times each column's correlation with the response."""
        return np.asarray(np.sqrt(self.n - 1) * self.z / self._lengths)

    @property
    def sd(self) -> np.ndarray:
        """The columns' standard deviations, which are 1 unless ``se`` tells them."""
        return np.ones(len(self.z)) if self.se is None else self.sd_y / (self.se * self._lengths)

    @property
    def _lengths(self) -> np.ndarray:
        return np.asarray(np.hypot(self.z, np.sqrt(self.counts - 2)))


def read_marginals(
    z: ArrayLike | None,
    R: ArrayLike | None,
    n: ArrayLike | None,
    bhat: ArrayLike | None,
    se: ArrayLike | None,
    var_y: float,
) -> Marginals:
    """Check the arguments of ``bs.select_summary``, and put them all in the order of the first."""
    if (z is None) == (bhat is None) or (bhat is None) != (se is None):
        raise DataError("Give either z, or both bhat and se.")
    if R is None or n is None:
        raise DataError("Give R, the columns' correlation matrix, and n, the number of rows.")
    check_above("var_y", var_y, 0)
    given = {"z": z, "n": n} if z is not None else {"bhat": bhat, "se": se, "n": n}
    first = next(iter(given))
    vectors = {key: _numbers(key, v, (1,) if key == first else (0, 1)) for key, v in given.items()}
    matrix, p = _numbers("R", R, (2,)), len(vectors[first])
    if p > MOST_COLUMNS:
        raise DataError(
            f"{first} has {p:,} values, and the limit is {MOST_COLUMNS:,}. Fit a region at a time."
        )

    labels = _labels({key: v.index for key, v in given.items() if isinstance(v, pd.Series)}, R)
    names, width = next(iter(labels.values()), []), matrix.shape[1]
    order = {key: _order(key, found, names) for key, found in labels.items()}
    vectors = {key: values[order.get(key, ...)] for key, values in vectors.items()}
    if _DOWN in order:
        matrix = matrix[np.ix_(order[_DOWN], order[_ACROSS])]
    sizes = {key: len(values) for key, values in vectors.items() if values.ndim}
    if not p or {*sizes.values(), *matrix.shape} != {p}:
        told = ", ".join(f"{key} has {size:,} values" for key, size in sizes.items())
        raise DataError(
            f"{told}, and R is {matrix.shape[0]:,} by {matrix.shape[1]:,}. Give one value, one "
            "row and one column for each variable, or name the variables in both."
        )
    vectors = {key: np.full(p, values) for key, values in vectors.items()}
    names = names or [f"x{j}" for j in range(p)]

    for key, values in vectors.items():
        _refuse(names, ~np.isfinite(values), f"{key} is missing or infinite for", "Leave them out")
    few = vectors["n"] < MIN_ROWS
    _refuse(names, few, f"n is under {MIN_ROWS} for", "Give the number of rows behind a score")
    if "se" in vectors:
        _refuse(names, vectors["se"] <= 0, "se is not positive for", "Leave them out")
        vectors["z"] = vectors["bhat"] / vectors["se"]
    return Marginals(
        names,
        named=bool(labels),
        z=vectors["z"],
        R=_correlations(matrix, names),
        counts=vectors["n"],
        se=vectors.get("se"),
        sd_y=float(np.sqrt(var_y)),
        unscored=width - p,
    )


def _numbers(argument: str, values: object, dimensions: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{argument} must hold numbers alone. Put any names in its index."
        ) from error
    if array.ndim not in dimensions:
        shape = "a vector" if 1 in dimensions else "a square matrix"
        raise DataError(f"{argument} must be {shape}, and has the shape {array.shape}.")
    return array


def _labels(indexes: dict[str, pd.Index], R: object) -> dict[str, list[str]]:
    """The names of the variables in each vector and on each side of R, where there are any.

    Whole numbers may be names, such as positions, or only the row numbers of a filtered table. They
    are names where there is something to match them with.
    """
    sides = _sides(R) if isinstance(R, pd.DataFrame) else {}
    everything = indexes | sides
    kept = {key for key, index in everything.items() if not _numbered(index)}
    for (one, a), (other, b) in combinations(everything.items(), 2):
        if _text(a) == _text(b) and other in indexes:
            continue
        reordered = _text(a) != _text(b) and set(_text(a)) == set(_text(b))
        if reordered or (one in indexes and _refers_to(a, b)):
            kept |= {one, other}
    if not kept.isdisjoint(sides):
        kept |= set(sides)
    return {key: _text(index) for key, index in everything.items() if key in kept}


def _sides(R: pd.DataFrame) -> dict[str, pd.Index]:
    """The labels of R's columns and rows. One read from a file often has them on one side only."""
    poorer, better = sorted([R.index, R.columns], key=lambda i: (not _default(i), not _numbered(i)))
    # A diagonal of ones shows that the rows are already in the columns' order.
    aligned = _default(poorer) and np.allclose(R.to_numpy(float).diagonal(), 1, atol=_ROUNDING)
    if aligned or (_numbered(poorer) and set(_text(poorer)) != set(_text(better))):
        return {_ACROSS: better, _DOWN: better} if len(poorer) == len(better) else {}
    return {_ACROSS: R.columns, _DOWN: R.index}


def _refers_to(vector: pd.Index, other: pd.Index) -> bool:
    """Whether a vector's labels are meant to be looked up among the ``other`` labels."""
    if _default(vector):
        return False
    found = pd.Index(_text(vector)).isin(_text(other))
    if _default(other):
        return bool(found.all())
    return bool(found.any()) or (_numbered(vector) and _numbered(other))


def _numbered(index: pd.Index) -> bool:
    return pd.api.types.is_integer_dtype(index) and index.name is None


def _default(index: pd.Index) -> bool:
    return _numbered(index) and index.equals(pd.RangeIndex(len(index)))


def _text(index: pd.Index) -> list[str]:
    return [str(label) for label in index]


def _order(argument: str, found: list[str], names: list[str]) -> np.ndarray:
    """Where each of ``names`` is among the labels ``found``, which may hold others too."""
    index = pd.Index(found)
    wanted = index.isin(names)
    twice = index.duplicated() & wanted
    _refuse(found, twice, f"{argument}: there is more than one", "Rename them")
    order = index[wanted].get_indexer(pd.Index(names))
    remedy = "Give the same variables in each, or arrays to match them by position"
    _refuse(names, order < 0, f"{argument}: there is no", remedy)
    return np.asarray(np.flatnonzero(wanted)[order])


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
