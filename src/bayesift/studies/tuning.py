"""The cross-validation that every rival shares."""

from collections.abc import Callable

import numpy as np

from bayesift.studies.problem import Task

# Takes centred X and y; returns slopes of shape (candidates, p).
SlopePath = Callable[[np.ndarray, np.ndarray], np.ndarray]


def make_folds(n: int, count: int, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and held-out rows of `count` random folds."""
    fold = rng.permutation(n) % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(count, n))]


def held_out_errors(
    path: SlopePath, X: np.ndarray, y: np.ndarray, folds: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Return the mean squared held-out error of each candidate on a path."""
    errors = []
    for train, held in folds:
        x_mean, y_mean = X[train].mean(axis=0), y[train].mean()
        slopes = path(X[train] - x_mean, y[train] - y_mean)
        errors.append((X[held] - x_mean) @ slopes.T - (y[held] - y_mean)[:, None])
    return np.mean(np.concatenate(errors) ** 2, axis=0)


def best_on_path(
    path: SlopePath, X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the slopes, fitted on all rows, of the candidate that wins 10-fold validation."""
    errors = held_out_errors(path, X, y, make_folds(len(y), 10, rng))
    return path(X - X.mean(axis=0), y - y.mean())[np.argmin(errors)]


def predict(task: Task, slopes: np.ndarray) -> np.ndarray:
    """Predict the test rows from slopes and the intercept that goes with them."""
    return task.y.mean() + (task.X_test - task.X.mean(axis=0)) @ slopes
