"""The predictive distribution of some rows, as an equal mixture over posterior draws."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from bayesift.analysis.counts import count_quantiles
from bayesift.inference.t_mixture import quantiles
from bayesift.models.families import Family, UnseenEffects, Values


@dataclass(frozen=True, eq=False)
class Forecast:
    """Given draw s, row i follows the family at ``eta[i, s]``.

    Attributes
    ----------
    eta : ndarray, shape (rows, draws)
        With the offset, and all that the fit knows of the row's group and time.
    sigma : ndarray, shape (draws,) or, for a Gaussian, (rows, draws)
    parameters : ndarray, shape (parameters, draws)
        The family's own.
    effects_sd : ndarray of shape (rows, draws), or None
        For a Gaussian with groups, the sd of the row's group effects. ``sigma`` includes it.
    unseen : UnseenEffects
        In the other families, what ``eta`` holds for groups that the fit has not seen.
    """

    family: Family
    eta: np.ndarray
    sigma: np.ndarray
    parameters: np.ndarray
    trials: np.ndarray | None
    effects_sd: np.ndarray | None = None
    unseen: UnseenEffects = UnseenEffects()  # noqa: RUF009 (a tuple)

    @property
    def _trials(self) -> Values:
        return 1.0 if self.trials is None else self.trials[:, None]

    def mean(self) -> np.ndarray:
        """The expected response of each row: a probability, where there are trials."""
        return self.family.predicted_mean(self.eta, self.unseen)

    def mean_draws(self) -> np.ndarray:
        """The same under each draw, (rows, draws)."""
        return self.family.inverse_link(self.eta)

    def mean_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Quantiles of the expected response, (rows, levels)."""
        return self.family.inverse_link(self.link_quantiles(levels))

    def link_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Quantiles of η, (rows, levels)."""
        if self.effects_sd is None:
            return _quantiles_by_row(self.eta, levels)
        return self._mixture(self.effects_sd, np.inf, levels)

    def quantiles(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Quantiles of a new observation, (rows, levels). Some families' are simulated."""
        if (dof := self.family.degrees_of_freedom(self.parameters)) is None:
            found = count_quantiles(self.family, self.eta, self.parameters, levels)
            if (left := np.isnan(found[:, 0])).any():
                trials = None if self.trials is None else self.trials[left]
                drawn = replace(self, eta=self.eta[left], trials=trials).draw(rng)
                found[left] = np.quantile(drawn, levels, axis=1, method="inverted_cdf").T
            return found
        # Each value of ν costs a table, and rounding it by 5% moves no interval visibly.
        return self._mixture(self.sigma, np.exp(np.log(dof).round(1)), levels)

    def _mixture(self, scale: np.ndarray, dof: Values, levels: np.ndarray) -> np.ndarray:
        unit, ones = self.sigma.max(), np.ones(self.eta.shape[1])
        scales = np.broadcast_to(scale / unit, self.eta.shape).copy()
        return unit * quantiles(self.eta / unit, scales, ones, dof * ones, levels)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A response for each row and draw."""
        return self.family.draw(rng, self._trials, self.eta, self.parameters, self.sigma)

    def log_likelihood(self, y: np.ndarray) -> np.ndarray:
        """The log density of each row's y under each draw."""
        return self.family.log_likelihood(y, self.trials, self.eta, self.parameters, self.sigma)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """The log predictive density of each row's y."""
        return logsumexp(self.log_likelihood(y), axis=1) - np.log(self.eta.shape[1])

    def tails(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(Y < y) and P(Y ≤ y) under each draw, (rows, draws)."""
        given = self._trials, self.eta, self.parameters, self.sigma
        upto = self.family.cdf(y[:, None], *given)
        return self.family.cdf(y[:, None] - 1, *given) if self.family.is_discrete else upto, upto

    def working(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one draw: each row's residual on the scale of η, and its weight, up to a factor."""
        family, eta, trials = self.family, self.eta[:, 0], self.trials
        if family.is_gaussian:
            sd = np.broadcast_to(self.sigma, self.eta.shape)[:, 0]
            return y - eta, (sd.max() / sd) ** 2
        # In units of σ, whose square may be out of range.
        sigma, parameters = float(self.sigma[0]), self.parameters[:, 0]
        eta, at = eta / sigma, (eta / sigma, parameters, 1.0)
        working, observed = family.working(y / sigma, trials, *at)
        # The weight at the mean response is the expected information, which y cannot upset.
        mean = family.inverse_link(eta) * (1 if trials is None else trials)
        weights = family.working(mean, trials, *at)[1]
        return sigma * (working - eta) * (observed / weights), weights

    def covered(self, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Whether y is between two quantiles. A count on an end scores the share that is inside."""
        below, upto = (tail.mean(axis=1) for tail in self.tails(y))
        inside = np.minimum(upto, levels[1]) - np.maximum(below, levels[0])
        share = inside.clip(0) / np.maximum(upto - below, 1e-300)
        return np.where(upto > below, share, inside >= 0)


def _quantiles_by_row(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """``np.quantile``, which is several times slower since it partitions at many places at once."""
    values, found = values.copy(), np.empty((len(values), len(levels)))
    for k, place in enumerate(levels * (values.shape[1] - 1)):
        values.partition(above := min(int(place) + 1, values.shape[1] - 1), axis=1)
        lower = values[:, : max(above, 1)].max(axis=1)
        found[:, k] = lower + (place - int(place)) * (values[:, above] - lower)
    return found
