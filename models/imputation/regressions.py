"""One variable's Bayesian regression on others: linear for a number, multinomial for levels.

``features`` are standardised, (features, rows), and the first is the ones. ``update`` is a Gibbs
step of the parameters. ``candidates`` gives each cell several scores, its own first, which are
exchangeable under the regression. Choosing among them by the response's likelihood is then a valid
step, whatever that likelihood is (Tjelmeland 2004).
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

# The prior variance of an intercept; of a slope of log odds; and of all those slopes together.
_INTERCEPT, _SLOPE, _ALL_SLOPES = 100.0, 6.25, 16.0
# A residual variance is kept above this, so that copies of a column can be factorised.
_LEAST_VARIANCE = 1e-8
_NEWTON_STEPS = 6
_HALVES = np.arange(4) + 0.5


class Linear:
    """Normal scores, with N(0, 1) on each slope and 1/σ² on the variance."""

    def __init__(self, features: np.ndarray, scores: np.ndarray) -> None:
        self._precision = np.r_[1 / _INTERCEPT, np.ones(len(features) - 1)]
        self.coefficients, self.variance = np.zeros(len(features)), 1.0

    def update(self, features: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> None:
        scaled, noise = features / self.variance, rng.standard_normal(len(features))
        self.coefficients = _normal(scaled @ features.T, self._precision, scaled @ scores, noise)
        residuals = scores - self.coefficients @ features
        self.variance = residuals @ residuals / rng.chisquare(len(scores)) + _LEAST_VARIANCE

    def draw(self, features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent scores, (cells, count)."""
        noise = rng.standard_normal((features.shape[1], count))
        return (self.coefficients @ features)[:, None] + self.variance**0.5 * noise

    def candidates(
        self,
        features: np.ndarray,
        own: np.ndarray,
        count: int,
        step: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """They lie about ``step`` standard deviations apart. At 1 they are independent."""
        mean, kept = (self.coefficients @ features)[:, None], np.sqrt(1 - step**2)
        moves = step * self.variance**0.5 * rng.standard_normal((len(own), count))
        found = mean + kept * (kept * (own[:, None] - mean) + moves[:, :1]) + moves
        found[:, 0] = own
        return found


class Multinomial:
    """Log odds of each level against the commonest, drawn in turn through Pólya-Gamma weights."""

    def __init__(self, features: np.ndarray, scores: np.ndarray) -> None:
        counts, slopes = np.bincount(scores), len(features) - 1
        self._precision = np.r_[
            1 / _INTERCEPT, np.full(slopes, max(1 / _SLOPE, slopes / _ALL_SLOPES))
        ]
        self._levels = np.delete(np.arange(len(counts)), counts.argmax()).tolist()
        self.coefficients = np.zeros((len(counts), len(features)))
        # Those weights move slowly where levels are nearly separated, so the start is the mode.
        for _ in range(_NEWTON_STEPS):
            self.update(features, scores, None)

    def update(
        self, features: np.ndarray, scores: np.ndarray, rng: np.random.Generator | None
    ) -> None:
        """Without a generator, it is a step of Newton's method."""
        self.coefficients = self.coefficients.copy()
        for level in self._levels:
            logits = self.coefficients @ features
            own, logits[level] = logits[level].copy(), -np.inf
            rest = np.log(np.exp(np.minimum(logits, 500)).sum(axis=0))
            if rng is None:
                chance = (1 + np.tanh((own - rest) / 2)) / 2
                weight, noise = np.maximum(chance * (1 - chance), 0.01), np.zeros(len(features))
                moment = (scores == level) - chance + weight * own
            else:
                weight, noise = polya_gamma(own - rest, rng), rng.standard_normal(len(features))
                moment = (scores == level) - 0.5 + weight * rest
            gram = (features * weight) @ features.T
            self.coefficients[level] = _normal(gram, self._precision, features @ moment, noise)

    def draw(self, features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        logits = self.coefficients @ features
        running = np.exp(logits - logits.max(axis=0)).cumsum(axis=0)[:, :, None]
        return (running[:-1] < running[-1] * rng.random((features.shape[1], count))).sum(axis=0)

    def candidates(
        self,
        features: np.ndarray,
        own: np.ndarray,
        count: int,
        step: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        found = self.draw(features, count, rng)
        found[:, 0] = own
        return found


def polya_gamma(tilt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws of PG(1, tilt): the first four terms of its series, and the mean of the rest."""
    tilt = np.maximum(np.abs(tilt), 1e-6)
    means = 1 / (2 * np.pi**2 * _HALVES[:, None] ** 2 + tilt**2 / 2)
    excess = (rng.standard_exponential(means.shape) - 1) * means
    return np.tanh(tilt / 2) / (2 * tilt) + excess.sum(axis=0)


def _normal(
    gram: np.ndarray, prior: np.ndarray, moment: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """A⁻¹·moment + A^(−1/2)·noise, for the precision A = gram + diag(prior)."""
    root = dpotrf(gram + np.diag(prior))[0]
    return dpotrs(root, moment)[0] + dtrtrs(root, noise)[0]


Regression = Linear | Multinomial
