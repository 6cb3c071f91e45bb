"""The one pass over the rows: from a part's data to the cross-products that the kernels read."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.quadrature import running_integrals
from bayesift.custom_steps.kernels.functional.gibbs import GibbsTarget
from bayesift.custom_steps.kernels.functional.state import Target


class Collapsed:
    """The regression with the intercept and the always-in columns F projected out.

    A proper prior on their coefficients θ enters as extra rows, so that one QR factorisation
    serves both cases. Given the rest, θ = R⁻¹(Q'y + σε) − R⁻¹Q'X·heights.
    """

    def __init__(
        self, layout: Layout, curves: Sequence[np.ndarray], scalars: np.ndarray, codes: np.ndarray
    ) -> None:
        n, prior = len(codes), layout.conjugate
        F = np.column_stack([np.ones(n), scalars[:, layout.always]])
        self._prior_rows = np.empty(0)
        if prior is not None:
            rows = np.eye(F.shape[1])
            rows[0, 1:] = prior.scalars[layout.always]
            F = np.vstack([F, rows / np.sqrt(prior.variance)[:, None]])
            self._prior_rows = prior.mean / np.sqrt(prior.variance)
        self._Q, R = np.linalg.qr(F)
        root = np.ascontiguousarray(solve_triangular(R, np.eye(len(R))))

        blocks = [
            (1 + p) * len(w) + 1 for w, p in zip(layout.weights, layout.periodic, strict=True)
        ]
        points = sum(blocks) * (1 + layout.n_levels)
        width = points + layout.whitening.shape[1] + 1
        self._C, along = np.zeros((len(F), width)), np.zeros((len(R), width))
        start = 0
        for c, (values, weights) in enumerate(zip(curves, layout.weights, strict=True)):
            for level in range(-1, layout.n_levels):
                # Projecting before summing keeps a large common offset out of the running sums.
                parts = self._split(
                    values if level < 0 else values * (codes == level)[:, None],
                    prior.curves[c][1 + level] / np.sqrt(prior.variance[0]) if prior else None,
                )
                for matrix, part in zip((along, self._C), parts, strict=True):
                    matrix[:, start : start + blocks[c]] = running_integrals(
                        part, weights * layout.units[c], 1 + layout.periodic[c]
                    )
                start += blocks[c]
        parts = self._split(scalars, prior.scalars / np.sqrt(prior.variance[0]) if prior else None)
        for matrix, part in zip((along, self._C), parts, strict=True):
            matrix[:, start:-1] = part @ layout.whitening

        published, terms = layout.published, np.arange(layout.n_terms + 1)
        precision = np.linalg.inv(published.covariance) if published else np.empty((0, 0))
        mean = published.mean if published else np.empty(0)
        self._constant = (2 * prior.b if prior else 0.0) + mean @ precision @ mean
        with np.errstate(divide="ignore"):
            log_count = np.log(layout.count_prior)
        self._target = Target(
            gram=self._C.T @ self._C,
            cross=np.empty(0),
            total=0.0,
            shape=(prior.a if prior else 0.0) + (len(F) - len(R)) / 2,
            kinds=layout.kinds,
            log_count=log_count + gammaln(np.arange(log_count.shape[1]) + 1),
            log_place=layout.log_place,
            start_cdf=layout.start_cdf,
            positive=layout.positive,
            scales=layout.scales,
            precision=np.ascontiguousarray(precision),
            pull=precision @ mean,
            terms=points + np.searchsorted(layout.term_of_column, terms),
            log_size=log_size_prior(layout.n_terms),
            fitted=np.empty(0),
            regression=np.ascontiguousarray((root @ along).T),
            root=root,
        )

    def _split(self, columns: np.ndarray, centre: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Return Q'x and the residual. Of the prior's rows, all but `centre` are 0."""
        columns = columns if centre is None else np.vstack([columns, centre])
        n = len(columns)
        along = self._Q[:n].T @ columns
        rest = -(self._Q @ along)
        rest[:n] += columns
        return along, rest

    def given(self, response: np.ndarray) -> Target:
        """Return the kernel's target for a response."""
        y = np.concatenate([response, self._prior_rows])
        along = self._Q.T @ y
        rest = y - self._Q @ along
        total = max(float(rest @ rest + self._constant), 1e-300)
        fitted = self._target.root @ along
        return self._target._replace(cross=rest @ self._C, total=total, fitted=fitted)


def log_size_prior(n_terms: int) -> np.ndarray:
    """The log prior of one set of 0, 1, ... terms, when every size is equally likely."""
    size = np.arange(n_terms + 1)
    return gammaln(size + 1) + gammaln(n_terms - size + 1) - gammaln(n_terms + 2)


class Uncollapsed:
    """The cross-products of the published sampler."""

    def __init__(self, layout: Layout, values: np.ndarray) -> None:
        assert layout.published is not None
        assert layout.conjugate is not None
        mean, covariance, lo, hi = layout.published
        a, b, (eta0,), (v0,), *_ = layout.conjugate
        centre = values.mean(axis=0, keepdims=True)
        self._C = running_integrals(values - centre, layout.weights[0])
        means = running_integrals(centre, layout.weights[0])[0]
        prior = eta0, v0, mean, np.linalg.inv(covariance), float(a), float(b)
        self._target = GibbsTarget(
            self._C.T @ self._C, np.empty(0), means, 0.0, 0.0, float(len(values)), lo, hi, *prior
        )

    def given(self, response: np.ndarray) -> GibbsTarget:
        """Return the kernel's target for a response."""
        centred = response - (level := response.mean())
        return self._target._replace(
            cross=centred @ self._C, squares=centred @ centred, level=level
        )
