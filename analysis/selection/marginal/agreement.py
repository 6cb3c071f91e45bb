"""Whether scores agree with a correlation matrix, and how much noise their disagreement is.

With R = V·diag(d)·V' from their own rows, the scores are w = Rλ + e, for effects λ and noise e of
covariance σ²R, where σ² ≤ 1. So along an eigenvector, what a few effects leave has the variance

    a·d² + τ·d + s

with τ = σ², s = 0, and a for any number of small effects. An R from other rows, or rounded, adds
noise that does not vanish as fast as d does. It shows as τ > 1 or s > 0.
"""

from typing import NamedTuple

import numpy as np

#: The s that the arithmetic's own rounding leaves.
EXACT = 1e-11
# Twice the log-likelihood ratio at which a disagreement is believed.
_BELIEVED = 10.0
_LEAST, _ANY = (0.0, 0.0, EXACT), (np.inf, np.inf, np.inf)
_MOST_EFFECTS, _STEPS, _PASSES = 30, 60, 2


class Spectrum(NamedTuple):
    #: R's eigenvalues, raised to 0, and its eigenvectors as columns.
    values: np.ndarray
    vectors: np.ndarray


class Misfit(NamedTuple):
    """A few effects fitted to the scores, and the noise that they leave."""

    #: a, τ and s.
    variances: np.ndarray
    #: Along each eigenvector.
    residuals: np.ndarray
    #: λ'Rλ, the part of the response's n − 1 that the effects explain.
    explained: float
    #: Minus twice the log-likelihood, plus a price for each effect.
    cost: float

    def noise(self, values: np.ndarray) -> np.ndarray:
        """The variance along eigenvectors with these eigenvalues."""
        return np.asarray(np.polyval(self.variances, values))


def misfit(
    spectrum: Spectrum,
    scores: np.ndarray,
    least: tuple[float, float, float] = _LEAST,
    most: tuple[float, float, float] = _ANY,
) -> Misfit:
    """Fit effects and noise in turn, with a, τ and s between ``least`` and ``most``."""
    d, along = spectrum.values, scores @ spectrum.vectors
    price, fits = price_among(len(d)), []
    # Noise can pass for effects and effects for noise, so one start favours each.
    for variances in (
        likeliest_noise(d, along, least, most),
        np.clip([0.0, 1.0, 1e-3], least, most),
    ):
        for _ in range(_PASSES):
            chosen, effects = _few_effects(spectrum, along, np.polyval(variances, d), price)
            mean = effects @ spectrum.vectors[chosen]
            residuals = along - d * mean
            variances = likeliest_noise(d, residuals, least, most)
        noise = np.polyval(variances, d)
        cost = _deviance(residuals, noise) + price * len(chosen)
        fits.append(Misfit(variances, residuals, float(d @ mean**2), float(cost)))
    return min(fits, key=lambda fit: fit.cost)


def disagrees(spectrum: Spectrum, scores: np.ndarray, n: int) -> bool:
    """Whether the scores are noisier than R's own ``n`` rows could have made them."""
    d, own = spectrum.values, (np.inf, 1.0, EXACT)
    fits = misfit(spectrum, scores), misfit(spectrum, scores, most=own)

    def least_cost(least: tuple[float, ...], most: tuple[float, ...]) -> float:
        # Over both fits' effects, so that the luck of a search decides nothing.
        noises = (np.polyval(likeliest_noise(d, fit.residuals, least, most), d) for fit in fits)
        return min(
            fit.cost - _deviance(fit.residuals, fit.noise(d)) + _deviance(fit.residuals, noise)
            for fit, noise in zip(fits, noises, strict=True)
        )

    # Another R can only add to the noise that the response has.
    other = (0.0, max(1 - fits[1].explained / (n - 1), 0.0), EXACT)
    return least_cost(_LEAST, own) - least_cost(other, _ANY) > _BELIEVED


def _deviance(residuals: np.ndarray, noise: np.ndarray) -> float:
    return float(np.sum(np.log(noise) + residuals**2 / noise))


def price_among(p: int) -> float:
    """Twice the log odds against any one effect, or any one reversed sign."""
    return float(2 * np.log(p) + 8)


def likeliest_noise(
    d: np.ndarray, residuals: np.ndarray, least: tuple[float, ...], most: tuple[float, ...] = _ANY
) -> np.ndarray:
    """The likeliest a, τ and s, by the multiplicative steps of minorise and maximise."""
    powers, squares = np.array([d**2, d, np.ones(len(d))]), residuals**2
    found = np.clip([0.1, 1.0, 1e-3], least, most)
    for _ in range(_STEPS):
        inverse = 1 / (found @ powers)
        ratio = (powers @ (squares * inverse**2)) / (powers @ inverse)
        found = np.clip(found * np.maximum(ratio, 1e-4) ** 0.75, least, most)
    return found


def _few_effects(
    spectrum: Spectrum, along: np.ndarray, noise: np.ndarray, price: float
) -> tuple[list[int], np.ndarray]:
    """Forward selection by generalised least squares, while an effect gains more than its price."""
    X, y = spectrum.vectors * (spectrum.values / np.sqrt(noise)), along / np.sqrt(noise)
    lengths = np.einsum("ij,ij->i", X, X)
    norms, residual, basis = lengths.copy(), y.copy(), np.empty((0, len(y)))
    chosen: list[int] = []
    while len(chosen) < _MOST_EFFECTS:
        usable = norms > 1e-8 * lengths
        gains = usable * (X @ residual) ** 2 / np.where(usable, norms, 1.0)
        if gains[j := int(gains.argmax())] <= price:
            break
        direction = X[j] - (basis @ X[j]) @ basis
        direction /= np.linalg.norm(direction)
        basis, chosen = np.vstack([basis, direction]), [*chosen, j]
        residual -= (direction @ residual) * direction
        norms -= (X @ direction) ** 2
    return chosen, np.linalg.lstsq(X[chosen].T, y)[0]
