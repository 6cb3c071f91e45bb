"""Rows that follow each other in time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.linalg import solve_banded

from bayesift.data.rows import Rows, Times
from bayesift.models.noise.base import Conditional, Predictor
from bayesift.models.noise.closed_form import ClosedForm, dense, reduce_by_kind, scale_rows

if TYPE_CHECKING:
    import pandas as pd
    from pytensor.tensor import TensorVariable
    from scipy import sparse

    from bayesift.models.response import ResponseModel


class Autoregressive(ClosedForm):
    """The correlation is φ to the power of the time apart within a series, and 0 between series.

    ``order`` sorts the rows by series and time, and ``before`` is each row's predecessor, ``gaps``
    earlier. A row that has none is its own, at an infinite gap. φ may be negative if every gap is
    a whole number. ``step`` is the unit of time, in words.
    """

    names, scope = ("phi",), "from one time to the next"

    def __init__(self, time: Times, step: str = "1") -> None:
        super().__init__(len(time.values))
        self._name, self._step = time.name, step
        self._times, self._series = time.values, _series_codes(time)
        self.order = np.lexsort([self._times, self._series])
        follows = np.flatnonzero(np.diff(self._series[self.order]) == 0)
        later, earlier = self.order[follows + 1], self.order[follows]
        self.before, self.gaps = np.arange(self.n), np.full(self.n, np.inf)
        self.before[later], self.gaps[later] = earlier, self._times[later] - self._times[earlier]
        self._later, self._earlier = later, earlier
        self.bounds = -1.0 if (self.gaps[later] % 1 == 0).all() else 0.0, 1.0

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """The structure of rows that have times."""
        assert rows.time is not None
        return cls(rows.time, str(rows.recipe.get("step", 1)))

    def innovations(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's correlation with its predecessor, and the standard deviation that is left."""
        carried = _correlation(values[0], self.gaps)
        return carried, np.sqrt(np.maximum((1 - carried) * (1 + carried), 1e-30))

    def log_det(self, values: np.ndarray) -> float:
        return float(2 * np.log(self.innovations(values)[1]).sum())

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        carried, sd = self.innovations(values)
        return scale_rows(1 / sd, columns - scale_rows(carried, columns[self.before]))

    def whiten_back(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        carried, sd = self.innovations(values)
        out = scale_rows(1 / sd, columns)
        out[self._earlier] -= scale_rows(carried, out)[self._later]
        return out

    def gram(self, values: np.ndarray, columns: sparse.csr_array) -> np.ndarray:
        carried, sd = self.innovations(values)
        white = (columns - columns[self.before].multiply(carried[:, None])).multiply(
            1 / sd[:, None]
        )
        return dense(white.T @ white)

    def precisions(self, values: np.ndarray) -> np.ndarray:
        carried, sd = self.innovations(values)
        return 1 / sd**2 + np.bincount(self.before, (carried / sd) ** 2, self.n)

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        carried, sd = (part[self.order] for part in self.innovations(values))
        bands, out = np.array([np.ones(self.n), np.r_[-carried[1:], 0]]), np.empty(self.n)
        out[self.order] = solve_banded((1, 0), bands, sd * rng.standard_normal(self.n))
        return out

    def predictor(self, new: Rows, index: pd.Index) -> Predictor:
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
            mean = scale_rows(a * (1 - b**2) / both, dense(residuals[rows[0]]))
            mean += scale_rows(b * (1 - a**2) / both, dense(residuals[rows[1]]))
            return Conditional(mean, (1 - a**2) * (1 - b**2) / both, np.zeros(len(index)))

        return predict

    def summarised(self, columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        n, width = columns.shape
        if n <= 4 * width:
            return super().summarised(columns)
        # Differences keep their digits when φ is near 1.
        earlier = columns[self.before]
        pairs, row = reduce_by_kind(np.hstack([columns - earlier, earlier]), self.gaps)
        return partial(self._whiten_reduced, pairs[:, :width], pairs[:, width:], row)

    def _whiten_reduced(
        self, steps: np.ndarray, earlier: np.ndarray, row: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        carried, sd = (part[row, None] for part in self.innovations(values))
        return (steps + (1 - carried) * earlier) / sd

    def units(self) -> np.ndarray:
        """Stretches of time, about as many as each is long."""
        ranks = np.unique(self._times, return_inverse=True)[1]
        return ranks // int(np.sqrt(ranks.max() + 1))

    def folds(self, count: int, rng: np.random.Generator, strata: np.ndarray | None) -> np.ndarray:
        """Blocks of consecutive times."""
        times, ranks = np.unique(self._times, return_inverse=True)
        return ranks * min(count, len(times)) // len(times)

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        lag = f"Correlation at a lag of {self._step}: {estimate('phi')}"
        return [f"Rows are a time series by {self._name}. {lag}"]

    def declare(self, response: ResponseModel) -> None:
        response.add_parameter("phi", 0.3, float(self.bounds[0]))

    def observe(self, response: ResponseModel, eta: TensorVariable) -> TensorVariable:
        return response.observe_serial(eta)


def _series_codes(time: Times) -> np.ndarray:
    return np.zeros(len(time.values), np.int64) if time.series is None else time.series.codes


def _correlation(phi: float, gaps: np.ndarray) -> np.ndarray:
    size = abs(phi) ** gaps
    return size if phi >= 0 else size * np.cos(np.pi * np.where(np.isinf(gaps), 0, gaps))
