"""Find what the noise's variance follows, if the evidence is decisive.

A least-squares fit stands in for the mean, so the result depends on no prior, engine or seed. Its
squared residuals have a gamma regression on features, which are added one at a time. The two fits
alternate. A feature is the normal scores of a column or of the fitted mean, or their size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from bayesift.data.least_squares import Stepwise, normal_scores, powers, stepwise
from bayesift.data.rows import Grouping
from bayesift.models.variance.model import Feature, VarianceModel

#: What ``variance=`` calls the fitted mean.
MEAN = "mean"
# A feature is added if its likelihood ratio statistic is above its price, 2 log(features) and this.
# The evidence is decisive if those added have log n to spare between them.
_PRICE = 1.0
_ROUNDS, _MOST_FEATURES, _TRIED = 4, 8, 3
# No variance is less than this share of the geometric mean.
_FLOOR = 0.02
# These are tried in turn while the weights add more than this share to the mean squared error.
_HIGHER_FLOORS, _MOST_HARM = (0.1, 0.5, 2.0, 5.0), 0.05
# A bend counts if it explains this share of the residuals, and its χ² is 14: a chance of 0.001.
_LEAST_BEND = 0.05
# However strong the evidence, a new row has this chance of not following the model.
_LEAST_FALLBACK = 0.02
# The prior precision of a coefficient of log v.
_RIDGE = 0.5
# The mean has every column if they are so few, with so many rows each. Otherwise it is stepwise.
_FEW_COLUMNS, _ROWS_EACH = 60, 8
# Of more cells than this, ranking the columns would cost as much as an exact fit.
_QUICKLY_RANKED = 20_000
_MOST_ROWS, _FEWEST_ROWS, _KNOTS, _BLOCK = 50_000, 16, 33, 2**15


class Candidates(NamedTuple):
    """The columns of the mean, and the positions of those that the noise may follow."""

    columns: np.ndarray
    features: np.ndarray
    #: From a column's position to its name, or for a 0/1 column to what a 1 means.
    name_of: Callable[[int], str]
    follows_mean: bool = True
    #: The features that the user named, and so need no evidence. −1 is the mean.
    forced: Sequence[int] = ()


class Found(NamedTuple):
    model: VarianceModel
    #: In log-likelihood, over equal variances.
    gain: float
    #: The mean that goes with the model: the slopes of some of the columns.
    slopes: np.ndarray
    columns: list[int]


def search_variance(
    candidates: Candidates,
    y: np.ndarray,
    groups: Sequence[Grouping] = (),
    units: np.ndarray | None = None,
) -> Found | None:
    """The model of the variance, or None if equal variances will do.

    The effects of ``groups`` are taken out of the residuals. Rows with different codes in ``units``
    are independent, as by default all are.
    """
    if len(y) < _FEWEST_ROWS:
        return None
    rows = _some_rows(len(y), units)
    some = candidates._replace(columns=candidates.columns[rows])
    unit, codes = np.ptp(y) or 1.0, [grouping.codes[rows] for grouping in groups]
    fit_mean = partial(_fit_mean, (y - y.mean())[rows] / unit, some.columns, codes)
    plain, search = fit_mean(None), _Search(some, None if units is None else units[rows])
    if some.columns.size > _QUICKLY_RANKED and not some.forced and not _is_hinted(some, plain):
        return None
    found = first = search.run(plain)
    for _ in range(_ROUNDS - 1):
        found = found and search.run(fit_mean(found.model))
    if first is None or found is None:
        return None
    # Rounds after the first would take a wrong mean's errors for noise, and so make them worse.
    bent = _bends(fit_mean(found.model), some.columns, found.model.precisions(some.columns))
    cautious = [replace(first.model, floor=floor) for floor in _HIGHER_FLOORS]
    for model in found.model, *cautious:
        if not _is_distorted(fit := fit_mean(model), plain, bent) or some.forced:
            mean = model.precisions(candidates.columns).mean()
            model = replace(model, intercept=np.log(mean), floor=model.floor * mean)
            return Found(model, found.gain, unit * fit.slopes, fit.chosen)
    return None


def _is_distorted(weighted: Stepwise, plain: Stepwise, bent: bool) -> bool:
    """Whether weights make the left-out errors larger: clearly, or at all if the mean is ``bent``.

    They cannot if the mean is right. If it is wrong, they buy a close fit to the quiet rows with a
    bias in all the others.
    """
    usable = np.maximum(weighted.leverage, plain.leverage) < 0.95
    own, other = ((f.residuals[usable] / (1 - f.leverage[usable])) ** 2 for f in (weighted, plain))
    error = np.std(own - other) / np.sqrt(max(len(own), 1))
    # Weights that leave the fit as it was must not fail by rounding.
    allowed = 1e-6 * other.mean() if bent else max(_MOST_HARM * other.mean(), 2 * error)
    return bool(np.mean(own - other) > allowed)


def _bends(mean: Stepwise, columns: np.ndarray, weights: np.ndarray) -> bool:
    """Whether a cubic in the fitted mean explains much of the residuals (Ramsey's RESET test)."""
    fitted = columns[:, mean.chosen] @ mean.slopes
    curved = np.column_stack([columns[:, mean.chosen], powers(fitted, 3)])
    rest = stepwise(mean.residuals, curved, weights, 0.0, curved.shape[1]).residuals
    share = 1 - weights @ rest**2 / (weights @ mean.residuals**2)
    return bool(share > max(_LEAST_BEND, 14 / (len(rest) - mean.leverage.sum())))


def _some_rows(n: int, units: np.ndarray | None) -> np.ndarray | slice:
    """All the rows, or of very many an even share, in whole units if there are enough of those."""
    step = -(-n // _MOST_ROWS)
    whole = step > 1 and units is not None and units.max() >= 100 * step
    return np.flatnonzero(units % step == 0) if whole and units is not None else slice(0, n, step)


def _fit_mean(
    y: np.ndarray, columns: np.ndarray, groups: list[np.ndarray], model: VarianceModel | None
) -> Stepwise:
    """Least squares within the groups, weighted by the ``model``'s precisions."""
    (n, p), absorbed = columns.shape, np.zeros(len(y))
    weights = np.ones(n) if model is None else model.precisions(columns)
    # Crossed groupings are taken out in turn, until little of either is left.
    for codes in groups * (1 if len(groups) < 2 else 4):
        share = weights / np.bincount(codes, weights)[codes]
        both = np.column_stack([y, columns - columns[0]])
        means = np.array([np.bincount(codes, share * column) for column in both.T]).T
        within = both - means[codes]
        within[:, np.ptp(within, axis=0) <= 1e-9 * np.ptp(both, axis=0)] = 0.0
        y, columns, absorbed = within[:, 0], within[:, 1:], np.maximum(absorbed, share)
    dof = int(n - absorbed.sum())
    few = p <= min(_FEW_COLUMNS, dof / _ROWS_EACH)
    most = min(p, _FEW_COLUMNS, 2 * dof // _ROWS_EACH)
    fit = stepwise(y, columns, weights, 0.0 if few else max(2 * np.log(p), 4.0), most)
    return fit._replace(leverage=fit.leverage + absorbed)


def _is_hinted(candidates: Candidates, mean: Stepwise) -> bool:
    """Whether a score test speaks for any feature, with clipped z scores in place of ranks."""
    squares, fitted = mean.residuals**2, candidates.columns[:, mean.chosen] @ mean.slopes
    excess = squares / max(squares.mean(), 1e-300) - 1
    least, step = _price(len(candidates.features) + 1), max(_BLOCK // len(squares), 1)
    starts = range(0, len(candidates.features), step)
    blocks = (candidates.columns.T[candidates.features[at : at + step]] for at in starts)
    for block in chain([fitted[None]], blocks):
        block -= block.mean(axis=1, keepdims=True)
        sd = np.sqrt(np.einsum("ji,ji->j", block, block) / len(squares))[:, None]
        for z in block.clip(-3 * sd, 3 * sd), np.minimum(np.abs(block), 3 * sd):
            spread = np.einsum("ji,ji->j", z, z) - z.sum(axis=1) ** 2 / len(squares)
            if ((z @ excess) ** 2 > 2 * least * (spread + 1e-6 * sd[:, 0] ** 2)).any():
                return True
    return False


def _price(features: int) -> float:
    return float(2 * np.log(2 * features) + _PRICE)


class _Term(NamedTuple):
    """A feature's normal scores or, if it is ``folded``, their size. −1 is the mean."""

    feature: int
    folded: bool


@dataclass(frozen=True)
class _Squares:
    """Squared residuals, each of which is its row's variance times a χ² on ``dof``, over that."""

    values: np.ndarray
    dof: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, dof: np.ndarray) -> Self:
        """Scaled to a mean of 1."""
        return cls(values / np.average(values, weights=dof), dof)

    def fit(self, Z: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients of log v, and twice the log posterior there. Z begins with the ones."""
        ridge = np.r_[0.0, np.full(Z.shape[1] - 1, 2 * _RIDGE)]
        information = (Z.T * self.dof) @ Z + np.diag(ridge)

        def height(b: np.ndarray) -> float:
            return -float(self.dof @ (Z @ b + self.values * np.exp(-Z @ b)) + ridge @ b**2 / 2)

        b = np.zeros(Z.shape[1])
        top = height(b)
        for _ in range(50):
            slope = Z.T @ (self.dof * (self.values * np.exp(-Z @ b) - 1)) - ridge * b
            step = np.linalg.solve(information, slope)
            step /= max(np.abs(Z @ step).max() / 3, 1)
            while (higher := height(b + step)) < top and np.abs(step).max() > 1e-8:
                step /= 2
            b, top, rise = b + step, higher, higher - top
            if rise < 1e-6:
                break
        return b, top

    def excess(self, log_variance: np.ndarray) -> np.ndarray:
        """Each row's score for its own log v."""
        return self.dof * (self.values * np.exp(-log_variance) - 1)


class _Search:
    """Forward selection of features, whose ranks are found once for all rounds."""

    def __init__(self, candidates: Candidates, units: np.ndarray | None) -> None:
        self.candidates, self.units = candidates, units

    @cached_property
    def _scores(self) -> np.ndarray:
        """(features, rows), with a last row for the mean."""
        columns, features = self.candidates.columns, self.candidates.features
        scores = np.zeros((len(features) + 1, len(columns)), np.float32)
        step = max(_BLOCK // len(columns), 1)
        for first in range(0, len(features), step):
            some = features[first : first + step]
            scores[first : first + len(some)] = normal_scores(columns.T[some])
        return scores

    def run(self, mean: Stepwise) -> Found | None:
        """The model for the residuals of one fit of the mean."""
        dof = np.where(mean.leverage < 0.95, 1 - mean.leverage, 0.0)
        values = mean.residuals**2 * (dof > 0) / np.maximum(dof, 0.05)
        # What an exact fit leaves is rounding.
        if dof.sum() < _FEWEST_ROWS / 2 or values.max() < 1e-14:
            return None
        # One wild row is no evidence, and nor are a few that are fitted exactly.
        values += 1e-4 * values.mean()
        squares = _Squares.of(values.clip(0, np.partition(values, -2)[-2]), dof)
        fitted = self._feature(-1, mean)
        if self.candidates.follows_mean:
            self._scores[-1] = normal_scores(fitted.values(self.candidates.columns))
        terms = [_Term(j, False) for j in self.candidates.forced]
        spare = np.inf if terms else -np.log(len(dof))
        while len(terms) < _MOST_FEATURES and (best := self._next(terms, squares)):
            terms, spare = [*terms, best[0]], spare + best[1]
        return self._found(terms, _Squares.of(values, dof), mean, spare) if spare > 0 else None

    def _design(self, terms: list[_Term]) -> np.ndarray:
        Z = np.ones((self._scores.shape[1], len(terms) + 1))
        for k, (j, folded) in enumerate(terms, 1):
            Z[:, k] = np.abs(self._scores[j]) if folded else self._scores[j]
            Z[:, k] -= Z[:, k].mean()
        return Z

    def _next(self, terms: list[_Term], squares: _Squares) -> tuple[_Term, float] | None:
        """The best term to add, and its evidence beyond its price. Score tests shortlist."""
        Z, (count, n) = self._design(terms), self._scores.shape
        b, before = squares.fit(Z) if terms else (np.zeros(1), -float(squares.dof.sum()))
        basis, excess = np.linalg.qr(Z)[0].astype(np.float32), squares.excess(Z @ b)
        excess = (excess - basis @ (excess @ basis)).astype(np.float32)
        statistics = np.empty((2, count))
        for found, scores in zip(statistics, (self._scores, np.abs(self._scores)), strict=True):
            left = np.einsum("ji,ji->j", scores, scores) - np.square(scores @ basis).sum(axis=1)
            found[:] = (left > 1e-4 * n) * (scores @ excess) ** 2 / np.maximum(2 * left, 1e-4)
        # A two-valued column's size is the column again.
        statistics[1, np.isclose(statistics[0], statistics[1], rtol=1e-2)] = 0.0
        best, price = None, _price(count)
        for at in np.argsort(-statistics, axis=None, kind="stable")[:_TRIED]:
            if statistics.flat[at] < 0.7 * price:
                break
            folded, j = divmod(int(at), count)
            term = _Term(j if j < count - 1 else -1, bool(folded))
            Z = self._design([*terms, term])
            b, after = squares.fit(Z)
            ratio = (after - before) / self._dispersion(squares, Z, b)
            if ratio - price > (best[1] + 1e-6 if best else 0):
                best = term, ratio - price
        return best

    def _dispersion(self, squares: _Squares, Z: np.ndarray, b: np.ndarray) -> float:
        """How many times the variance of the last term's score exceeds that of normal rows."""
        excess, z = squares.excess(Z @ b), Z[:, -1]
        dispersion = max(excess @ excess / (2 * squares.dof.sum()), 1.0)
        if self.units is None:
            return float(dispersion)
        totals = np.bincount(self.units, excess * z)
        return float(max(dispersion, totals @ totals / (2 * squares.dof @ z**2)))

    def _feature(self, j: int, mean: Stepwise) -> Feature:
        """Feature j, as yet without its knots."""
        name, columns, slopes = "the fitted mean", mean.chosen, mean.slopes.tolist()
        if j >= 0:
            columns, slopes = [int(self.candidates.features[j])], [1.0]
            name = self.candidates.name_of(columns[0])
        centre = self.candidates.columns[:, columns].mean(axis=0)
        return Feature(name, columns, centre.tolist(), slopes, [], [])

    def _found(self, terms: list[_Term], squares: _Squares, mean: Stepwise, spare: float) -> Found:
        Z = self._design(terms)
        (b, top), features = squares.fit(Z), []
        covariance = 2 * np.linalg.inv((Z.T * squares.dof) @ Z + _RIDGE * np.eye(len(b)))
        for j in dict.fromkeys(term.feature for term in terms):
            feature, scores = self._feature(j, mean), self._scores[j]
            own = [k for k, term in enumerate(terms, 1) if term.feature == j]
            levels, rows = np.unique(scores, return_index=True)
            if len(levels) > _KNOTS:
                wanted = np.linspace(levels[0], levels[-1], _KNOTS)
                gaps = np.abs(levels[:, None] - wanted)
                rows = rows[(gaps <= gaps.min(axis=0) + 1e-6).any(axis=1)]
            knots, at = feature.values(self.candidates.columns[rows]), Z[np.ix_(rows, own)]
            # Where few rows tell the variance, raising it does the work of a t's heavier tails.
            logs = at @ b[own] + np.sum(at @ covariance[np.ix_(own, own)] * at, axis=1)
            features.append(replace(feature, knots=knots.tolist(), log_variance=logs.tolist()))
        fallback_share = max(float(expit(-spare / 4)), _LEAST_FALLBACK)
        model = VarianceModel(features, 0.0, _FLOOR, fallback_share)
        return Found(model, float(top + squares.dof.sum()) / 2, mean.slopes, mean.chosen)
