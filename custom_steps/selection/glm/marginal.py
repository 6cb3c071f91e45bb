"""Laplace's approximation to one model's evidence, where there is a scale or group effects.

The coefficients and effects are integrated given g, the family's parameters, σ and each τ, and
those in turn about their own mode. A model takes a good part of a second, so this serves very few.
"""

from collections.abc import Mapping

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

from bayesift.custom_steps.base.nuisance import membership, names_by_grouping
from bayesift.custom_steps.kernels.likelihood import total_constant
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
    """The density of the scalars, each as the logarithm of its distance from any lower bound."""

    def __init__(self, target: GlmTarget, members: np.ndarray, typical: Mapping[str, float]):
        (_, y, trials, *_), prior, q = target.likelihood, target.prior, target.q
        self.target, self.k, held = target, len(members) - q, target.columns.values[members]
        groups = membership(target.groups, len(y))
        cells = groups.effect.ravel(), np.tile(np.arange(len(y)), len(target.groups))
        levels = sparse.coo_array((np.ones(groups.effect.size), cells), (groups.first[-1], len(y)))
        self.design = sparse.vstack([sparse.coo_array(held), levels], format="csr")
        self.levels, self.gram = np.diff(groups.first), (held[q:] * trials) @ held[q:].T
        self.mean = np.r_[prior.base_mean, np.zeros(self.design.shape[0] - q)]
        self.at = np.r_[target.rough_base(target.offset), self.mean[q:]]

        bounds = {p.name: p.bounds for p in target.family.parameters}
        bounds["g"] = prior.least[self.k], np.inf
        self.names = [name for name in typical if name != "g" or (len(prior.table) and self.k)]
        self.start, self.top = np.full((2, len(self.names)), np.inf)
        for j, name in enumerate(self.names):
            if name not in bounds:
                self.start[j] = np.log(typical[name] / target.unit)
            elif (low := bounds[name][0]) == -np.inf:
                self.start[j] = typical[name]
            else:
                top = prior.top[self.k] if name == "g" else np.log(bounds[name][1] - low) - 1e-3
                self.start[j], self.top[j] = min(np.log(max(typical[name] - low, 1e-3)), top), top

    def log_density(self, logs: np.ndarray) -> float:
        target, k, named = self.target, self.k, dict(zip(self.names, logs, strict=True))
        prior, (a, b) = target.prior, target.sigma_prior
        sigma, own = np.exp(named.get("sigma", 0.0)), []
        tau = np.exp([named[name] for name in names_by_grouping("tau", target.groups)])
        total = np.sum(np.log(tau / sigma) - (tau / sigma / TAU_SCALE) ** 2 / 2)
        total -= 2 * a * np.log(sigma) + b / sigma**2
        if "g" in named:
            total += x_log_density(prior, k, named["g"])
        for parameter in target.family.parameters:
            x, low = named[parameter.name], parameter.bounds[0]
            own.append(x if low == -np.inf else low + np.exp(x))
            total += parameter.log_prior(own[-1], np) + x * (low > -np.inf)
        if own:
            total += total_constant(target.likelihood, np.array(own), sigma)

        c = target.family.c or sigma**2
        base, effects = prior.base_precision / c, np.repeat(tau**-2, self.levels)
        slab = self.gram / (g_at(prior, k, named.get("g", 0.0)) * c)
        total += (np.log(np.r_[base[base > 0], effects]).sum() + np.linalg.slogdet(slab)[1]) / 2
        blocks = [sparse.diags_array(base), sparse.coo_array(slab), sparse.diags_array(effects)]
        precision = sparse.block_diag(blocks, format="csc")
        return float(total + self._integral(target.response(own, sigma), precision))

    def _integral(self, response: newton.Response, precision: sparse.csc_array) -> float:
        """Over the coefficients and effects, by Newton's method from where it last stopped."""
        design, point = self.design, np.empty((4, len(response.likelihood.y)))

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
