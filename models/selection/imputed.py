"""What a selection's prior has to do with missing predictors: the g-prior depends on X."""

from collections.abc import Mapping

import numpy as np
from scipy.linalg.lapack import dgeqrf

from bayesift.data.errors import DataError
from bayesift.data.tables.table import Table
from bayesift.models.families.base import ALWAYS_G
from bayesift.models.selection.problem import Problem


def check_can_impute(problem: Problem) -> None:
    """Refuse the priors under which the missing cells have no joint density with the rest."""
    prior = problem.prior
    if not prior.joint:
        raise DataError(
            f"prior={prior.label!r} cannot be averaged over missing values. Use 'hyper-g/n', or "
            "'unit-information' for a prior close to BIC, or give a list of completed tables."
        )
    if prior.mean is not None or prior.proper is not None:
        option = "mean" if prior.proper is None else "proper"
        raise DataError(
            f"impute=True takes no prior with {option}=. Leave that out, or give a list of "
            "completed tables."
        )


class CoefficientPrior:
    """The log density of one draw's coefficients as a function of X, up to a constant.

    With QR the ones and the model's columns, weighted and whitened, the entries of R times the
    coefficients are independent normals. The diagonal of R is their Jacobian.

    ``members`` are the model's columns as the kernels number them, ``values`` their coefficients,
    and ``drawn`` has g, σ and the noise's parameters.
    """

    def __init__(
        self,
        problem: Problem,
        members: np.ndarray,
        values: np.ndarray,
        drawn: Mapping[str, np.ndarray],
    ) -> None:
        table, family, q = problem.table, problem.family, problem.form.base
        self._problem, self._values = problem, values
        self._columns = problem.form.order[members[1:] - 1]
        self._correlation = np.array([drawn[name] for name in problem.noise.names])
        g = np.full(len(members), float(drawn["g"]))
        if not problem.prior.intercept_inside:
            g[:q] = np.inf
            g[1:q] = np.inf if family.has_scale else ALWAYS_G * _weights(table).sum()
        self._proper = np.isfinite(g)
        self._sd = np.sqrt(g[self._proper]) * (family.c**0.5 if family.c else drawn["sigma"])

    def __call__(self, X: np.ndarray) -> float:
        problem, held = self._problem.on(X), np.ones((len(X), len(self._values)), order="F")
        held[:, 1:] = problem.table.rows.within_strata(X[:, self._columns])
        root = np.sqrt(_weights(problem.table))
        white = problem.noise.whiten(self._correlation, held * root[:, None])
        R = np.triu(dgeqrf(white)[0][: len(self._values)])
        z = (R @ self._values)[self._proper] / self._sd
        pivots = np.maximum(np.abs(R.diagonal()[self._proper]), 1e-300)
        return float(np.log(pivots).sum() - z @ z / 2)


def _weights(table: Table) -> np.ndarray:
    """What each row counts for in the g-prior."""
    weights = table.weights if table.rows.trials is None else table.rows.trials
    return np.ones(len(table.y)) if weights is None else weights
