"""The one pass over the rows: from a part's data to the cross-products that the kernels read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from bayesift.custom_steps.functional.layout import Layout, PriorRows
from bayesift.custom_steps.functional.quadrature import running_integrals
from bayesift.custom_steps.kernels.functional.state import HI, LO, ActiveSet, Target


@dataclass(frozen=True, eq=False)
class Collapsed:
    """The regression with the intercept and the always-in columns F = QR projected out.

    A proper prior on their coefficients θ enters as extra rows, so that one QR factorisation
    serves both cases. Given the rest, θ = R⁻¹(Q'y + σε) − R⁻¹Q'X·heights. The response is in the
    layout's unit.
    """

    layout: Layout
    fixed: np.ndarray  # F
    basis: np.ndarray  # Q'
    root: np.ndarray  # R⁻¹
    columns: np.ndarray  # what Q leaves of C, by [column, row]
    regression: np.ndarray  # [column]: the coefficients of C on F
    prior_rows: np.ndarray  # the response of the extra rows

    @classmethod
    def of(
        cls, layout: Layout, curves: Sequence[np.ndarray], scalars: np.ndarray, codes: np.ndarray
    ) -> "Collapsed":
        """The regression on these predictors, for independent rows of equal weight."""
        ones, extra, mean = _prior_rows(layout)
        scalars = np.vstack([scalars, extra.scalars])
        F = np.column_stack([np.append(np.ones(len(codes)), ones), scalars[:, layout.always]])
        Q, root = _factorised(F)
        columns, along = [], []
        for c, (values, weights) in enumerate(zip(curves, layout.weights, strict=True)):
            for level in range(-1, layout.n_levels):
                own = values if level < 0 else values * (codes == level)[:, None]
                own = np.vstack([own, extra.curves[c][1 + level]])
                # Projecting before summing keeps a large common offset out of the running sums.
                inside, rule = Q.T @ own, (weights * layout.units[c], 1 + layout.periodic[c])
                along.append(running_integrals(inside, *rule).T)
                columns.append(running_integrals(own - Q @ inside, *rule).T)
        inside, whitening = Q.T @ scalars, np.pad(layout.whitening, ((0, 0), (0, 1)))
        along.append((inside @ whitening).T)
        columns.append(((scalars - Q @ inside) @ whitening).T)
        C = np.concatenate(columns, out=np.empty((sum(map(len, columns)), len(F))))
        return cls(layout, F, Q.T.copy(), root, C, np.vstack(along) @ root.T, mean)

    def whitened(self, whiten: Callable[[np.ndarray], np.ndarray]) -> "Collapsed":
        """The same after a linear map of the data's rows, which may add to their number.

        Row weights and correlation enter in this way, so they do not touch the prior.
        """
        n = len(self.fixed) - len(self.prior_rows)
        F, C = (np.vstack([whiten(M[:n]), M[n:]]) for M in (self.fixed, self.columns.T))
        Q, root = _factorised(F)
        along = C.T @ Q
        return replace(
            self,
            fixed=F,
            basis=Q.T.copy(),
            root=root,
            columns=np.ascontiguousarray(C.T - along @ Q.T),
            regression=self.regression + along @ root.T,
        )

    @property
    def nbytes(self) -> int:
        """About how much memory it takes, with its Gram matrix."""
        return 8 * len(self.columns) * sum(self.columns.shape)

    @property
    def sigma_prior(self) -> tuple[float, float]:
        """a and b of σ² ~ IG(a, b), which are 0 under the flat prior."""
        prior = self.layout.conjugate
        return (prior.a, prior.b) if prior else (0.0, 0.0)

    @cached_property
    def _target(self) -> Target:
        layout, (a, b) = self.layout, self.sigma_prior
        published, terms = layout.published, np.arange(layout.n_terms + 1)
        precision = np.linalg.inv(published.covariance) if published else np.empty((0, 0))
        mean = published.mean / layout.response_unit if published else np.empty(0)
        with np.errstate(divide="ignore"):
            log_count = np.log(layout.count_prior)
        points = len(self.columns) - layout.whitening.shape[1] - 1
        return Target(
            gram=self.columns @ self.columns.T,
            cross=np.empty(0),
            total=float(2 * b + mean @ precision @ mean),
            shape=a + (len(self.fixed) - len(self.root)) / 2,
            kinds=layout.kinds,
            log_count=log_count + gammaln(np.arange(log_count.shape[1]) + 1),
            log_place=layout.log_place,
            start_cdf=layout.start_cdf,
            positive=layout.positive,
            scales=layout.scales,
            precision=np.ascontiguousarray(precision),
            linear_term=precision @ mean,
            terms=points + np.searchsorted(layout.term_of_column, terms),
            log_size=log_size_prior(layout.n_terms),
            fitted=np.empty(0),
            regression=self.regression,
            root=self.root,
        )

    def extended(self, response: np.ndarray) -> np.ndarray:
        """A response, followed by that of the prior's rows."""
        return np.concatenate([response, self.prior_rows])

    def given(self, response: np.ndarray, known_scale: bool = False) -> Target:
        """Return the kernel's target for a response."""
        y, target = self.extended(response), self._target
        along = self.basis @ y
        rest = y - along @ self.basis
        target = target._replace(cross=self.columns @ rest, fitted=self.root @ along)
        if known_scale:
            return target._replace(total=0.0, shape=0.0)
        return target._replace(total=max(float(rest @ rest + target.total), 1e-300))

    def fit(self, state: ActiveSet) -> np.ndarray:
        """The mean of each row, the prior's included."""
        size = state.sizes[0]
        lo, hi, heights = state.items[:size, LO], state.items[:size, HI], state.heights[:size]
        theta = state.fixed + heights @ (self.regression[hi] - self.regression[lo])
        return self.fixed @ theta + heights @ (self.columns[hi] - self.columns[lo])


def _factorised(F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q and R⁻¹."""
    Q, R = np.linalg.qr(F)
    return Q, np.ascontiguousarray(solve_triangular(R, np.eye(len(R))))


def _prior_rows(layout: Layout) -> tuple[np.ndarray, PriorRows, np.ndarray]:
    """The prior of θ as rows: their entries for the intercept, for the rest, and their response."""
    if (rows := layout.always_prior) is not None:
        return np.zeros(len(rows.scalars)), rows, np.zeros(len(rows.scalars))
    prior = layout.conjugate
    size = 0 if prior is None else len(prior.mean)
    scalars, ones, mean = np.zeros((size, len(layout.whitening))), np.zeros(size), np.zeros(size)
    curves = tuple(np.zeros((1 + layout.n_levels, size, len(w))) for w in layout.weights)
    if prior is not None:
        sd = np.sqrt(prior.variance)
        ones[0], scalars[0] = 1 / sd[0], prior.scalars / sd[0]
        scalars[np.arange(1, size), layout.always] = 1 / sd[1:]
        for block, centre in zip(curves, prior.curves, strict=True):
            block[:, 0] = centre / sd[0]
        mean = prior.mean / layout.response_unit / sd
    return ones, PriorRows(scalars, curves), mean


def log_size_prior(n_terms: int) -> np.ndarray:
    """The log prior of one set of 0, 1, ... terms, when every size is equally likely."""
    size = np.arange(n_terms + 1)
    return gammaln(size + 1) + gammaln(n_terms - size + 1) - gammaln(n_terms + 2)
