"""What the structures of one parameter share, whose V is never built.

Their whitening scales all rows of one kind alike: the departures from the groups' means, the means
of groups of one size, or the pairs of rows that are one gap apart. The rows of a kind can therefore
be replaced by their triangular factor, which keeps their cross-products and all their digits.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesift.data.rows import NEW, Rows
from bayesift.models.noise.base import Noise

if TYPE_CHECKING:
    from scipy import sparse


class ClosedForm(Noise):
    """A structure of one parameter, whose whitening is a closed form. Others build on it."""

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.whiten_back(values, self.whiten(values, columns))

    def whiten_back(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """W' times ``columns``."""
        raise NotImplementedError

    def gram(self, values: np.ndarray, columns: sparse.csr_array) -> np.ndarray:
        """A'V⁻¹A, for a sparse A."""
        raise NotImplementedError


def loadings(rows: Rows, n: int) -> np.ndarray:
    """What multiplies a group's effect in each weighted row: 1, or a learnt precision's root."""
    return np.ones(n) if rows.precisions is None else np.sqrt(rows.precisions)


def indicators(rows: Rows, position: int) -> sparse.csr_array:
    """One grouping's :func:`loadings`, (rows, levels). A row of a new group is all zeros."""
    from scipy import sparse

    codes, count = rows.groups[position].codes, len(rows.groups[position].levels)
    (known,) = np.nonzero(codes != NEW)
    entries = loadings(rows, len(codes))[known]
    return sparse.csr_array((entries, (known, codes[known])), (len(codes), count))


def dense(matrix: np.ndarray | sparse.csr_array) -> np.ndarray:
    """The matrix as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def scale_rows(factors: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each row of ``columns``, (n,) or (n, k), times its factor."""
    return (factors * columns.T).T


def reduce_by_kind(rows: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with the same cross-products within each kind, and for each an original of its kind."""
    _, kind, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    common = counts > rows.shape[1]

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield rows[~common[kind]], np.flatnonzero(~common[kind])
        for chosen in (np.flatnonzero(kind == k) for k in np.flatnonzero(common)):
            yield np.linalg.qr(rows[chosen], mode="r"), chosen[: rows.shape[1]]

    reduced, originals = zip(*blocks(), strict=True)
    return np.vstack(reduced), np.concatenate(originals)
