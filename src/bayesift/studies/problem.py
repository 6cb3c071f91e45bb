"""What passes between a design, a method and a score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesift.custom_steps.functional.quadrature import trapezoid_weights
from bayesift.data.errors import DataError


@dataclass(frozen=True)
class Task:
    """What a method is shown: no test response and no truth.

    Attributes
    ----------
    X, y : ndarray of shape (n, p) and (n,)
        The training rows.
    X_test : ndarray of shape (m, p)
        The rows to predict.
    grid : ndarray of shape (p,) or None
        Where the curves were recorded, if the rows are curves.
    """

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    grid: np.ndarray | None = None


@dataclass(frozen=True)
class StudyProblem:
    """One repeat's data, as a design returns them. Its public name is ``studies.Problem``.

    Attributes
    ----------
    X, y : array of shape (n, p) and (n,)
        The training rows.
    X_test, y_test : array of shape (m, p) and (m,)
        The test rows.
    coefficients : array of shape (p,), optional
        The true slopes, or the true coefficient function on `grid`.
    grid : array of shape (p,), optional
        Where the curves were recorded, ascending.
    inclusion : array of shape (p,), optional
        Exact posterior inclusion probabilities, for judging a sampler.
    names : tuple of str, optional
        Column names. With them, `score` records which columns each method selected.
    """

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    coefficients: np.ndarray | None = None
    grid: np.ndarray | None = None
    inclusion: np.ndarray | None = None
    names: tuple[str, ...] | None = None

    def task(self) -> Task:
        """The part of the problem that a method may see.

        Returns
        -------
        Task
            Copies, so that a method that edits its data cannot affect the next one.
        """
        X, y, X_test = (np.array(part, dtype=float) for part in (self.X, self.y, self.X_test))
        return Task(X, y, X_test, None if self.grid is None else np.array(self.grid, dtype=float))


@dataclass(frozen=True)
class Estimate:
    """What a method returns.

    Attributes
    ----------
    prediction : array of shape (m,)
        For the test rows.
    coefficients : array of shape (p,), optional
        Slopes, or the coefficient function per unit of the grid.
    selected : boolean array of shape (p,), optional
        The columns, or the grid points, that the method says matter.
    inclusion : array of shape (p,), optional
        Posterior inclusion probabilities.
    intervals : mapping of float to array of shape (m, 2), optional
        For each probability, the lower and upper ends of the test rows' predictive intervals.
    metrics : mapping of str to float, optional
        Further numbers for the table, such as a tuning constant or R-hat.
    """

    prediction: np.ndarray
    coefficients: np.ndarray | None = None
    selected: np.ndarray | None = None
    inclusion: np.ndarray | None = None
    intervals: Mapping[float, np.ndarray] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)


StudyDesign = Callable[[np.random.Generator], StudyProblem]
Method = Callable[[Task, np.random.Generator], Estimate]
Score = Callable[[StudyProblem, Estimate], Mapping[str, float]]


def score(problem: StudyProblem, estimate: Estimate) -> dict[str, float]:
    """Compute every metric that the problem and the estimate allow.

    Parameters
    ----------
    problem : Problem
        The test rows, and the truth where it is known.
    estimate : Estimate
        What a method made of the problem.

    Returns
    -------
    dict
        ``rmse``: root mean squared test error.
        ``coefficient_error``: the Euclidean distance from the truth, or for curves the L² distance.
        ``size``: how many columns were selected.
        ``hits``, ``false_positives``: how many of those are in the truth, and how many are not.
        ``support_accuracy``: for curves, the share of grid points rightly called zero or non-zero.
        ``selected: NAME``: 1 or 0, for each named column.
        ``inclusion_error``: the largest distance from an exact inclusion probability.
        ``coverage 95%``, and so on: the share of test rows inside their interval.
    """
    y_test = np.asarray(problem.y_test, dtype=float)
    p = np.shape(problem.X)[1]
    errors = _vector(estimate.prediction, len(y_test), "prediction") - y_test
    metrics = {"rmse": float(np.sqrt(np.mean(errors**2)))}
    truth = None if problem.coefficients is None else np.asarray(problem.coefficients, dtype=float)
    if truth is not None and estimate.coefficients is not None:
        weights = np.ones(p) if problem.grid is None else trapezoid_weights(problem.grid)
        gap = _vector(estimate.coefficients, p, "coefficients") - truth
        metrics["coefficient_error"] = float(np.sqrt(weights @ gap**2))
    if estimate.selected is not None:
        selected = _vector(estimate.selected, p, "selected") != 0
        metrics["size"] = float(selected.sum())
        if truth is not None and problem.grid is None:
            metrics["hits"] = float(np.sum(selected & (truth != 0)))
            metrics["false_positives"] = float(np.sum(selected & (truth == 0)))
        elif truth is not None and not truth.all():
            metrics["support_accuracy"] = float(np.mean(selected == (truth != 0)))
        if problem.names is not None:
            for name, chosen in zip(problem.names, selected, strict=True):
                metrics[f"selected: {name}"] = float(chosen)
    if problem.inclusion is not None and estimate.inclusion is not None:
        gap = _vector(estimate.inclusion, p, "inclusion") - problem.inclusion
        metrics["inclusion_error"] = float(np.abs(gap).max())
    for probability, ends in estimate.intervals.items():
        lower, upper = (_vector(end, len(y_test), "intervals") for end in np.transpose(ends))
        inside = (lower <= y_test) & (y_test <= upper)
        metrics[f"coverage {100 * probability:g}%"] = float(inside.mean())
    return metrics | dict(estimate.metrics)


def _vector(values: np.ndarray, length: int, name: str) -> np.ndarray:
    # A column vector would broadcast against the truth and give a plausible wrong number.
    vector = np.asarray(values, dtype=float)
    if vector.shape != (length,):
        raise DataError(f"Estimate.{name} has shape {vector.shape}; it needs ({length},).")
    if not np.isfinite(vector).all():
        raise DataError(f"Estimate.{name} holds missing or infinite values.")
    return vector
