"""The draws of the coefficients, held sparsely, and the linear predictor that they give."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bayesift.analysis.imputation import spread_of_linear
from bayesift.data.rows import Rows
from bayesift.inference.selection.posterior import Posterior

_MOST_DENSE_COLUMNS = 256


@dataclass(frozen=True, eq=False)
class Points:
    """The rows ``at`` of a matrix of columns. Taking some of them copies none of it."""

    matrix: np.ndarray
    at: np.ndarray
    index: pd.Index
    rows: Rows

    def take(self, rows: np.ndarray | slice, /) -> "Points":
        rows = np.arange(len(self.at))[rows]
        return replace(self, at=self.at[rows], index=self.index[rows], rows=self.rows.take(rows))

    def columns(self, chosen: np.ndarray) -> np.ndarray:
        return self.matrix[np.ix_(self.at, chosen)]

    def linear(self, coefficients: np.ndarray) -> np.ndarray:
        """The linear predictor at some coefficients, the intercept first."""
        used = np.flatnonzero(coefficients[1:])
        if len(self.at) == len(self.matrix) and 4 * len(used) > len(coefficients):
            return coefficients[0] + (self.matrix @ coefficients[1:])[self.at]
        return coefficients[0] + self.columns(used) @ coefficients[1:][used]


class DrawnCoefficients:
    """The coefficients' draws as a sparse matrix, which expands to the part that is asked for.

    Methods take the numbers of some draws, counted chain after chain.
    """

    def __init__(self, posterior: Posterior) -> None:
        problem, drawn, sample = posterior.problem, posterior.draws, posterior.sample
        held = drawn.members > 0
        columns = problem.form.order[drawn.members[held] - 1]
        starts, shape = np.r_[0, np.cumsum(held.sum(axis=1))], (len(held), len(problem.form.order))
        self.slopes = sparse.csr_array((drawn.values[held], columns, starts), shape)
        self.models, self.p = sample.models[sample.draws.ravel()], posterior.p
        self.centre, self.pseudo_prior_sd = problem.centre, problem.pseudo_prior_sd
        self.centred_intercept = drawn.values[:, 0] + self.slopes @ self.centre
        self.seed, self._all = posterior.options.random_seed, np.arange(len(held))

    def gamma(self, draws: np.ndarray, terms: np.ndarray) -> np.ndarray:
        wanted, back = np.unique(terms, return_inverse=True)
        position = np.full(self.p + 1, len(wanted))
        position[wanted] = np.arange(len(wanted))
        dense = np.zeros((len(draws), len(wanted) + 1), np.int8)
        np.put_along_axis(dense, position[self.models[draws]], 1, axis=1)
        return dense[:, back]

    def beta(self, draws: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.slopes[draws][:, columns].toarray()

    def beta_raw(self, draws: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """``beta``, with a draw of the PyMC model's pseudo-prior wherever the term is out."""
        values = self.beta(draws, columns)
        for i, column in enumerate(columns.tolist()):
            rng = np.random.default_rng([self.seed, 2, column])
            unused = rng.normal(0, self.pseudo_prior_sd[column], len(self.models))[draws]
            values[:, i] = np.where(values[:, i] == 0, unused, values[:, i])
        return values

    def _used_in(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray | sparse.csr_array]:
        """The columns that some draws hold, and their slopes."""
        slopes = self.slopes[draws]
        slopes = slopes[:, used := np.unique(slopes.indices)]
        return used, slopes.toarray() if len(used) <= _MOST_DENSE_COLUMNS else slopes

    @cached_property
    def _of_all(self) -> tuple[np.ndarray, np.ndarray | sparse.csr_array]:
        return self._used_in(self._all)

    def linear(self, points: Points, draws: np.ndarray) -> np.ndarray:
        """(rows, draws). Centred columns keep the digits of those that are far from 0."""
        used, slopes = self._of_all if np.array_equal(draws, self._all) else self._used_in(draws)
        centred = points.columns(used) - self.centre[used]
        linear = centred @ slopes.T
        linear += self.centred_intercept[draws]
        if points.rows.spread is not None:
            linear += spread_of_linear(points.rows.spread, self.beta, len(linear), draws)
        return linear
