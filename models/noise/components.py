"""Variance components: several groupings, or groupings and time, space or relatedness."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import gammaln, log_softmax, softmax

from bayesift.custom_steps.base.nuisance import names_by_grouping
from bayesift.data.errors import DataError
from bayesift.data.rows import NEW, Rows
from bayesift.models.noise.autoregressive import Autoregressive
from bayesift.models.noise.base import MAX_THETA, Conditional, Noise, Predictor
from bayesift.models.noise.closed_form import ClosedForm, indicators, loadings, scale_rows
from bayesift.models.noise.exchangeable import Exchangeable, describe_share
from bayesift.models.noise.spectral import Spectral

if TYPE_CHECKING:
    import pandas as pd
    from pytensor.tensor import TensorVariable
    from scipy import sparse

    from bayesift.models.response import ResponseModel

#: The levels of all groupings but the largest. Each value of the parameters factors a matrix of
#: this order.
MAX_FURTHER_LEVELS = 2_000


class _Factored(NamedTuple):
    inner: np.ndarray  # the values of the simple structure
    share: float  # its share of the variance, s
    sd: np.ndarray  # by further level, that of its effect over √s
    lower: np.ndarray  # L


class Components(Noise):
    """Several groupings, or groupings and a ``base``. They share the variance, uniformly a priori.

    The base, or else the grouping with most levels, is a simple structure B with whitening W. With
    Z the other levels' indicators and D their variances, V = sB + ZDZ'. For U = WZ√(D/s) and
    LL' = I + U'U, the whitening is (I − U(L + I)'⁻¹L⁻¹U')W/√s.
    """

    scope = "within a group"

    def __init__(self, rows: Rows, base: Autoregressive | Spectral | None = None) -> None:
        super().__init__(len(rows.groups[0].codes))
        self._count, self._base = len(rows.groups), base
        self.groups, self.extensible = rows.groups, rows.time is None
        own = base.names if base else ()
        self.names = (*names_by_grouping("rho", rows.groups, "rho" in own), *own)
        levels = np.array([len(grouping.levels) for grouping in rows.groups])
        self._largest = -1 if base else int(levels.argmax())
        self._further = [j for j in range(self._count) if j != self._largest]
        self._owner = np.repeat(self._further, levels[self._further])
        if len(self._owner) > MAX_FURTHER_LEVELS:
            raise DataError(
                f"The groupings have {len(self._owner):,} levels beside "
                f"{'the time, space or covariance' if base else 'those of the largest'}, past the "
                f"limit of {MAX_FURTHER_LEVELS:,}. Leave a grouping out."
            )
        self._first = int(levels[: max(self._largest, 0)].sum())
        self.simple: ClosedForm | Spectral = base or Exchangeable(rows, self._largest)
        self._Z = self._indicators(rows)
        self._remember()

    def _remember(self) -> None:
        # Each chain goes back and forth between its present values and a proposal.
        self._recent = lru_cache(16 if len(self._owner) < 500 else 4)(self._factor)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_recent": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._remember()

    def _indicators(self, rows: Rows) -> sparse.csr_array:
        from scipy import sparse

        return sparse.hstack([indicators(rows, j) for j in self._further], format="csr")

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        shares = softmax(np.r_[theta[: self._count].clip(-MAX_THETA, MAX_THETA), 0])[:-1]
        return np.r_[shares, self.simple.constrain(theta[self._count :])]

    def admits(self, values: np.ndarray) -> bool:
        return bool(values[: self._count].sum() < 1 and self.simple.admits(values[self._count :]))

    def log_prior(self, theta: np.ndarray) -> float:
        shares = gammaln(self._count + 1) + log_softmax(np.r_[theta[: self._count], 0]).sum()
        return float(shares + self.simple.log_prior(theta[self._count :]))

    @property
    def discrete(self) -> np.ndarray:
        return np.r_[np.zeros(self._count, bool), self.simple.discrete][: len(self.names)]

    def _factored(self, values: np.ndarray) -> _Factored:
        return self._recent(tuple(values))

    def _factor(self, key: tuple[float, ...]) -> _Factored:
        values = np.array(key)
        share = max(1 - values[self._further].sum(), 1e-14)
        inner = (
            values[self._count :]
            if self._base
            else np.minimum(values[[self._largest]] / share, 1 - 1e-14)
        )
        sd = np.sqrt(values[self._owner] / share)
        matrix = sd[:, None] * self.simple.gram(inner, self._Z) * sd
        # The second term covers the Gram matrix's rounding when the noise is all but nil.
        ridge = 1 + 1e-13 * matrix.diagonal().max()
        return _Factored(inner, share, sd, cholesky(matrix + ridge * np.eye(len(sd)), lower=True))

    def _effects(self, f: _Factored, columns: np.ndarray) -> np.ndarray:
        """The posterior mean of the further effects, if ``columns`` were the residuals."""
        along = scale_rows(f.sd, self._Z.T @ self.simple.solve(f.inner, columns))
        return scale_rows(f.sd, cho_solve((f.lower, True), along))

    def log_det(self, values: np.ndarray) -> float:
        f = self._factored(values)
        rest = self.n * np.log(f.share) + 2 * np.log(f.lower.diagonal()).sum()
        return float(self.simple.log_det(f.inner) + rest)

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        f = self._factored(values)
        along = scale_rows(f.sd, self._Z.T @ self.simple.solve(f.inner, columns))
        along = solve_triangular(f.lower, along, lower=True)
        along = solve_triangular(f.lower + np.eye(len(f.sd)), along, lower=True, trans="T")
        rest = columns - self._Z @ scale_rows(f.sd, along)
        return self.simple.whiten(f.inner, rest) / np.sqrt(f.share)

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        f = self._factored(values)
        return self.simple.solve(f.inner, columns - self._Z @ self._effects(f, columns)) / f.share

    def precisions(self, values: np.ndarray) -> np.ndarray:
        f = self._factored(values)
        root = solve_triangular(f.lower, np.diag(f.sd), lower=True).T
        taken = np.square(self.simple.solve(f.inner, self._Z @ root)).sum(axis=1)
        return (self.simple.precisions(f.inner) - taken) / f.share

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        f = self._factored(values)
        return np.sqrt(f.share) * (self.simple.draw(f.inner, rng) + self._Z @ rng.normal(0, f.sd))

    def predictor(self, new: Rows, index: pd.Index) -> Predictor:
        simple, Z = self.simple.predictor(new, index), self._indicators(new).toarray()
        unseen = np.array([new.groups[j].codes == NEW for j in self._further]).T
        unseen = unseen * loadings(new, len(index))[:, None] ** 2

        def predict(values: np.ndarray, residuals: np.ndarray) -> Conditional:
            f = self._factored(values)
            own, direct = simple(f.inner, residuals), Z - simple(f.inner, self._Z).mean
            uncertainty = np.square(solve_triangular(f.lower, (direct * f.sd).T, lower=True)).sum(
                axis=0
            )
            more = f.share * uncertainty + unseen @ values[self._further]
            mean = own.mean + direct @ self._effects(f, residuals)
            return Conditional(mean, f.share * own.variance + more, f.share * own.shared + more)

        return predict

    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        f = self._factored(values)
        scale = np.sqrt(f.share)
        noise = solve_triangular(f.lower, rng.standard_normal(len(f.sd)), lower=True, trans="T")
        further = self._effects(f, residuals) + scale * f.sd * noise
        own = self.simple.draw_effects(f.inner, (residuals - self._Z @ further) / scale, rng)
        return np.insert(further, self._first, scale * own)

    def units(self) -> np.ndarray:
        """Groups that are neighbours or relatives are not independent."""
        return self._base.units() if isinstance(self._base, Spectral) else super().units()

    def folds(self, count: int, rng: np.random.Generator, strata: np.ndarray | None) -> np.ndarray:
        if isinstance(self._base, Spectral):
            return self._base.folds(count, rng, strata)
        return super().folds(count, rng, strata)

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        said = list(map(describe_share, self.groups, map(estimate, self.names)))
        return said + self.simple.describe(estimate) if self._base else said

    def declare(self, response: ResponseModel) -> None:
        """Each grouping's share is drawn in turn, from what the earlier ones left."""
        shares: list[TensorVariable] = []
        for j, name in enumerate(self.names[: self._count]):
            start, later = 1 / (self._count + 1), self._count - 1 - j
            shares.append(response.add_parameter(name, start, left=1 - sum(shares), later=later))
        if self._base:
            self.simple.declare(response)
        response.add_effects([response.sigma * share**0.5 for share in shares])

    def observe(self, response: ResponseModel, eta: TensorVariable) -> TensorVariable:
        eta = eta + response.group_effects()
        left = 1 - sum(response.parameters[name] for name in self.names[: self._count])
        if isinstance(self._base, Spectral):
            return response.observe_correlated(eta, self._base.names, left)
        return (response.observe_serial if self._base else response.observe_independent)(eta, left)
