"""The Gaussian surrogate for a family's likelihood, from which moves are proposed."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesift.custom_steps.functional.target import Collapsed
from bayesift.custom_steps.kernels.all_rows import fill_terms
from bayesift.custom_steps.kernels.functional.corrected import Working
from bayesift.custom_steps.kernels.functional.state import Target
from bayesift.custom_steps.kernels.likelihood import PARTIAL, Likelihood
from bayesift.custom_steps.kernels.nuisance import Membership

# Half the width of the difference that gives the curvature, in units of σ.
_STEP = 0.1


class QuadraticFit(NamedTuple):
    """The log-likelihood about η, to second order and times σ². It may be a mean over draws."""

    eta: np.ndarray
    gradient: np.ndarray
    weight: np.ndarray


def expand(
    likelihood: Likelihood, eta: np.ndarray, parameters: np.ndarray, sigma: float, variance: float
) -> QuadraticFit:
    """`variance` is the prior's σ², and `sigma` the family's own scale."""
    gradients, weight = np.empty((3, len(eta))), np.empty(len(eta))
    for gradient, step in zip(gradients, (-_STEP, _STEP, 0.0), strict=True):
        fill_terms(likelihood, eta + step * sigma, parameters, sigma, gradient, weight)
    # The t's own weight overstates its curvature, which is negative at an outlier.
    curvature = np.clip((gradients[0] - gradients[1]) / (2 * _STEP * sigma), weight / 10, weight)
    if likelihood.code == PARTIAL:  # A step that all rows share does not change it.
        curvature = weight
    # Rows far beyond a boundary between classes still object if their η changes by its own size.
    least = 4 / len(eta) / (sigma**2 + eta**2)
    return QuadraticFit(eta, gradients[2] * variance, (curvature + least) * variance)


def saturated(likelihood: Likelihood, parameters: np.ndarray) -> np.ndarray:
    """Each row's own best η, shrunk a little towards 0. For a family without a scale."""
    eta, gradient, weight = np.zeros((3, len(likelihood.y)))
    for limit in np.geomspace(3, 0.1, 40):
        fill_terms(likelihood, eta, parameters, 1.0, gradient, weight)
        eta += np.clip((gradient - 0.2 * eta) / (weight + 0.2), -limit, limit)
    return eta


class WorkingRegression:
    """The regression on a working response, with the group effects integrated out.

    With Z the groups' indicators, W the weights, and D the effects' precisions times σ², a column
    x becomes √W(x − Zb) above −√D·b, where b = (Z'WZ + D)⁻¹Z'Wx. Inner products of such columns are
    those under the covariance W⁻¹ + ZD⁻¹Z'. `log_tau` is log(τ/σ), by grouping.
    """

    def __init__(
        self, plain: Collapsed, about: QuadraticFit, groups: Membership, log_tau: np.ndarray
    ) -> None:
        self.response = about.eta + about.gradient / about.weight
        self.root_weight = np.append(
            np.sqrt(about.weight), np.repeat(np.exp(-log_tau), np.diff(groups.first))
        )
        self._groups = groups
        self._given: tuple[Target, Working] | None = None
        self.regression = plain.whitened(self._whiten)

    def _whiten(self, columns: np.ndarray) -> np.ndarray:
        (count, n), levels = self._groups.effect.shape, self._groups.first[-1]
        white = np.vstack([columns, np.zeros((levels, columns.shape[1]))])
        white *= self.root_weight[:, None]
        if count:
            rows = np.append(np.tile(np.arange(n), count), n + np.arange(levels))
            effects = np.append(self._groups.effect, np.arange(levels))
            Z = sparse.csc_array((self.root_weight[rows], (rows, effects)))
            white -= Z @ splu((Z.T @ Z).tocsc(), "MMD_AT_PLUS_A", 0.0).solve(Z.T @ white)
        return white

    def given(self, offset: np.ndarray) -> tuple[Target, Working]:
        """The kernel's target, and the same by row. They are kept until the offset is another."""
        if self._given is None or self._given[1].offset is not offset:
            regression = self.regression
            white = np.pad(self.response - offset, (0, self._groups.first[-1])) * self.root_weight
            target, response = regression.given(white, known_scale=True), regression.extended(white)
            rows = regression.columns, regression.basis, response, target.cross.copy()
            self._given = (
                target,
                Working(*rows, regression.basis @ response, self.root_weight, offset),
            )
        return self._given

    def draw_effects(
        self, eta: np.ndarray, variance: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Roughly, a draw of the effects given the rest of η. It serves as a start."""
        groups, n = self._groups, len(eta)
        weights, root = np.tile(self.root_weight[:n] ** 2, len(groups.effect)), self.root_weight[n:]
        precision = root**2 + np.bincount(groups.effect.ravel(), weights, len(root))
        mean = -self._whiten((self.response - eta)[:, None])[n:, 0] / root
        return rng.normal(mean, np.sqrt(variance / precision))
