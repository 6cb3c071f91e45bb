"""What relatives and neighbours share: V = (1 − ρ)I + ρK, whitened by K's eigenvectors.

Rows that share a label or a place are one site, and K is over the sites. Let Q be the sites'
indicators scaled to length 1, and UΛU' be Q'KQ. With D = 1 − ρ + ρΛ, the whitening is

    W = (I − QQ') / √(1 − ρ)  +  Q D^(−1/2) U'Q'

so that one eigendecomposition serves every ρ, and its order is the number of sites.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import eigh

from bayesift.data.rows import Rows
from bayesift.models.noise.base import Conditional, Noise, Predictor
from bayesift.models.noise.closed_form import dense, scale_rows

if TYPE_CHECKING:
    import pandas as pd
    from scipy import sparse

# Decompositions take turns, so that no two chains repeat one, and one workspace is enough.
_DECOMPOSING = threading.Lock()
# The rotated columns that are kept hold at most so many numbers.
_KEPT_CELLS = 2**25
# Above this order a matrix is not copied.
_LARGE = 1_500


class _Spectrum(NamedTuple):
    eigenvalues: np.ndarray  # Λ
    vectors: np.ndarray  # U


class Spectral(Noise):
    """``values[0]`` is ρ. A subclass gives K, of which there may be several, by number.

    ``codes`` has each row's site, from 0.
    """

    extensible = True

    def __init__(self, codes: np.ndarray) -> None:
        from scipy import sparse

        super().__init__(len(codes))
        self._codes, self._sizes = codes, np.bincount(codes)
        self._Q = sparse.csr_array((self._sizes[codes] ** -0.5, (np.arange(self.n), codes)))
        self._summing = self._Q.T.tocsr()
        self._spectra: dict[int, _Spectrum] = {}

    # What a subclass gives

    def _number(self, values: np.ndarray) -> int:
        """Which K holds at ``values``."""
        return 0

    def _among_sites(self, number: int) -> np.ndarray:
        """K, in a new array."""
        raise NotImplementedError

    def _with_new(self, number: int, new: Rows) -> tuple[np.ndarray, np.ndarray]:
        """K between new rows and the sites, in a new array, and of each new row with itself."""
        raise NotImplementedError

    def _separations(self) -> np.ndarray:
        """Euclidean distances between the sites, condensed as by SciPy's ``pdist``."""
        raise NotImplementedError

    # The algebra

    def _spectrum(self, number: int) -> _Spectrum:
        if number not in self._spectra:
            with _DECOMPOSING:
                self._spectra[number] = self._spectra.get(number) or self._decomposed(number)
        return self._spectra[number]

    def _decomposed(self, number: int) -> _Spectrum:
        K, roots = self._among_sites(number), np.sqrt(self._sizes)
        K *= roots
        K *= roots[:, None]
        # SciPy works in place, but its threads contend with NumPy's, which doubles a short time.
        in_place = partial(eigh, overwrite_a=True, check_finite=False, driver="evd")
        eigenvalues, vectors = in_place(K.T) if len(K) > _LARGE else np.linalg.eigh(K)
        # The rest are 0 but for rounding, which may be that of the caller's matrix.
        return _Spectrum(eigenvalues * (eigenvalues > 1e-14 * eigenvalues[-1]), vectors)

    def _at(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """U and D."""
        eigenvalues, vectors = self._spectrum(self._number(values))
        return vectors, 1 - values[0] + values[0] * eigenvalues

    def _within(self, columns: np.ndarray) -> np.ndarray:
        """Each row's departure from the mean of its site."""
        return columns - self._Q @ (self._summing @ columns)

    def _joined(self, by_site: np.ndarray, columns: np.ndarray, within: float) -> np.ndarray:
        """The rows of some values ``by_site``, plus a multiple of what ``columns`` has within."""
        if len(self._sizes) == self.n:
            return by_site[self._codes]
        return self._Q @ by_site + within * self._within(columns)

    def log_det(self, values: np.ndarray) -> float:
        repeats = self.n - len(self._sizes)
        return float(np.log(self._at(values)[1]).sum() + repeats * np.log1p(-values[0]))

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        U, D = self._at(values)
        white = scale_rows(D**-0.5, U.T @ (self._summing @ columns))
        return self._joined(white, columns, (1 - values[0]) ** -0.5)

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        U, D = self._at(values)
        solved = U @ scale_rows(1 / D, U.T @ (self._summing @ columns))
        return self._joined(solved, columns, 1 / (1 - values[0]))

    def gram(self, values: np.ndarray, columns: sparse.csr_array) -> np.ndarray:
        """A'V⁻¹A, for a sparse A."""
        (U, D), sums = self._at(values), self._summing @ columns
        white = (sums.T @ U) * D**-0.5
        return white @ white.T + dense(columns.T @ columns - sums.T @ sums) / (1 - values[0])

    def precisions(self, values: np.ndarray) -> np.ndarray:
        U, D = self._at(values)
        between = np.einsum("ij,ij,j->i", U, U, 1 / D)
        return ((between + (self._sizes - 1) / (1 - values[0])) / self._sizes)[self._codes]

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        U, D = self._at(values)
        between = U @ (np.sqrt(D) * rng.standard_normal(len(D)))
        return self._joined(between, rng.standard_normal(self.n), (1 - values[0]) ** 0.5)

    def summarised(self, columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        within = self._within(columns)[self._sizes[self._codes] > 1]
        if len(within) > columns.shape[1]:
            within = np.linalg.qr(within, mode="r")
        return _Summary(self, self._summing @ columns, within)

    def predictor(self, new: Rows, index: pd.Index) -> Predictor:
        """Kriging, or the best linear prediction from relatives."""

        @lru_cache(1)
        def rotated(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            (eigenvalues, U), (between, own) = self._spectrum(number), self._with_new(number, new)
            between *= np.sqrt(self._sizes)
            between = between @ U
            between[:, eigenvalues == 0] = 0
            return between, np.square(between), own

        def predict(values: np.ndarray, residuals: np.ndarray) -> Conditional:
            (U, D), rho = self._at(values), values[0]
            between, squares, own = rotated(self._number(values))
            mean = between @ scale_rows(rho / D, ((self._summing @ residuals).T @ U).T)
            shared = rho * np.maximum(own - squares @ (rho / D), 0)
            return Conditional(mean, shared + 1 - rho, shared)

        return predict

    # Cross-validation

    @cached_property
    def _dendrogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Each site's rank along Ward's dendrogram, and the height of its join to the last."""
        from scipy.cluster.hierarchy import ward

        merges, count = ward(self._separations()), len(self._sizes)
        sizes = np.r_[np.ones(count, int), merges[:, 3].astype(int)]
        first, heights = np.zeros(len(sizes), int), np.zeros(count)
        for node in range(len(sizes) - 1, count - 1, -1):
            left, right = merges[node - count, :2].astype(int)
            first[left], first[right] = first[node], first[node] + sizes[left]
            heights[first[right]] = merges[node - count, 2]
        return first[:count], heights

    def _clusters(self, count: int) -> np.ndarray:
        """Clusters of about equal size, each cut from the next at the highest join thereabouts."""
        ranks, heights = self._dendrogram
        count = min(count, len(ranks))
        nearest = np.floor(np.arange(len(ranks)) * count / len(ranks) + 0.5)
        cuts = [np.argmax(np.where(nearest == k, heights, -1)) for k in range(1, count)]
        return np.searchsorted(np.array(cuts, int), ranks, side="right")[self._codes]

    def units(self) -> np.ndarray:
        """Clusters of sites, about as many as each holds."""
        return self._clusters(max(round(len(self._sizes) ** 0.5), 2))

    def folds(self, count: int, rng: np.random.Generator, strata: np.ndarray | None) -> np.ndarray:
        """Blocks of neighbours, or clusters of relatives."""
        return self._clusters(count)


class _Summary:
    """Some columns, as their sums by site and the triangular factor of what is within sites."""

    def __init__(self, noise: Spectral, sums: np.ndarray, within: np.ndarray) -> None:
        self._noise, self._sums, self._within = noise, sums, within
        self._rotated: dict[int, np.ndarray] = {}

    def __call__(self, values: np.ndarray) -> np.ndarray:
        (U, D), number = self._noise._at(values), self._noise._number(values)
        if (rotated := self._rotated.get(number)) is None:
            if len(self._rotated) * self._sums.size > _KEPT_CELLS:
                self._rotated = {}
            self._rotated[number] = rotated = (self._sums.T @ U).T
        white = rotated * D[:, None] ** -0.5
        if not len(self._within):
            return white
        return np.vstack([white, self._within * (1 - values[0]) ** -0.5])
