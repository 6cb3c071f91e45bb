"""Whether scores agree with a correlation matrix, and how much noise their disagreement is.

With R = V·diag(d)·V' from their own rows, the scores are w = Rλ + e, for effects λ and noise e of
covariance σ²R, where σ² ≤ 1. So along an eigenvector, what a few effects leave has the variance

    a·d² + τ·d + s

with τ = σ², s = 0, and a for any number of small effects. An R from other rows, or rounded, adds
noise that does not vanish as fast as d does. It shows as τ > 1 or s > 0.

Scores with a known extra noise E, such as those from fewer rows, keep the mean Rλ. The spectrum is
then that of R + E.
"""

from typing import NamedTuple

import numpy as np

from bayesift.inference.selection.summary_statistics.stepwise import backward, forward

#: The s that the arithmetic's own rounding leaves.
EXACT = 1e-11
# Twice the log-likelihood ratio at which a disagreement is believed.
BELIEVED = 10.0
_LEAST, _ANY = (0.0, 0.0, EXACT), (np.inf, np.inf, np.inf)
_STEPS, _PASSES = 60, 2
# An outlier costs this more than an effect, so that effects win where both fit equally well.
_SURCHARGE = 2.0


class Spectrum(NamedTuple):
    #: The eigenvalues of R + E, raised to 0, and its eigenvectors as columns.
    values: np.ndarray
    vectors: np.ndarray
    #: R times the eigenvectors: row j is the mean along each of an effect of 1 at column j.
    loadings: np.ndarray

    def parts(self) -> np.ndarray:
        """What a, τ and s multiply along each eigenvector: (3, p). With no E, it is d², d and 1."""
        reach = np.einsum("ij,ij->j", self.loadings, self.loadings)
        return np.array([reach, self.values, np.ones(len(reach))])


class Misfit(NamedTuple):
    """A few effects fitted to the scores, and the noise that they leave."""

    #: a, τ and s.
    variances: np.ndarray
    #: Along each eigenvector, what is left and its variance.
    residuals: np.ndarray
    noise: np.ndarray
    #: λ'Rλ, the part of the response's n − 1 that the effects explain.
    explained: float
    #: Minus twice the log-likelihood, plus a price for each effect and each outlier.
    cost: float
    #: The places of the scores that were taken for outliers.
    outliers: np.ndarray


def rounding_of(values: np.ndarray) -> float:
    """The error of the arithmetic in these ascending eigenvalues."""
    return float(2 * np.finfo(float).eps * values[-1] * max(np.sqrt(len(values)), 8))


def misfit(
    spectrum: Spectrum,
    scores: np.ndarray,
    least: tuple[float, float, float] = _LEAST,
    most: tuple[float, float, float] = _ANY,
    robust: bool = False,
) -> Misfit:
    """Fit effects and noise in turn, with a, τ and s between ``least`` and ``most``.

    A ``robust`` fit may also take single scores for outliers.
    """
    (_, vectors, loadings), parts, p = spectrum, spectrum.parts(), len(scores)
    along, fits = scores @ vectors, []
    design = np.vstack([loadings, vectors]) if robust else loadings
    # Noise can pass for effects and effects for noise, so one start favours each.
    for variances in (
        likeliest_noise(parts, along, least, most),
        np.clip([0.0, 1.0, 1e-3], least, most),
    ):
        for _ in range(_PASSES):
            sd = np.sqrt(variances @ parts)
            chosen, sizes, price = _explanation(design / sd, along / sd, scores)
            residuals = along - sizes @ design[chosen]
            variances = likeliest_noise(parts, residuals, least, most)
        effects, places = sizes[chosen < p], chosen[chosen < p]
        explained = float(effects @ loadings[places] @ (effects @ vectors[places]))
        noise, outliers = variances @ parts, chosen[chosen >= p] - p
        cost = _deviance(residuals, noise) + price
        fits.append(Misfit(variances, residuals, noise, explained, cost, outliers))
    return min(fits, key=lambda fit: fit.cost)


def robust_misfit(spectrum: Spectrum, scores: np.ndarray) -> Misfit:
    """A fit with outliers.

    τ is at least 1, or a few scores would make the rest look exact. s is above 0, or the gap
    between two exact copies would drown what the other scores say of which one is wrong.
    """
    return misfit(spectrum, scores, (0.0, 1.0, 1e-3), robust=True)


def disagrees(spectrum: Spectrum, scores: np.ndarray, n: int) -> bool:
    """Whether the scores are noisier than R's own ``n`` rows could have made them."""
    parts, own = spectrum.parts(), (np.inf, 1.0, EXACT)
    fits = misfit(spectrum, scores), misfit(spectrum, scores, most=own)

    def least_cost(least: tuple[float, ...], most: tuple[float, ...]) -> float:
        # Over both fits' effects, so that the luck of a search decides nothing.
        noises = (likeliest_noise(parts, fit.residuals, least, most) @ parts for fit in fits)
        return min(
            fit.cost - _deviance(fit.residuals, fit.noise) + _deviance(fit.residuals, noise)
            for fit, noise in zip(fits, noises, strict=True)
        )

    # Another R can only add to the noise that the response has.
    other = (0.0, max(1 - fits[1].explained / (n - 1), 0.0), EXACT)
    return least_cost(_LEAST, own) - least_cost(other, _ANY) > BELIEVED


def _deviance(residuals: np.ndarray, noise: np.ndarray) -> float:
    return float(np.sum(np.log(noise) + residuals**2 / noise))


def price_among(p: int) -> float:
    """Twice the log odds against any one effect, or any one reversed sign."""
    return float(2 * np.log(p) + 8)


def likeliest_noise(
    parts: np.ndarray,
    residuals: np.ndarray,
    least: tuple[float, ...],
    most: tuple[float, ...] = _ANY,
) -> np.ndarray:
    """The likeliest a, τ and s, by the multiplicative steps of minorise and maximise."""
    squares = residuals**2
    found = np.clip([0.1, 1.0, 1e-3], least, most)
    for _ in range(_STEPS):
        inverse = 1 / (found @ parts)
        ratio = (parts @ (squares * inverse**2)) / (parts @ inverse)
        found = np.clip(found * np.maximum(ratio, 1e-4) ** 0.75, least, most)
    return found


def _explanation(
    X: np.ndarray, y: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The rows of the whitened design that explain the scores, their sizes, and their price."""
    p, price = len(scores), price_among(len(scores))

    def prices(chosen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        # The usual faults leave a score between 0 and what was expected, give or take 1.
        observed = scores[chosen % p]
        expected = observed - sizes
        beyond = observed - np.clip(observed, np.minimum(expected, 0), np.maximum(expected, 0))
        surcharge = _SURCHARGE + np.minimum(beyond**2, price)
        return np.asarray(price + (chosen >= p) * surcharge)

    def solved(chosen: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, float]:
        sizes = np.linalg.lstsq(X[chosen].T, y)[0]
        paid = float(prices(chosen, sizes).sum())
        return np.sum((y - sizes @ X[chosen]) ** 2) + paid, chosen, sizes, paid

    found = [forward(X, y, price, p)]
    if (found[0] >= p).any():
        starts = forward(X[:p], y, price, p), np.unique(found[0] % p), found[0]
        found = [backward(X, y, chosen, prices) for chosen in starts]
    return min(map(solved, found), key=lambda solution: solution[0])[1:]
