"""The lasso, the elastic net and the Dantzig selector, each tuned by 10-fold cross-validation."""

from functools import partial

import numpy as np

from bayesift.studies.problem import Estimate, Task
from bayesift.studies.tuning import best_on_path, make_folds, predict


def lasso(task: Task, rng: np.random.Generator) -> Estimate:
    """Fit the lasso on standardised columns, over 100 penalties. Needs scikit-learn.

    Parameters
    ----------
    task : Task
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    return _penalised(task, rng, [1.0])


def elastic_net(task: Task, rng: np.random.Generator) -> Estimate:
    """Fit the elastic net, over 100 penalties at each of four L1 shares. Needs scikit-learn.

    Parameters
    ----------
    task : Task
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    return _penalised(task, rng, [0.1, 0.5, 0.9, 1.0])


def _penalised(task: Task, rng: np.random.Generator, l1_shares: list[float]) -> Estimate:
    from sklearn.linear_model import ElasticNetCV

    scale = task.X.std(axis=0)
    folds = make_folds(len(task.y), 10, rng)
    search = ElasticNetCV(l1_ratio=l1_shares, cv=folds, eps=1e-4, max_iter=20_000)
    return _estimate(task, search.fit(task.X / scale, task.y).coef_ / scale)


def dantzig(
    task: Task, rng: np.random.Generator, refit: bool = False, widest: float = 1.0
) -> Estimate:
    """Fit the Dantzig selector on standardised columns, over 30 bounds.

    Parameters
    ----------
    task : Task
    rng : numpy.random.Generator
    refit : bool, default False
        Give the selected columns their least-squares slopes: the Gauss-Dantzig selector.
    widest : float, default 1
        The bounds run from this to 0.001, as shares of the least bound that selects nothing.

    Returns
    -------
    Estimate
    """
    scale = task.X.std(axis=0)
    X, y = task.X / scale, task.y / task.y.std()
    largest = np.abs(X.T @ (y - y.mean())).max() / len(y)
    bounds = largest * np.geomspace(widest, 1e-3, 30)
    path = partial(_refitted_path if refit else dantzig_path, bounds=bounds)
    return _estimate(task, best_on_path(path, X, y, rng) * task.y.std() / scale)


def dantzig_path(X: np.ndarray, y: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Minimise ‖β‖₁ subject to ‖X'(y − Xβ)‖∞ / n ≤ bound, for each bound.

    Parameters
    ----------
    X, y : ndarray of shape (n, p) and (n,)
    bounds : ndarray of shape (m,)

    Returns
    -------
    ndarray of shape (m, p)
    """
    from scipy import optimize, sparse

    (n, p), m = X.shape, len(bounds)
    gram, moment = X.T @ X / n, X.T @ y / n
    # β = β⁺ − β⁻ makes the cost linear. The programmes are stacked into one, because setting up
    # a small one takes SciPy longer than solving it.
    rows = sparse.block_diag([sparse.coo_array(np.hstack([gram, -gram]))] * m, format="csc")
    low, high = (moment - bounds[:, None]).ravel(), (moment + bounds[:, None]).ravel()
    solution = optimize.milp(
        np.ones(2 * p * m),
        constraints=optimize.LinearConstraint(rows, low, high),
        options={"presolve": False},
    )
    if not solution.success:
        raise ArithmeticError(f"The Dantzig programme was not solved: {solution.message}")
    parts = solution.x.reshape(m, 2, p)
    return parts[:, 0] - parts[:, 1]


def _refitted_path(X: np.ndarray, y: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    selected = np.abs(dantzig_path(X, y, bounds)) > 1e-9
    path = np.zeros(selected.shape)
    for slopes, columns in zip(path, selected, strict=True):
        slopes[columns] = np.linalg.lstsq(X[:, columns], y)[0]
    return path


def _estimate(task: Task, slopes: np.ndarray) -> Estimate:
    selected = np.abs(slopes) * task.X.std(axis=0) > 1e-9 * task.y.std()
    return Estimate(predict(task, slopes), slopes, selected)
