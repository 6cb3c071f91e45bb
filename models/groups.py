"""Noise structures: ε ~ N(0, σ²V) for a Gaussian response, where V is a correlation matrix.

V is never built. Methods take ``values``, the structure's parameters in the order of its ``names``.
A sampler or a quadrature works on ``theta``, which is unbounded. Under weights, multiply each row
by √w first. A new structure is a subclass of :class:`Noise` that :func:`noise_of` returns.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_banded, solve_triangular
from scipy.special import expit, gammaln, log_expit, log_softmax, logit, softmax

from bayesift.custom_steps.base.nuisance import names_by_grouping
from bayesift.data.errors import DataError
from bayesift.data.rows import NEW, Grouping, Rows, Times
from bayesift.models.families import Family

#: The levels of all groupings but the largest. Each value of the parameters factors a matrix of
#: this order.
MAX_FURTHER_LEVELS = 2_000
# Keeps a correlation this far from ±1 in logit, where V would be singular.
_MAX_THETA = 30.0


class Conditional(NamedTuple):
    """The noise of some rows given that of others. Variances are in units of σ²."""

    mean: np.ndarray
    variance: np.ndarray
    #: The part of ``variance`` that is about the rows' groups, and so about their expected value.
    shared: np.ndarray


#: From ``values`` and the residuals of the fit's rows, to the noise of some new rows.
Predictor = Callable[[np.ndarray, np.ndarray], Conditional]


class Noise:
    """Independent rows, and what any other structure has to say."""

    names: tuple[str, ...] = ()

    def __init__(self, n: int) -> None:
        self.n = n

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        """The ``values`` at ``theta``."""
        return theta

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        """The ``theta`` at ``values``."""
        return values

    def log_prior(self, theta: np.ndarray) -> float:
        """The log density of ``theta``, under which the values are uniform."""
        return 0.0

    def log_det(self, values: np.ndarray) -> float:
        """log |V|."""
        return 0.0

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """W times ``columns``, (n,) or (n, k), where W'W = V⁻¹. Do not write to the result."""
        return columns

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """V⁻¹ times ``columns``."""
        return columns

    def precisions(self, values: np.ndarray) -> np.ndarray:
        """The diagonal of V⁻¹."""
        return np.ones(self.n)

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw from N(0, V)."""
        return rng.standard_normal(self.n)

    def predictor(self, new: Rows, count: int) -> Predictor:
        """How to predict the noise of ``count`` new rows."""
        return lambda *_: Conditional(np.zeros(count), np.ones(count), np.zeros(count))

    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A posterior draw of all groups' effects, end to end. Both are in units of σ."""
        return np.empty(0)

    def left_out(self, values: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each row's noise, given that of all the others."""
        variance = 1 / self.precisions(values)
        return residuals - variance * self.solve(values, residuals), variance


class Simple(Noise):
    """A structure of one parameter, whose whitening is a closed form. Others build on it."""

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        return expit(np.clip(theta, -_MAX_THETA, _MAX_THETA))

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        return logit(values)

    def log_prior(self, theta: np.ndarray) -> float:
        return float(log_expit(theta[0]) + log_expit(-theta[0]))

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.whiten_back(values, self.whiten(values, columns))

    def whiten_back(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """W' times ``columns``."""
        raise NotImplementedError

    def gram(self, values: np.ndarray, columns: Any) -> np.ndarray:
        """A'V⁻¹A, for a sparse A."""
        raise NotImplementedError


def indicators(grouping: Grouping) -> Any:
    """The sparse matrix (rows, levels). A row of a new group is all zeros."""
    from scipy import sparse

    (known,) = np.nonzero(grouping.codes != NEW)
    shape = len(grouping.codes), len(grouping.levels)
    return sparse.csr_array((np.ones(len(known)), (known, grouping.codes[known])), shape)


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _by_row(factors: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (factors * columns.T).T


class Exchangeable(Simple):
    """The correlation is ρ within a group and 0 between groups. ``sizes`` are by level."""

    names = ("rho",)

    def __init__(self, grouping: Grouping, position: int = 0) -> None:
        super().__init__(len(grouping.codes))
        self.codes, self._position = grouping.codes, position
        self.sizes = np.bincount(self.codes, minlength=len(grouping.levels))
        self.summing = indicators(grouping).T.tocsr()

    def _pull(self, values: np.ndarray) -> np.ndarray:
        """The posterior mean of a group's effect, over the sum of its residuals."""
        return values[0] / (1 - values[0] + values[0] * self.sizes)

    def log_det(self, values: np.ndarray) -> float:
        rho = values[0]
        return float(self.n * np.log1p(-rho) + np.log1p(self.sizes * rho / (1 - rho)).sum())

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rho = values[0]
        kept = np.sqrt((1 - rho) / (1 - rho + rho * self.sizes))
        taken = _by_row((1 - kept) / np.maximum(self.sizes, 1), self.summing @ columns)
        return (columns - taken[self.codes]) / np.sqrt(1 - rho)

    whiten_back = whiten

    def gram(self, values: np.ndarray, columns: Any) -> np.ndarray:
        sums = self.summing @ columns
        between = sums.T @ sums.multiply(self._pull(values)[:, None])
        return _dense(columns.T @ columns - between) / (1 - values[0])

    def precisions(self, values: np.ndarray) -> np.ndarray:
        return (1 - self._pull(values))[self.codes] / (1 - values[0])

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        effects = rng.normal(0, np.sqrt(values[0]), len(self.sizes))
        return rng.normal(effects[self.codes], np.sqrt(1 - values[0]))

    def predictor(self, new: Rows, count: int) -> Predictor:
        codes = new.groups[self._position].codes
        known = codes != NEW

        def predict(values: np.ndarray, residuals: np.ndarray) -> Conditional:
            pull, rho = self._pull(values)[codes], values[0]
            shared = np.where(known, (1 - rho) * pull, rho)
            mean = _by_row(known * pull, _dense((self.summing @ residuals)[codes]))
            return Conditional(mean, shared + 1 - rho, shared)

        return predict

    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        pull = self._pull(values)
        return rng.normal(pull * (self.summing @ residuals), np.sqrt((1 - values[0]) * pull))


class Autoregressive(Simple):
    """The correlation is φ to the power of the time apart within a series, and 0 between series.

    ``order`` sorts the rows by series and time, and ``before`` is each row's predecessor, ``gaps``
    earlier. A row that has none is its own, at an infinite gap. φ may be negative if ``signed``.
    """

    names = ("phi",)

    def __init__(self, time: Times) -> None:
        super().__init__(len(time.values))
        self._times, self._series = time.values, _series_codes(time)
        self.order = np.lexsort([self._times, self._series])
        follows = np.flatnonzero(np.diff(self._series[self.order]) == 0)
        later, earlier = self.order[follows + 1], self.order[follows]
        self.before, self.gaps = np.arange(self.n), np.full(self.n, np.inf)
        self.before[later], self.gaps[later] = earlier, self._times[later] - self._times[earlier]
        self._later, self._earlier = later, earlier
        self.signed = bool((self.gaps[later] % 1 == 0).all())

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        share = super().constrain(theta)
        return 2 * share - 1 if self.signed else share

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        return logit((values + 1) / 2 if self.signed else values)

    def innovations(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's correlation with its predecessor, and the standard deviation that is left."""
        carried = _correlation(values[0], self.gaps)
        return carried, np.sqrt(np.maximum((1 - carried) * (1 + carried), 1e-30))

    def log_det(self, values: np.ndarray) -> float:
        return float(2 * np.log(self.innovations(values)[1]).sum())

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        carried, sd = self.innovations(values)
        return _by_row(1 / sd, columns - _by_row(carried, columns[self.before]))

    def whiten_back(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        carried, sd = self.innovations(values)
        out = _by_row(1 / sd, columns)
        out[self._earlier] -= _by_row(carried, out)[self._later]
        return out

    def gram(self, values: np.ndarray, columns: Any) -> np.ndarray:
        carried, sd = self.innovations(values)
        white = (columns - columns[self.before].multiply(carried[:, None])).multiply(
            1 / sd[:, None]
        )
        return _dense(white.T @ white)

    def precisions(self, values: np.ndarray) -> np.ndarray:
        carried, sd = self.innovations(values)
        return 1 / sd**2 + np.bincount(self.before, (carried / sd) ** 2, self.n)

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        carried, sd = (part[self.order] for part in self.innovations(values))
        bands, out = np.array([np.ones(self.n), np.r_[-carried[1:], 0]]), np.empty(self.n)
        out[self.order] = solve_banded((1, 0), bands, sd * rng.standard_normal(self.n))
        return out

    def predictor(self, new: Rows, count: int) -> Predictor:
        """The nearest rows before and after say all there is to know.

        A row at the very same time is passed over: the model would have the new one repeat it.
        """
        assert new.time is not None
        times, series = new.time.values, _series_codes(new.time)
        # Complex numbers sort by their real part, and then by their imaginary part.
        keys, wanted = (self._series + 1j * self._times)[self.order], series + 1j * times
        rows, gaps = [], []
        for place in np.searchsorted(keys, wanted) - 1, np.searchsorted(keys, wanted, "right"):
            rows.append(row := self.order[place.clip(0, self.n - 1)])
            found = (place >= 0) & (place < self.n) & (self._series[row] == series)
            gaps.append(np.where(found & ~np.isnan(times), abs(self._times[row] - times), np.inf))

        def predict(values: np.ndarray, residuals: np.ndarray) -> Conditional:
            a, b = (_correlation(values[0], gap) for gap in gaps)
            both = np.maximum(1 - (a * b) ** 2, 1e-30)
            mean = _by_row(a * (1 - b**2) / both, _dense(residuals[rows[0]]))
            mean += _by_row(b * (1 - a**2) / both, _dense(residuals[rows[1]]))
            return Conditional(mean, (1 - a**2) * (1 - b**2) / both, np.zeros(count))

        return predict


def _series_codes(time: Times) -> np.ndarray:
    return np.zeros(len(time.values), np.int64) if time.series is None else time.series.codes


def _correlation(phi: float, gaps: np.ndarray) -> np.ndarray:
    size = abs(phi) ** gaps
    return size if phi >= 0 else size * np.cos(np.pi * np.where(np.isinf(gaps), 0, gaps))


class _Factored(NamedTuple):
    inner: np.ndarray  # the values of the simple structure
    share: float  # its share of the variance, s
    sd: np.ndarray  # by further level, that of its effect over √s
    lower: np.ndarray  # L


class Components(Noise):
    """Several groupings, or groupings and time. They share the variance, uniformly a priori.

    The time, or else the grouping with most levels, is a simple structure B with whitening W. With
    Z the other levels' indicators and D their variances, V = sB + ZDZ'. For U = WZ√(D/s) and
    LL' = I + U'U, the whitening is (I − U(L + I)'⁻¹L⁻¹U')W/√s.
    """

    def __init__(self, rows: Rows) -> None:
        super().__init__(len(rows.groups[0].codes))
        self._count, self._timed = len(rows.groups), rows.time is not None
        self.names = (*names_by_grouping("rho", rows.groups), *["phi"] * self._timed)
        levels = np.array([len(grouping.levels) for grouping in rows.groups])
        self._largest = -1 if rows.time else int(levels.argmax())
        self._further = [j for j in range(self._count) if j != self._largest]
        self._owner = np.repeat(self._further, levels[self._further])
        if len(self._owner) > MAX_FURTHER_LEVELS:
            raise DataError(
                f"The groupings have {len(self._owner):,} levels beside "
                f"{'the time' if rows.time else 'those of the largest'}, past the limit of "
                f"{MAX_FURTHER_LEVELS:,}. Leave a grouping out."
            )
        self._first = int(levels[: max(self._largest, 0)].sum())
        self.simple: Simple = (
            Autoregressive(rows.time)
            if rows.time
            else Exchangeable(rows.groups[self._largest], self._largest)
        )
        self._Z = self._indicators(rows)
        self._remember()

    def _remember(self) -> None:
        # Each chain goes back and forth between its present values and a proposal.
        self._recent = lru_cache(16 if len(self._owner) < 500 else 4)(self._factor)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._remember()

    def _indicators(self, rows: Rows) -> Any:
        from scipy import sparse

        return sparse.hstack([indicators(rows.groups[j]) for j in self._further], format="csr")

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        shares = softmax(np.r_[theta[: self._count].clip(-_MAX_THETA, _MAX_THETA), 0])[:-1]
        return np.r_[shares, self.simple.constrain(theta[self._count :])]

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        shares = values[: self._count]
        odds = np.log(shares) - np.log1p(-shares.sum())
        return np.r_[odds, self.simple.unconstrain(values[self._count :])]

    def log_prior(self, theta: np.ndarray) -> float:
        shares = gammaln(self._count + 1) + log_softmax(np.r_[theta[: self._count], 0]).sum()
        return float(shares + (self.simple.log_prior(theta[-1:]) if self._timed else 0))

    def _factored(self, values: np.ndarray) -> _Factored:
        return self._recent(tuple(values))

    def _factor(self, key: tuple[float, ...]) -> _Factored:
        values = np.array(key)
        share = max(1 - values[self._further].sum(), 1e-14)
        inner = (
            values[-1:] if self._timed else np.minimum(values[[self._largest]] / share, 1 - 1e-14)
        )
        sd = np.sqrt(values[self._owner] / share)
        matrix = sd[:, None] * self.simple.gram(inner, self._Z) * sd
        # The second term covers the Gram matrix's rounding when the noise is all but nil.
        ridge = 1 + 1e-13 * matrix.diagonal().max()
        return _Factored(inner, share, sd, cholesky(matrix + ridge * np.eye(len(sd)), lower=True))

    def _effects(self, f: _Factored, columns: np.ndarray) -> np.ndarray:
        """The posterior mean of the further effects, if ``columns`` were the residuals."""
        along = _by_row(f.sd, self._Z.T @ self.simple.solve(f.inner, columns))
        return _by_row(f.sd, cho_solve((f.lower, True), along))

    def log_det(self, values: np.ndarray) -> float:
        f = self._factored(values)
        rest = self.n * np.log(f.share) + 2 * np.log(f.lower.diagonal()).sum()
        return float(self.simple.log_det(f.inner) + rest)

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        f = self._factored(values)
        along = _by_row(f.sd, self._Z.T @ self.simple.solve(f.inner, columns))
        along = solve_triangular(f.lower, along, lower=True)
        along = solve_triangular(f.lower + np.eye(len(f.sd)), along, lower=True, trans="T")
        rest = columns - self._Z @ _by_row(f.sd, along)
        return self.simple.whiten(f.inner, rest) / np.sqrt(f.share)

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        f = self._factored(values)
        return self.simple.solve(f.inner, columns - self._Z @ self._effects(f, columns)) / f.share

    def precisions(self, values: np.ndarray) -> np.ndarray:
        f = self._factored(values)
        root = solve_triangular(f.lower, np.diag(f.sd), lower=True).T
        taken = np.square(self.simple.solve(f.inner, self._Z @ root)).sum(axis=1)
        return (self.simple.precisions(f.inner) - taken) / f.share

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        f = self._factored(values)
        return np.sqrt(f.share) * (self.simple.draw(f.inner, rng) + self._Z @ rng.normal(0, f.sd))

    def predictor(self, new: Rows, count: int) -> Predictor:
        simple, Z = self.simple.predictor(new, count), self._indicators(new).toarray()
        unseen = np.array([new.groups[j].codes == NEW for j in self._further]).T

        def predict(values: np.ndarray, residuals: np.ndarray) -> Conditional:
            f = self._factored(values)
            own, direct = simple(f.inner, residuals), Z - simple(f.inner, self._Z).mean
            doubt = np.square(solve_triangular(f.lower, (direct * f.sd).T, lower=True)).sum(axis=0)
            more = f.share * doubt + unseen @ values[self._further]
            mean = own.mean + direct @ self._effects(f, residuals)
            return Conditional(mean, f.share * own.variance + more, f.share * own.shared + more)

        return predict

    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        f = self._factored(values)
        scale = np.sqrt(f.share)
        noise = solve_triangular(f.lower, rng.standard_normal(len(f.sd)), lower=True, trans="T")
        further = self._effects(f, residuals) + scale * f.sd * noise
        own = self.simple.draw_effects(f.inner, (residuals - self._Z @ further) / scale, rng)
        return np.insert(further, self._first, scale * own)


def noise_of(rows: Rows, family: Family, n: int) -> Noise:
    """The structure of these rows' noise. In another family than the Gaussian, groups enter η."""
    if family.name != "gaussian" or not (rows.groups or rows.time):
        return Noise(n)
    if rows.time is None:
        return Exchangeable(rows.groups[0]) if len(rows.groups) == 1 else Components(rows)
    return Components(rows) if rows.groups else Autoregressive(rows.time)
