"""Classical functional regression, partial least squares, FLiRTI and the fused lasso."""

from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from bayesift.custom_steps.functional.quadrature import trapezoid_weights
from bayesift.data.errors import DataError
from bayesift.studies.problem import Estimate, Task
from bayesift.studies.tuning import best_on_path, held_out_errors, make_folds, predict

MOST_COMPONENTS = 30


def curve_grid(task: Task) -> np.ndarray:
    """Return the task's grid, which a method for curves cannot do without."""
    if task.grid is None:
        raise DataError("This method is for curves; the design must give Problem.grid.")
    return task.grid


def standard_form(task: Task) -> tuple[np.ndarray, np.ndarray, float]:
    """Return X and y free of units, with ``X @ b`` an integral, and the factor from b to β."""
    X = (task.X - task.X.mean(axis=0)) * trapezoid_weights(curve_grid(task))
    scale = np.sqrt(np.mean(X**2)) * X.shape[1]
    return X / scale, (task.y - task.y.mean()) / task.y.std(), task.y.std() / scale


def from_coefficient(
    task: Task, beta: np.ndarray, selected: np.ndarray | None = None, **metrics: float
) -> Estimate:
    """Make the estimate that a coefficient function implies."""
    slopes = trapezoid_weights(curve_grid(task)) * beta
    return Estimate(predict(task, slopes), beta, selected, metrics=metrics)


def penalised_spline(task: Task, rng: np.random.Generator) -> Estimate:
    """Fit 40 cubic B-splines with a second-difference penalty, chosen by restricted likelihood.

    The support is where the pointwise 95% band excludes zero.

    Parameters
    ----------
    task : Task
        With a ``grid``.
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    from scipy.interpolate import BSpline

    grid, size = curve_grid(task), 40
    X, y, factor = standard_form(task)
    position = (grid - grid[0]) / (grid[-1] - grid[0]) * (size - 3)
    basis = BSpline.design_matrix(position, np.arange(-3.0, size + 1), 3).toarray()
    Z, roughness = X @ basis, np.diff(np.eye(size), 2, axis=0)
    freedom = len(y) - 3  # The intercept, and the two straight lines that go unpenalised.

    def fit(penalty: float) -> tuple[float, np.ndarray]:
        stacked = np.block(
            [[Z, y[:, None]], [np.sqrt(penalty) * roughness, np.zeros((size - 2, 1))]]
        )
        R = np.linalg.qr(stacked, mode="r")
        logs = 2 * np.log(np.abs(np.diag(R)))
        return freedom * logs[-1] + logs[:-1].sum() - (size - 2) * np.log(penalty), R

    _, R = min(map(fit, np.geomspace(1e-16, 1e4, 161)), key=lambda pair: pair[0])
    root = basis @ np.linalg.inv(R[:-1, :-1])
    beta = root @ R[:-1, -1]
    sd = np.linalg.norm(root, axis=1) * abs(R[-1, -1]) / np.sqrt(freedom)
    return from_coefficient(task, factor * beta, np.abs(beta) > 1.96 * sd)


def principal_components(task: Task, rng: np.random.Generator) -> Estimate:
    """Regress on 1 to 30 functional principal components, chosen by 10-fold cross-validation.

    Parameters
    ----------
    task : Task
        With a ``grid``.
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    root = np.sqrt(trapezoid_weights(curve_grid(task)))
    return from_coefficient(task, best_on_path(component_path, task.X * root, task.y, rng) / root)


def partial_least_squares(task: Task, rng: np.random.Generator) -> Estimate:
    """Regress on 1 to 30 PLS components, chosen by 10-fold cross-validation.

    Parameters
    ----------
    task : Task
        With a ``grid``.
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    root = np.sqrt(trapezoid_weights(curve_grid(task)))
    return from_coefficient(task, best_on_path(pls_path, task.X * root, task.y, rng) / root)


def component_path(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the slopes of regressions on the first 1, 2, ... principal components."""
    from sklearn.decomposition import PCA

    axes = PCA(_components(X), svd_solver="full").fit(X).components_
    scores = X @ axes.T
    return _path(axes * (y @ scores / np.sum(scores**2, axis=0))[:, None])


def pls_path(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the PLS slopes for 1, 2, ... components."""
    from sklearn.cross_decomposition import PLSRegression

    # Its tests for zero are absolute, so the data go in at unit scale.
    fitted = PLSRegression(_components(X), scale=False).fit(X / X.std(), y / y.std())
    return _path((fitted.x_rotations_ * fitted.y_loadings_).T * y.std() / X.std())


def _components(X: np.ndarray) -> int:
    return min(MOST_COMPONENTS, int(np.linalg.matrix_rank(X, rtol=1e-10)))


def _path(steps: np.ndarray) -> np.ndarray:
    """Add up what each component gives the slopes. Past the last one they stay as they are."""
    return np.cumsum(steps, axis=0)[np.minimum(np.arange(MOST_COMPONENTS), len(steps) - 1)]


def flirti(task: Task, rng: np.random.Generator) -> Estimate:
    """Fit FLiRTI (James, Wang and Zhu, 2009) in its Dantzig form, on the whole grid.

    Five-fold cross-validation chooses which derivative is sparse (the first or second), the weight
    on β itself (three values) and the bound, lowered until the error is 1.5 times its best. Spectra
    want bounds so small that the solver can fail; those candidates are passed over.

    Parameters
    ----------
    task : Task
        With a ``grid``.
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    X, y, factor = standard_form(task)
    folds = make_folds(len(y), 5, rng)
    trials = []
    for order, ratio in product((1, 2), (0.1, 0.4, 1.0)):
        least = np.inf
        for bound in 0.2 / 2.0 ** np.r_[0:8, 8:23:2]:
            solve = partial(flirti_slopes, order=order, weight=ratio**order, bound=bound)
            with suppress(ArithmeticError):
                error = held_out_errors(solve, X, y, folds)[0]
                trials.append((error, solve))
                least = min(least, error)
                if error > 1.5 * least:
                    break
    for _, solve in sorted(trials, key=lambda trial: trial[0]):
        with suppress(ArithmeticError):
            beta = solve(X, y)[0]
            return from_coefficient(task, factor * beta, np.abs(beta) > 1e-7 * np.abs(beta).max())
    raise ArithmeticError("None of FLiRTI's programmes was solved.")


def flirti_slopes(
    X: np.ndarray, y: np.ndarray, order: int, weight: float, bound: float
) -> np.ndarray:
    """Minimise weight·‖β‖₁ + ‖Dβ‖₁, D the differences of that order, under the Dantzig constraint.

    The constraint is on the design for β's first values and its differences, with columns of norm
    1: none has an inner product above ``bound * sqrt(n)`` with the residuals. Returns shape (1, p).
    """
    from scipy import optimize, sparse

    n, p = X.shape
    D = np.diff(np.eye(p), order, axis=0)
    starts = [np.diff(np.eye(p), lower, axis=0)[0] for lower in range(order)]
    V = X @ np.linalg.inv(np.vstack([*starts, D]))
    V /= np.maximum(np.linalg.norm(V, axis=0), np.finfo(float).tiny) * np.sqrt(n) * bound
    gram, moment, slack = V.T @ X, V.T @ y, sparse.eye_array(len(D))
    rows = sparse.block_array([[gram, -gram, None, None], [D, -D, -slack, slack]], format="csc")
    low, high = (np.append(moment + side, np.zeros(len(D))) for side in (-1, 1))
    solution = optimize.milp(
        np.append(np.full(2 * p, weight), np.ones(2 * len(D))),
        constraints=optimize.LinearConstraint(rows, low, high),
        options={"presolve": False},
    )
    if not solution.success:
        raise ArithmeticError(f"FLiRTI's programme was not solved: {solution.message}")
    return (solution.x[:p] - solution.x[p : 2 * p])[None]


def bayesian_fused_lasso(task: Task, rng: np.random.Generator) -> Estimate:
    """Sample the Bayesian fused lasso, with both penalties learnt, and take the posterior mean.

    The support is where the pointwise 80% band excludes zero; a 95% band hardly ever does.

    Parameters
    ----------
    task : Task
        With a ``grid``.
    rng : numpy.random.Generator

    Returns
    -------
    Estimate
    """
    from bayesift.inference.convergence import convergence
    from bayesift.studies.functional_regression.fused_lasso import sample_fused_lasso

    X, y, factor = standard_form(task)
    draws = factor * sample_fused_lasso(X, y, rng)["beta"].to_numpy()
    lower, upper = np.quantile(draws, [0.1, 0.9], axis=(0, 1))
    r_hat = convergence(draws).r_hat.max()
    return from_coefficient(task, draws.mean(axis=(0, 1)), lower * upper > 0, r_hat=r_hat)
