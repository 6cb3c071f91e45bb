"""The families of response. Both methods reach the likelihood through a :class:`Family`.

A new family is a subclass listed in ``FAMILIES``, and its row's formula in
``kernels/likelihood.py``. Methods take ``eta``, the linear predictor with its offset, and
arguments that broadcast against it.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows

Values = np.ndarray | float
# NumPy draws no Poisson count at a much larger rate.
_MAX_DRAWN_RATE = 1e18
# In a predicted rate, no draw counts for more than this many times the prediction.
_MOST_INFLUENCE = 5
# An offset that is a logarithm, by its expression or its name. A log of odds is not meant.
_LOG_OFFSET = re.compile(r"(?<![a-z])(?:log(?!it|[\W_]*odds)|ln(?![a-z]))", re.IGNORECASE)


class UnseenEffects(NamedTuple):
    """The part of η that stands for the effects of new groups: its value, and its variance."""

    value: Values = 0.0
    variance: Values = 0.0


@dataclass(frozen=True)
class Family:
    """How a response depends on the linear predictor η."""

    name: ClassVar[str]
    link: ClassVar[str]
    #: The kernels' name for it.
    code: ClassVar[int]
    #: The g-prior's covariance is g·c·(X'X)⁻¹. None stands for σ², in a family that has a scale.
    c: ClassVar[float | None] = None
    #: The name of its shape parameter, if it has one.
    shape_name: ClassVar[str | None] = None
    #: What the exponential of a coefficient is called.
    ratio_name: ClassVar[str | None] = None

    @property
    def has_scale(self) -> bool:
        """Whether the response is continuous, with a scale σ."""
        return self.c is None

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        """Refuse a response that the family cannot have produced. ``what`` names it."""

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        """The mean: of one trial, where there are trials."""
        return eta

    def predicted_mean(self, eta: np.ndarray, unseen: UnseenEffects) -> np.ndarray:
        """The point prediction of each row, from draws of η, (rows, draws)."""
        return self.inverse_link(eta).mean(axis=1)

    def likelihood(self, y: np.ndarray, trials: np.ndarray | None) -> rowwise.Likelihood:
        """The response as the kernels read it."""
        counts = np.ones(len(y)) if trials is None else trials
        return rowwise.Likelihood(self.code, np.array(y, float), np.array(counts, float))

    def log_likelihood(
        self,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        """The log density of each y, (rows,), at ``eta``, (rows, draws).

        ``shape`` and ``sigma`` are numbers or (draws,).
        """
        out, ones = np.empty(eta.shape), np.ones(eta.shape[1])
        rowwise.fill_log_likelihood(
            self.likelihood(y, trials), np.ascontiguousarray(eta), shape * ones, sigma * ones, out
        )
        return out

    def working(
        self, y: np.ndarray, trials: np.ndarray | None, eta: np.ndarray, shape: float, sigma: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The response and the row precisions of the Gaussian that matches the family at η."""
        gradient, weight = np.empty((2, len(y)))
        rowwise.fill_terms(self.likelihood(y, trials), eta, shape, sigma, gradient, weight)
        if not self.has_scale:
            weight = np.maximum(weight, 1e-12)
        return eta + gradient / weight, weight

    def cdf(self, y: Values, trials: Values, eta: Values, shape: Values, sigma: Values) -> Any:
        """P(Y ≤ y)."""
        raise NotImplementedError

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        """A response for each entry of ``eta``."""
        raise NotImplementedError

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        """The response's distribution, as PyMC's unregistered ``dist``."""
        raise NotImplementedError

    def declare_shape(self, shape: Any, xp: Any) -> Any:
        """The log prior density of the shape, in ``xp``: NumPy or ``pytensor.tensor``."""
        raise NotImplementedError

    def draw_shape(self, rng: np.random.Generator) -> float:
        """A draw of the shape from its prior."""
        raise NotImplementedError

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        """A score statistic, N(0, 1) unless y varies more than the family allows."""
        return 0.0


class Gaussian(Family):
    name, link, code = "gaussian", "identity", rowwise.GAUSSIAN

    def log_likelihood(
        self,
        y: np.ndarray,
        trials: np.ndarray | None,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        """As for any family, but ``sigma`` may differ between rows, and nothing is compiled."""
        return -0.5 * ((y[:, None] - eta) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))

    def cdf(self, y: Values, trials: Values, eta: Values, shape: Values, sigma: Values) -> Any:
        return special.ndtr((y - eta) / sigma)

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        return rng.normal(eta, sigma)

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.Normal.dist(eta, sigma)


class Student(Family):
    """ν ~ Gamma(2, rate 0.1), at least 2."""

    name, link, code, shape_name = "student", "identity", rowwise.STUDENT, "nu"

    def cdf(self, y: Values, trials: Values, eta: Values, shape: Values, sigma: Values) -> Any:
        return special.stdtr(shape, (y - eta) / sigma)

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        return eta + sigma * rng.standard_t(shape, eta.shape)

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.StudentT.dist(shape, mu=eta, sigma=sigma)

    def declare_shape(self, shape: Any, xp: Any) -> Any:
        return xp.where(shape >= 2, xp.log(shape / 120) - 0.1 * (shape - 2), -np.inf)

    def draw_shape(self, rng: np.random.Generator) -> float:
        return float(10 * special.gammainccinv(2, rng.random() * special.gammaincc(2, 0.2)))


class Binomial(Family):
    name, link, code, c, ratio_name = "binomial", "logit", rowwise.BINOMIAL, 4.0, "odds ratio"

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if rows.trials is None:
            raise DataError(
                "family='binomial' needs trials=, the number of trials in each row. For a response "
                "of two values, use family='bernoulli'."
            )
        _check_counts(y, what, self.name)
        _check_counts(rows.trials, "trials", self.name)
        if (rows.trials < 1).any():
            raise DataError("trials must be at least 1. Remove the rows that have none.")
        if (over := y > rows.trials).any():
            raise DataError(
                f"{what} has more successes than trials in {over.sum():,} of {len(y):,} rows, "
                f"such as {y[over][0]:.0f} of {rows.trials[over][0]:.0f}. Count the failures in "
                "trials too."
            )
        if not y.any() or (y == rows.trials).all():
            raise DataError(f"{what} has one class only: every trial has the same outcome.")

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def cdf(self, y: Values, trials: Values, eta: Values, shape: Values, sigma: Values) -> Any:
        inside = special.betainc(
            np.maximum(trials - y, 1), np.maximum(y + 1, 1), special.expit(-eta)
        )
        return np.where(y < 0, 0.0, np.where(y >= trials, 1.0, inside))

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        return np.asarray(rng.binomial(np.asarray(trials, np.int64), special.expit(eta)))

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.Binomial.dist(trials, logit_p=eta)

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        p = special.expit(eta)
        excess = (y - trials * p) ** 2 - y * (1 - 2 * p) - trials * p**2
        variance = 2 * np.sum(trials * (trials - 1) * (p * (1 - p)) ** 2)
        return float(excess.sum() / np.sqrt(variance)) if variance > 0 else 0.0


class Bernoulli(Binomial):
    name = "bernoulli"

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if (count := len(np.unique(y))) == 1:
            raise DataError(f"{what} has one class only, so there is nothing to explain.")
        if count > 2:
            raise DataError(
                f"{what} has {count:,} distinct values, and family='bernoulli' needs two classes. "
                "Merge classes, or give trials= if these are counts of successes."
            )

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.Bernoulli.dist(logit_p=eta)


class Poisson(Family):
    name, link, code, c, ratio_name = "poisson", "log", rowwise.POISSON, 1.0, "rate ratio"

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        _check_counts(y, what, self.name)
        if not y.any():
            raise DataError(f"{what} is 0 in every row, so there is nothing to explain.")

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, rowwise.MAX_LOG_RATE))

    def predicted_mean(self, eta: np.ndarray, unseen: UnseenEffects) -> np.ndarray:
        """The mean rate, winsorised: where the data say little, a few draws of exp(η) rule it.

        New groups are averaged over exactly, so that only doubt about parameters is winsorised.
        """
        return _winsorised_mean(self.inverse_link(eta - unseen.value + unseen.variance / 2))

    def cdf(self, y: Values, trials: Values, eta: Values, shape: Values, sigma: Values) -> Any:
        return np.where(
            y < 0, 0.0, special.pdtr(np.maximum(y, 0), self.inverse_link(np.array(eta)))
        )

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        return np.asarray(rng.poisson(np.minimum(self.inverse_link(eta), _MAX_DRAWN_RATE)))

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.Poisson.dist(pm.math.exp(eta))

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        rate = self.inverse_link(eta)
        return float(np.sum((y - rate) ** 2 - y) / np.sqrt(2 * rate @ rate))


class NegativeBinomial(Poisson):
    """The variance is μ + μ²/r, and 1/√r ~ Exponential(1)."""

    name, code, shape_name = "negative-binomial", rowwise.NEGATIVE_BINOMIAL, "r"

    def cdf(self, y: Values, trials: Values, eta: Values, shape: Values, sigma: Values) -> Any:
        failure = special.expit(np.log(shape) - eta)
        return np.where(y < 0, 0.0, special.betainc(shape, np.maximum(y + 1, 1), failure))

    def draw(
        self,
        rng: np.random.Generator,
        trials: Values,
        eta: np.ndarray,
        shape: Values,
        sigma: Values,
    ) -> np.ndarray:
        rate = rng.gamma(shape, self.inverse_link(eta) / shape)
        return np.asarray(rng.poisson(np.minimum(rate, _MAX_DRAWN_RATE)))

    def declare(self, trials: Any, eta: Any, shape: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.NegativeBinomial.dist(mu=pm.math.exp(eta), alpha=shape)

    def declare_shape(self, shape: Any, xp: Any) -> Any:
        return np.log(0.5) - 1.5 * xp.log(shape) - shape**-0.5

    def draw_shape(self, rng: np.random.Generator) -> float:
        return float(rng.standard_exponential() ** -2)

    def overdispersion(self, y: np.ndarray, trials: Values, eta: np.ndarray) -> float:
        return 0.0


FAMILIES: dict[str, Family] = {
    kind.name: kind()
    for kind in (Gaussian, Student, Bernoulli, Binomial, Poisson, NegativeBinomial)
}


class CodedResponse(NamedTuple):
    """A response with its family. Two values have become 0 and 1, and ``rows.classes``."""

    family: Family
    y: np.ndarray
    rows: Rows


def choose_family(family: str, y: np.ndarray, rows: Rows, response: str = "y") -> CodedResponse:
    """The family of that name, or the one that ``"auto"`` reads off the response, checked.

    Keep the ``y`` and ``rows`` that come back. To fit them again, pass the family's own name.
    """
    if isinstance(family, str):
        family = family.strip().lower().replace("_", "-").replace(" ", "-")
    name = check_choice("family", family, ["auto", *FAMILIES])
    chosen = FAMILIES[_automatic(y, rows, response) if name == "auto" else name]
    if rows.trials is not None and chosen.name != "binomial":
        raise DataError(f"trials= belongs to family='binomial', not {name!r}. Leave one out.")
    if rows.time is not None and chosen.name != "gaussian":
        raise DataError(
            f"Serial correlation (ar, time=) is for the gaussian family, and this response is "
            f"{chosen.name}. Group the rows by period instead, or pass family='gaussian'."
        )
    chosen.check(y, rows, f"The response {response!r}")
    if chosen.has_scale:
        _check_varies_within(y, rows, response)
    if chosen.name == "bernoulli" and rows.classes is None:
        low, high = np.unique(y)
        y, rows = (y == high).astype(float), replace(rows, classes=(f"{low:.15g}", f"{high:.15g}"))
    return CodedResponse(chosen, y, rows)


def are_counts(y: np.ndarray) -> bool:
    """Whether these are whole numbers from 0 up."""
    return bool(((y >= 0) & (y == np.round(y))).all())


def _automatic(y: np.ndarray, rows: Rows, response: str) -> str:
    if rows.trials is not None:
        return "binomial"
    values, times = np.unique(y, return_counts=True)
    if len(values) == 2:
        _check_no_exposure(rows, response)
        return "bernoulli"
    mostly_zero = values[0] == 0 and times[0] == times.max() > 1
    if are_counts(values) and (mostly_zero or rows.offset is not None):
        return "negative-binomial"
    return "gaussian"


def _check_no_exposure(rows: Rows, response: str) -> None:
    """Two values with a log offset may be a rate, a survival time or odds."""
    for argument, name, _ in rows.roles:
        if argument == "offset" and _LOG_OFFSET.search(name):
            raise DataError(
                f"The response {response!r} has two values and the offset {name}, so its family "
                "is not clear. For events in a time at risk or an area, pass family='poisson', "
                "which gives rate ratios. If the offset belongs to the log odds, pass "
                "family='bernoulli'."
            )


def _winsorised_mean(rates: np.ndarray) -> np.ndarray:
    """For each row, the m that is the mean of min(rate, 5m). With no rate above 5m, it is the mean.

    If the k largest of S rates are cut, m is the sum of the others over S − 5k. The right k is the
    one that gives the least m.
    """
    count, mean = rates.shape[1], rates.mean(axis=1)
    skewed = rates.max(axis=1) > _MOST_INFLUENCE * mean
    cut = np.arange(-(-count // _MOST_INFLUENCE))
    others = np.sort(rates[skewed], axis=1).cumsum(axis=1)[:, count - 1 - cut]
    mean[skewed] = (others / (count - _MOST_INFLUENCE * cut)).min(axis=1)
    return mean


def _check_varies_within(y: np.ndarray, rows: Rows, response: str) -> None:
    """With no noise inside the groups, σ has no posterior."""
    for grouping in rows.groups:
        _, first, codes = np.unique(grouping.codes, return_index=True, return_inverse=True)
        if len(first) < len(y) and (y == y[first][codes]).all():
            raise DataError(
                f"The response {response!r} never varies within {grouping.name!r}. Keep one row "
                "for each group, and leave the grouping out."
            )


def _check_counts(values: np.ndarray, what: str, family: str) -> None:
    for fault, flagged, remedy in (
        ("negative", values < 0, "Correct them, or use family='gaussian'."),
        ("fractional", values % 1 != 0, "Give the counts, with offset= or trials= for their base."),
    ):
        if flagged.any():
            raise DataError(
                f"{what} has {fault} values, such as {values[flagged][0]:g}, and "
                f"family={family!r} needs counts. {remedy}"
            )
