"""What the families whose mean is exp(η) share."""

from types import ModuleType

import numpy as np

from bayesift.custom_steps.base.family import Parameter
from bayesift.custom_steps.kernels.likelihood import MAX_LOG_RATE
from bayesift.models.families.base import Family, UnseenEffects, Values

# In a predicted rate, no draw counts for more than this many times the prediction.
_MOST_INFLUENCE = 5


def _log_prior(r: float, xp: ModuleType) -> float:
    return np.log(0.5) - 1.5 * xp.log(r) - r**-0.5


def _draw(rng: np.random.Generator) -> float:
    return float(rng.standard_exponential() ** -2)


#: r, where 1/√r ~ Exponential(1).
SHAPE = Parameter("r", _log_prior, _draw, 5.0, scatter=(3, 10))


class LogLinkFamily(Family):
    """A base for families of counts or positive amounts, whose mean is exp(η)."""

    link, link_units, ratio_name, c = "log", "the log of the mean", "mean ratio", 1.0

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, MAX_LOG_RATE))

    def on_link_scale(self, y: np.ndarray, trials: Values) -> np.ndarray:
        return np.log(y + self._half_unit(y))

    def rough_intercept(self, y: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> float:
        exposure = np.exp(offset - offset.max()).sum()
        return float(np.log(y.sum() + self._half_unit(y)) - offset.max() - np.log(exposure))

    def _half_unit(self, y: np.ndarray) -> float:
        """What is added to y to keep the logarithm of 0 finite."""
        return 0.5 if self.is_discrete else float(y.min(where=y > 0, initial=np.inf) / 2)

    def predicted_mean(self, eta: np.ndarray, unseen: UnseenEffects) -> np.ndarray:
        """The mean rate, winsorised: where the data say little, a few draws of exp(η) rule it.

        New groups are averaged over exactly, so that only doubt about parameters is winsorised.
        """
        eta = eta - unseen.value + unseen.variance / 2 if np.any(unseen.variance) else eta
        mean = self._mean_over_draws(eta)
        skewed = self.inverse_link(eta.max(axis=1)) > _MOST_INFLUENCE * mean
        mean[skewed] = _winsorised_mean(self.inverse_link(eta[skewed]))
        return mean


def _winsorised_mean(rates: np.ndarray) -> np.ndarray:
    """For each row, the m that is the mean of min(rate, 5m). With no rate above 5m, it is the mean.

    If the k largest of S rates are cut, m is the sum of the others over S − 5k. The right k is the
    one that gives the least m.
    """
    count = rates.shape[1]
    cut = np.arange(-(-count // _MOST_INFLUENCE))
    others = np.sort(rates, axis=1).cumsum(axis=1)[:, count - 1 - cut]
    return np.asarray((others / (count - _MOST_INFLUENCE * cut)).min(axis=1))
