"""Gaussian-process curves with a step or a smooth coefficient function."""

from functools import partial

import numpy as np

from bayesift.custom_steps.functional.quadrature import trapezoid_weights
from bayesift.data.arguments import check_choice
from bayesift.studies.problem import StudyDesign, StudyProblem

LENGTH_SCALE = 0.1


def step_coefficient(t: np.ndarray) -> np.ndarray:
    """Return 3 on [0.1, 0.25], 4 on [0.45, 0.55], −2 on [0.75, 0.9] and 0 elsewhere."""
    steps = ((0.1, 0.25, 3.0), (0.45, 0.55, 4.0), (0.75, 0.9, -2.0))
    return np.sum([height * ((start <= t) & (t <= end)) for start, end, height in steps], axis=0)


def smooth_coefficient(t: np.ndarray) -> np.ndarray:
    """Return a Gaussian bump (height 4 at 0.25, sd 0.09) plus a dip (−3 at 0.7, sd 0.07)."""
    return 4 * np.exp(-(((t - 0.25) / 0.09) ** 2) / 2) - 3 * np.exp(-(((t - 0.7) / 0.07) ** 2) / 2)


def curves(
    shape: str = "step",
    *,
    n_train: int = 50,
    n_test: int = 500,
    n_points: int = 100,
    signal_to_noise: float = 5.0,
) -> StudyDesign:
    """Make a design that simulates a response from Gaussian-process curves on [0, 1].

    The curves have variance 1 and a Matérn 3/2 covariance with length scale 0.1.

    Parameters
    ----------
    shape : {"step", "smooth"}, default "step"
        The coefficient function: three intervals that cover 40% of the domain, or two bumps.
    n_train, n_test, n_points : int, default 50, 500 and 100
    signal_to_noise : float, default 5
        The variance of the signal over that of the noise.

    Returns
    -------
    callable
        ``design(rng) -> Problem``, for `run`.
    """
    shapes = {"step": step_coefficient, "smooth": smooth_coefficient}
    check_choice("shape", shape, shapes)
    grid = np.linspace(0, 1, n_points)
    return partial(_simulate, grid, shapes[shape](grid), signal_to_noise, n_train, n_test)


def curve_covariance(grid: np.ndarray) -> np.ndarray:
    """Return the Matérn 3/2 covariance of the simulated curves on `grid`."""
    distance = np.sqrt(3) * np.abs(np.subtract.outer(grid, grid)) / LENGTH_SCALE
    return (1 + distance) * np.exp(-distance)


def _simulate(
    grid: np.ndarray,
    beta: np.ndarray,
    signal_to_noise: float,
    n_train: int,
    n_test: int,
    rng: np.random.Generator,
) -> StudyProblem:
    covariance = curve_covariance(grid)
    slopes = trapezoid_weights(grid) * beta
    noise = np.sqrt(slopes @ covariance @ slopes / signal_to_noise)
    X = rng.standard_normal((n_train + n_test, len(grid))) @ np.linalg.cholesky(covariance).T
    y = 1 + X @ slopes + noise * rng.standard_normal(len(X))
    return StudyProblem(X[:n_train], y[:n_train], X[n_train:], y[n_train:], beta, grid)
