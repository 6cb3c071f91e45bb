"""The four simulated examples of Celeux, Marin and Robert, and splits of a real data set."""

from functools import partial

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.studies.problem import StudyDesign, StudyProblem


def linear(
    coefficients: np.ndarray,
    correlation: np.ndarray | None = None,
    *,
    intercept: float = 0.0,
    noise: float = 1.0,
    n_train: int = 50,
    n_test: int = 200,
) -> StudyDesign:
    """Make a design that simulates a linear regression on Gaussian columns of variance 1.

    Parameters
    ----------
    coefficients : array of shape (p,)
    correlation : array of shape (p, p), default the identity
    intercept : float, default 0
    noise : float, default 1
        The standard deviation of the errors.
    n_train, n_test : int, default 50 and 200

    Returns
    -------
    callable
        ``design(rng) -> Problem``, for `run`.
    """
    slopes = np.array(coefficients, dtype=float)
    p = len(slopes)
    matrix = np.eye(p) if correlation is None else np.array(correlation, dtype=float)
    if matrix.shape != (p, p) or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise DataError(f"correlation must be a positive definite matrix of shape ({p}, {p}).")
    return partial(_simulate, slopes, matrix, intercept, noise, n_train, n_test)


def _simulate(
    slopes: np.ndarray,
    correlation: np.ndarray,
    intercept: float,
    noise: float,
    n_train: int,
    n_test: int,
    rng: np.random.Generator,
) -> StudyProblem:
    n = n_train + n_test
    X = rng.standard_normal((n, len(slopes))) @ np.linalg.cholesky(correlation).T
    y = intercept + X @ slopes + noise * rng.standard_normal(n)
    return StudyProblem(X[:n_train], y[:n_train], X[n_train:], y[n_train:], coefficients=slopes)


def chain_correlation(p: int, rho: float) -> np.ndarray:
    """Return the (p, p) matrix in which columns i and j are correlated at ``rho ** |i - j|``."""
    return rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


def block_correlation(sizes: list[int], rho: float) -> np.ndarray:
    """Return the matrix with correlation `rho` inside blocks of these sizes, and 0 between them."""
    block = np.repeat(np.arange(len(sizes)), sizes)
    return rho * np.equal.outer(block, block) + (1 - rho) * np.eye(len(block))


def example(number: int) -> StudyDesign:
    """Make the design of published Example 1, 2, 3 or 4: 50 rows to train and 200 to test.

    Parameters
    ----------
    number : {1, 2, 3, 4}

    Returns
    -------
    callable
        ``design(rng) -> Problem``, for `run`.
    """
    sparse = np.array([0, 1, 2, 0, 0, -2, -1.5, 0, 0, 0])
    chain = chain_correlation(8, 0.5)
    designs = {
        1: linear(sparse, intercept=2),
        # (z + 3 z') / sqrt(10), with z' shared inside a block, has correlation 9/10.
        2: linear(sparse, block_correlation([2, 3, 5], 0.9), intercept=2),
        3: linear(np.array([3, 1.5, 0, 0, 2, 0, 0, 0]), chain, noise=3),
        4: linear(np.full(8, 0.85), chain, noise=3),
    }
    if number not in designs:
        raise DataError(f"There is no example {number!r}; choose 1, 2, 3 or 4.")
    return designs[number]


def splits(
    X: pd.DataFrame | np.ndarray,
    y: pd.Series | np.ndarray,
    n_train: int,
    *,
    grid: np.ndarray | None = None,
    shuffle: bool = True,
) -> StudyDesign:
    """Make a design that splits a real data set at random into training and test rows.

    Parameters
    ----------
    X, y : numeric array or pandas object of shape (n, p) and (n,)
    n_train : int
        The other rows are the test set.
    grid : array of shape (p,), optional
        Where the curves were recorded, if the rows are curves.
    shuffle : bool, default True
        With False, the first `n_train` rows train in every repeat.

    Returns
    -------
    callable
        ``design(rng) -> Problem``, for `run`.
    """
    from bayesift.data.tables.inputs import make_table

    table = make_table(X, y)
    n, p = table.X.shape
    if not 2 <= n_train < n:
        raise DataError(f"n_train is {n_train}; with {n} rows it must be from 2 to {n - 1}.")
    if grid is None:
        names = table.design.columns if isinstance(X, pd.DataFrame) else None
        return partial(_split, table.X, table.y, n_train, None, names, shuffle)
    points = np.array(grid, dtype=float)
    if points.shape != (p,) or not np.all(np.diff(points) > 0):
        raise DataError(f"grid must hold {p} ascending points, one for each column of X.")
    return partial(_split, table.X, table.y, n_train, points, None, shuffle)


def _split(
    X: np.ndarray,
    y: np.ndarray,
    n_train: int,
    grid: np.ndarray | None,
    names: tuple[str, ...] | None,
    shuffle: bool,
    rng: np.random.Generator,
) -> StudyProblem:
    order = rng.permutation(len(y)) if shuffle else np.arange(len(y))
    train, test = order[:n_train], order[n_train:]
    return StudyProblem(X[train], y[train], X[test], y[test], grid=grid, names=names)
