"""Laplace's approximation to one model's evidence, where there is a scale or group effects.

The coefficients and effects are integrated given g, ν or r, σ and each τ, and those in turn about
their own mode, on a log scale. A model takes a good part of a second, so this serves very few.
"""

from collections.abc import Mapping

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

from bayesift.custom_steps.base.nuisance import membership, names_by_grouping
from bayesift.custom_steps.kernels.likelihood import (
    NEGATIVE_BINOMIAL,
    row_constant,
    shape_log_prior,
)
from bayesift.custom_steps.kernels.nuisance import TAU_SCALE
from bayesift.custom_steps.kernels.selection.glm import newton
from bayesift.custom_steps.kernels.selection.glm.prior import g_at, x_log_density
from bayesift.custom_steps.selection.glm.target import GlmTarget

_MOST_STEPS, _SETTLED = 200, 1e-9
# How far each log scalar may go from its start, and the step that measures its curvature.
_REACH, _STEP = 6.0, 0.1


def log_marginal(target: GlmTarget, model: np.ndarray, typical: Mapping[str, float]) -> float:
    """A constant is left out. ``typical`` has the model's likely scalars, in the data's units."""
    given = _Integrand(target, target.members(model[None])[0], typical)
    low, high = given.start - _REACH, np.minimum(given.start + _REACH, given.top)
    if not len(low):
        return given.log_density(low)
    found = optimize.minimize(
        lambda logs: -given.log_density(logs),
        given.start,
        method="L-BFGS-B",
        bounds=np.c_[low, high],
        options={"eps": 1e-4, "gtol": 0.1, "ftol": 1e-7},
    )
    total = -found.fun
    for step in _STEP * np.eye(len(low)):
        centre = np.minimum(found.x, high - 1.01 * step)
        before, middle, after = (given.log_density(centre + way * step) for way in (-1, 0, 1))
        slope, curvature = (after - before) / (2 * _STEP), (2 * middle - before - after) / _STEP**2
        # Where g is cut the density is still rising, and its slope sets the width.
        rising = slope**2 * (centre < found.x).any()
        total -= np.log(max(curvature / (2 * np.pi), rising, _REACH**-2)) / 2
    return float(total)


class _Integrand:
    """The density of the logarithms of the scalars. g and ν count from their least values."""

    def __init__(self, target: GlmTarget, members: np.ndarray, typical: Mapping[str, float]):
        (code, y, trials), prior, q = target.likelihood, target.prior, target.q
        self.target, self.k, held = target, len(members) - q, target.columns.values[members]
        groups = membership(target.groups, len(y))
        cells = groups.effect.ravel(), np.tile(np.arange(len(y)), len(target.groups))
        levels = sparse.coo_array((np.ones(groups.effect.size), cells), (groups.first[-1], len(y)))
        self.design = sparse.vstack([sparse.coo_array(held), levels], format="csr")
        self.levels, self.gram = np.diff(groups.first), (held[q:] * trials) @ held[q:].T
        self.counts = np.unique(y * (code == NEGATIVE_BINOMIAL), return_counts=True)
        self.mean = np.r_[prior.base_mean, np.zeros(self.design.shape[0] - q)]
        self.at = np.r_[target.rough_base(target.offset), self.mean[q:]]

        least = {"g": prior.least[self.k], "nu": 2.0, "r": 0.0}
        values = {
            name: max(value - least[name], 1e-3) if name in least else value / target.unit
            for name, value in typical.items()
            if name != "g" or (len(prior.table) and self.k)
        }
        self.names = list(values)
        self.top = np.array([prior.top[self.k] if name == "g" else np.inf for name in values])
        self.start = np.minimum(np.log(list(values.values())), self.top)

    def log_density(self, logs: np.ndarray) -> float:
        target, k, named = self.target, self.k, dict(zip(self.names, logs, strict=True))
        prior, code, (a, b) = target.prior, target.likelihood.code, target.sigma_prior
        sigma, shape = np.exp(named.get("sigma", 0.0)), 1.0
        tau = np.exp([named[name] for name in names_by_grouping("tau", target.groups)])
        total = np.sum(np.log(tau / sigma) - (tau / sigma / TAU_SCALE) ** 2 / 2)
        total -= 2 * a * np.log(sigma) + b / sigma**2
        if "g" in named:
            total += x_log_density(prior, k, named["g"])
        if (log_shape := named.get("nu", named.get("r"))) is not None:
            shape = np.exp(log_shape) + 2 * ("nu" in named)
            total += log_shape + shape_log_prior(code, shape)
            constants = [row_constant(code, y, 1.0, shape, sigma) for y in self.counts[0]]
            total += self.counts[1] @ constants

        c = target.c or sigma**2
        base, effects = prior.base_precision / c, np.repeat(tau**-2, self.levels)
        slab = self.gram / (g_at(prior, k, named.get("g", 0.0)) * c)
        total += (np.log(np.r_[base[base > 0], effects]).sum() + np.linalg.slogdet(slab)[1]) / 2
        blocks = [sparse.diags_array(base), sparse.coo_array(slab), sparse.diags_array(effects)]
        precision = sparse.block_diag(blocks, format="csc")
        return float(total + self._integral(target.response(shape, sigma), precision))

    def _integral(self, response: newton.Response, precision: sparse.csc_array) -> float:
        """Over the coefficients and effects, by Newton's method from where it last stopped."""
        design, point = self.design, np.empty((4, len(response.y)))

        def log_joint(at: np.ndarray) -> float:
            point[newton.ETA], gap = self.target.offset + at @ design, at - self.mean
            return float(newton.evaluate(response, point) - gap @ (precision @ gap) / 2)

        value = log_joint(self.at)
        for _ in range(_MOST_STEPS):
            curvature = design.multiply(point[newton.WEIGHT]) @ design.T + precision
            factor = splu(curvature.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0)
            slope = design @ point[newton.GRADIENT] - precision @ (self.at - self.mean)
            if not _SETTLED < slope @ (step := factor.solve(slope)) < np.inf:
                break
            while not (new := log_joint(self.at + step)) >= value - 1e-12 * abs(value):
                step /= 2
            self.at, value = self.at + step, new
        return float(value - np.log(np.abs(factor.U.diagonal())).sum() / 2)
