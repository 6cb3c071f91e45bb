"""The Bayesian fused lasso: a PyMC model, and the scale-mixture Gibbs sampler of Kyung and others.

With λ the `rate` and ω the `weight`, the prior on p coefficients is

    exp(−λ (ω‖β‖₁ + ‖Dβ‖₁) / σ) · (λ/σ)^p / Z(ω),       D the first differences.

Z(ω) is computed, so that λ and ω are both learnt. Treating the 2p − 1 Laplace factors as separate
densities would count (λ/σ)^(2p−1) instead, and shrink β far too hard.
"""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.step_methods.compound import BlockedStep
from scipy.linalg import cholesky, solve_triangular
from scipy.signal import lfilter

WEIGHTS = np.geomspace(0.003, 3, 46)
# A gamma prior that is close to flat in log λ, for data in standard form.
RATE_SHAPE, RATE_RATE = 0.1, 0.01


@cache
def log_normalisers(p: int) -> np.ndarray:
    """Return log Z(ω) for each of `WEIGHTS`, integrating out one coefficient after another."""
    step = 0.02
    decay = np.exp(-step)
    logs = np.zeros(len(WEIGHTS))
    for i, weight in enumerate(WEIGHTS):
        reach = int((40 + 15 / (p * weight)) / step)
        own_factor = np.exp(-weight * step * np.abs(np.arange(-reach, reach + 1)))
        density = own_factor
        for _ in range(p - 1):
            # Convolution with exp(−|x|), whose mass is 2, as one recursion from each side.
            both = lfilter([1], [1, -decay], [density, density[::-1]])
            density = own_factor * (both[0] + both[1, ::-1] - density) * 2 * np.tanh(step / 2)
            logs[i] += np.log(density.max())
            density /= density.max()
        logs[i] += np.log(density.sum() * step)
    return logs


def fused_lasso_model(X: np.ndarray, y: np.ndarray) -> pm.Model:
    """Declare the model for centred X of shape (n, p) and y of shape (n,)."""
    p = X.shape[1]
    with pm.Model() as model:
        intercept = pm.Flat("intercept")
        sigma = pt.exp(pm.Flat("log_sigma"))
        rate = pm.Gamma("rate", RATE_SHAPE, RATE_RATE, default_transform=None)
        index = pm.Categorical("weight_index", np.full(len(WEIGHTS), 1 / len(WEIGHTS)))
        beta = pm.Flat("beta", shape=p)
        penalty = pt.constant(WEIGHTS)[index] * abs(beta).sum() + abs(pt.diff(beta)).sum()
        normaliser = p * pt.log(rate / sigma) - pt.constant(log_normalisers(p))[index]
        pm.Potential("fused_prior", normaliser - rate / sigma * penalty)
        pm.Normal("y", intercept + pt.dot(X, beta), sigma, observed=y)
    return model


class FusedLassoStep(BlockedStep):
    """Gibbs sweeps over every variable of `fused_lasso_model`."""

    name = "fused_lasso"
    sweeps = 2

    def __init__(
        self,
        vars: list[pt.TensorVariable] | None = None,
        *,
        X: np.ndarray,
        y: np.ndarray,
        model: pm.Model | None = None,
    ) -> None:
        self.vars = pm.modelcontext(model).value_vars
        self.rng = np.random.default_rng()
        self.n, self.p = X.shape
        self.mean = y.mean()
        joined = np.column_stack([X, y - self.mean])
        self.gram = joined.T @ joined
        self.log_normalisers = log_normalisers(self.p)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        """Return the next point."""
        beta, sigma = point["beta"], float(np.exp(point["log_sigma"]))
        for _ in range(self.sweeps):
            index, rate = self._draw_penalties(beta / sigma)
            precision = self._draw_precision(beta * rate / sigma, WEIGHTS[index])
            rate, factor = self._move_rate(rate, precision)
            sigma = factor[-1, -1] / np.sqrt(self.rng.chisquare(self.n - 1))
            noise = sigma * self.rng.standard_normal(self.p)
            beta = solve_triangular(factor[:-1, :-1], factor[:-1, -1] + noise, check_finite=False)
        intercept = self.rng.normal(self.mean, sigma / np.sqrt(self.n))
        drawn = {"intercept": intercept, "log_sigma": np.log(sigma), "rate": rate}
        drawn |= {"weight_index": index, "beta": beta}
        return {name: np.asarray(drawn[name]) for name in point}, [{}]

    def _draw_penalties(self, u: np.ndarray) -> tuple[int, float]:
        """Draw ω with λ integrated out, then λ, given u = β/σ."""
        rates = RATE_RATE + WEIGHTS * np.abs(u).sum() + np.abs(np.diff(u)).sum()
        logs = -(self.p + RATE_SHAPE) * np.log(rates) - self.log_normalisers
        index = int(np.argmax(logs + self.rng.gumbel(size=len(logs))))
        return index, self.rng.gamma(self.p + RATE_SHAPE) / rates[index]

    def _draw_precision(self, u: np.ndarray, weight: float) -> np.ndarray:
        """Draw the mixing variances, given which u = λβ/σ is normal with this precision."""
        own = self.rng.wald(weight / np.maximum(np.abs(u), 1e-10), weight**2)
        shared = self.rng.wald(1 / np.maximum(np.abs(np.diff(u)), 1e-10), 1)
        diagonal = own + np.append(shared, 0) + np.append(0, shared)
        return np.diag(diagonal) - np.diag(shared, 1) - np.diag(shared, -1)

    def _move_rate(self, rate: float, precision: np.ndarray) -> tuple[float, np.ndarray]:
        """Move log λ with β and σ integrated out: given β it could move only by 1/√p."""
        options = []
        for value in (rate, rate * np.exp(self.rng.standard_normal())):
            joined = self.gram.copy()
            joined[:-1, :-1] += value**2 * precision
            factor = cholesky(joined, overwrite_a=True, check_finite=False)
            logs = np.log(np.diag(factor))
            prior = (self.p + RATE_SHAPE) * np.log(value) - RATE_RATE * value
            options.append((prior - logs[:-1].sum() - (self.n - 1) * logs[-1], value, factor))
        accepted = -self.rng.standard_exponential() < options[1][0] - options[0][0]
        return options[int(accepted)][1:]


def sample_fused_lasso(
    X: np.ndarray, y: np.ndarray, rng: np.random.Generator, draws: int = 500
) -> xr.Dataset:
    """Run four chains from starts of different scales, and return the posterior group."""
    starts = [{"beta": scale * rng.standard_normal(X.shape[1])} for scale in (0.1, 1, 10, 100)]
    with fused_lasso_model(X, y):
        return pm.sample(
            draws,
            tune=200,
            step=FusedLassoStep(X=X, y=y),
            chains=4,
            cores=1,
            initvals=starts,
            random_seed=rng,
            quiet=True,
            compute_convergence_checks=False,
        ).posterior
