"""Rows that are relatives: species on a tree, or individuals with shared ancestry."""

from collections.abc import Callable

import numpy as np

from bayesift.data.proximity.relatedness import Relatedness
from bayesift.data.rows import NEW, Rows
from bayesift.models.noise.spectral import Spectral


class Related(Spectral):
    """K is the caller's covariance, scaled to a mean diagonal of 1 over the rows."""

    names, scope = ("rho",), "between relatives"

    def __init__(self, relatedness: Relatedness) -> None:
        self._labels, codes = np.unique(relatedness.codes, return_inverse=True)
        super().__init__(codes)
        self._matrix, self._name = relatedness.matrix, relatedness.labels.name
        self._scale = self._matrix.diagonal()[relatedness.codes].mean()

    def _of(self, labels: np.ndarray) -> np.ndarray:
        """K between some labels and those of the sites."""
        K = self._matrix[np.ix_(labels, self._labels)]
        K /= self._scale
        return K

    def _among_sites(self, number: int) -> np.ndarray:
        return self._of(self._labels)

    def _with_new(self, number: int, new: Rows) -> tuple[np.ndarray, np.ndarray]:
        assert new.proximity is not None
        labels = new.proximity.codes
        between = self._of(labels)
        between[labels == NEW] = 0
        return between, np.where(labels == NEW, 1, self._matrix.diagonal()[labels] / self._scale)

    def _separations(self) -> np.ndarray:
        from scipy.spatial.distance import squareform

        squares = self._of(self._labels)
        own = squares.diagonal().copy()
        squares *= -2
        squares += own
        squares += own[:, None]
        return np.sqrt(squareform(squares, checks=False).clip(min=0))

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        shared = f" between {len(self._labels):,} labels of {self._name}"
        opening = f"Rows are related by the covariance{shared * (len(self._labels) < self.n)}."
        return [f"{opening} Its share of the noise's variance: {estimate('rho')}"]
