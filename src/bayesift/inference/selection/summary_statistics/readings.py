"""Scores that say less than they seem to: those from fewer rows, filled in, or capped.

Each is allowed for by an extra noise E, which leaves the scores' mean at Rλ. So such a column stays
a candidate, and its neighbours' scores speak for it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesift.data.tables.inputs import MIN_ROWS
from bayesift.data.tables.marginals import Marginals
from bayesift.inference.selection.summary_statistics.agreement import (
    BELIEVED,
    Misfit,
    Spectrum,
    robust_misfit,
    rounding_of,
)

# The variance that leaves a score no say, as a multiple of the largest squared score.
_NO_SAY = 25.0
# Capped neighbours together say as much as one score of this size: that an effect is among them.
_CAPPED_SAY = 7.0
# A p-value of 1e-16, the first that arithmetic loses, is a score just above this.
_LEAST_CAP = 8.0
# The correlations of a neighbour, and of a near copy.
_NEAR, _COPY = 0.5, 0.99
# An s above this may come from unknown numbers of rows, for which these variances are tried.
_SOME_NOISE, _UNEVEN = 5e-3, (0.01, 0.05)
# How far the scores from fewer rows may lack the same rows: each its own, or mostly a cohort.
_SHARED = (0.0, 0.9)
# Standard errors tell of fewer rows only below this share.
_NEARLY_ALL = 0.95


@dataclass(frozen=True, eq=False)
class Reading:
    """The scores, and the noise that they are taken to have."""

    given: Marginals
    #: E, or 0, and the spectrum of R + E.
    extra: np.ndarray | float
    spectrum: Spectrum
    #: The variance in E that each score has for being set aside.
    aside: np.ndarray
    #: Whether E gives every score an error, for numbers of rows that differ and are not known.
    uneven: bool = False

    @cached_property
    def fit(self) -> Misfit:
        return robust_misfit(self.spectrum, self.given.scores)

    def cost(self) -> float:
        """Minus twice the log density of the z given, with a price on each effect and outlier.

        A score that is set aside costs what a standard normal one would.
        """
        scale = np.log(self.given.counts / self.given.n) - np.log1p(self.aside)
        return self.fit.cost + float(scale.sum())

    def adding(self, noise: np.ndarray) -> "Reading":
        """The same, with ``noise`` added to E."""
        extra = self.extra + noise
        values, vectors = np.linalg.eigh(self.given.R + extra)
        kept = values > rounding_of(values)
        spectrum = Spectrum(values * kept, vectors, self.given.R @ vectors * kept)
        return replace(self, extra=extra, spectrum=spectrum)

    def setting_aside(self, aside: np.ndarray) -> "Reading":
        """The same, with some scores set aside by so much more variance."""
        return replace(self.adding(np.diag(aside)), aside=self.aside + aside)

    def unless(self, other: "Reading", margin: float = BELIEVED) -> "Reading":
        """This reading, unless the ``other`` costs less by the ``margin``."""
        return other if other.cost() + margin < self.cost() else self


def with_counts(reading: Reading) -> Reading:
    """Allow for the scores from fewer rows.

    On a share f of the rows, a score on the whole study's scale has an extra variance of 1/f − 1.
    Where two scores lack the same rows, their errors correlate as their columns do.
    """
    excess = reading.given.counts.max() / reading.given.counts - 1
    if not excess.any():
        return reading
    nested = reading.given.R * np.minimum.outer(excess, excess)
    extras = (shared * nested + (1 - shared) * np.diag(excess) for shared in _SHARED)
    return min(map(reading.adding, extras), key=Reading.cost)


def with_counts_from_errors(reading: Reading) -> Reading:
    """Read each score's number of rows off ``se``, if the scores then agree much better with R.

    1/se² is about the number of rows times the column's variance. Either the variances are all the
    same, or the columns are taken for genotypes, whose variance is at least r² times a neighbour's.
    Columns in units of their own are neither, and then the scores speak against this reading.
    """
    given = reading.given
    if given.se is None or np.ptp(given.counts):
        return reading
    precision = (given.sd / given.sd.max()) ** 2
    standardised = np.median(precision) > _NEARLY_ALL**2
    share = precision / (np.median(precision) if standardised else (given.R**2 * precision).max(1))
    if share.min() > _NEARLY_ALL:
        return reading
    counts = np.maximum(np.where(share > _NEARLY_ALL, 1, share) * given.counts, MIN_ROWS)
    return reading.unless(with_counts(replace(reading, given=replace(given, counts=counts))))


def without_caps(reading: Reading) -> Reading:
    """Set aside the large scores that are tied for the largest, if a cap explains that better.

    They vouch for each other, so they cannot be found one at a time.
    """
    z, R = np.abs(reading.given.z), np.abs(reading.given.R)
    # A cap does no harm to a score that has no neighbours.
    tied = (z == z.max()) & (z > _LEAST_CAP) & ((R > _NEAR).sum(axis=1) > 1)
    if tied.sum() < 2:
        return reading
    together = (R[:, tied] > _NEAR).sum(axis=1)
    other = reading.setting_aside(tied * together * (reading.given.scores / _CAPPED_SAY) ** 2)
    # Near copies tie by rounding. Any other tie is itself evidence of a cap.
    ties = np.sum(R[tied.argmax(), tied] < _COPY)
    return reading.unless(other, BELIEVED * float(1 - ties))


def without_zeros(reading: Reading) -> Reading:
    """Set aside all the scores of exactly 0, if the rest then agree better with R."""
    aside = (reading.given.z == 0) * _no_say(reading.given.scores)
    return reading.unless(reading.setting_aside(aside), BELIEVED / 2) if aside.any() else reading


def without_outliers(reading: Reading) -> Reading:
    """Set aside the scores that are better explained as errors than by further effects.

    Many scores from unknown numbers of rows are better explained by an error in each, which grows
    with the score that its neighbours imply.
    """
    R, scores = reading.given.R, reading.given.scores
    if len(reading.fit.outliers) > 1 or reading.fit.variances[2] > _SOME_NOISE:
        # A share f of the rows adds a variance of 1 − f, and shrinks a score by about (1 − f)/2.
        spread = np.diag(1 + np.abs(R * scores).max(axis=1) ** 2 / 4)
        best = min((reading.adding(size * spread) for size in _UNEVEN), key=Reading.cost)
        reading = reading.unless(replace(best, uneven=True))
    outlying = np.isin(np.arange(len(scores)), reading.fit.outliers)
    return reading.setting_aside(outlying * _no_say(scores)) if outlying.any() else reading


def _no_say(scores: np.ndarray) -> float:
    return _NO_SAY * float(np.max(scores**2))
