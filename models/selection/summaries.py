"""Rows reduced once, so that whitening them at any ρ or φ costs nothing in proportion to n.

Whitening scales all rows of one kind alike: the departures from the groups' means, the means of
groups of one size, or the pairs of rows that are one gap apart. The rows of a kind can therefore
be replaced by their triangular factor, which keeps their cross-products and all their digits.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesift.custom_steps.selection.correlated import Whitener
from bayesift.models.groups import Autoregressive, Exchangeable, Noise


def summarised(noise: Noise, columns: np.ndarray) -> Whitener:
    """The whitener of ``columns``, (n, k), from summaries where there are rows enough to gain."""
    n, width = columns.shape
    # Without a triangle the groups' means are extra rows, which a few groups are still worth.
    if isinstance(noise, Exchangeable) and n > min(2 * width, 4 * len(noise.sizes)):
        sizes = np.maximum(noise.sizes, 1)
        means = noise.summing @ columns / sizes[:, None]
        within = columns - means[noise.codes]
        within = np.linalg.qr(within, mode="r") if n > 2 * width else within
        between, group = _by_kind(means * np.sqrt(sizes)[:, None], sizes)
        rows = np.asfortranarray(np.vstack([within, between]))
        return partial(_grouped, rows, np.r_[np.zeros(len(within)), sizes[group]])
    if isinstance(noise, Autoregressive) and n > 4 * width:
        # Differences keep their digits when φ is near 1.
        earlier = columns[noise.before]
        pairs, row = _by_kind(np.hstack([columns - earlier, earlier]), noise.gaps)
        return partial(_serial, noise, pairs[:, :width], pairs[:, width:], row)
    return partial(noise.whiten, columns=columns)


def _grouped(rows: np.ndarray, sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return rows * (1 - values[0] + values[0] * sizes[:, None]) ** -0.5


def _serial(
    noise: Autoregressive,
    steps: np.ndarray,
    earlier: np.ndarray,
    row: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    carried, sd = (part[row, None] for part in noise.innovations(values))
    return (steps + (1 - carried) * earlier) / sd


def _by_kind(rows: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with the same cross-products within each kind, and for each an original of its kind."""
    _, kind, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    common = counts > rows.shape[1]

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield rows[~common[kind]], np.flatnonzero(~common[kind])
        for chosen in (np.flatnonzero(kind == k) for k in np.flatnonzero(common)):
            yield np.linalg.qr(rows[chosen], mode="r"), chosen[: rows.shape[1]]

    reduced, originals = zip(*blocks(), strict=True)
    return np.vstack(reduced), np.concatenate(originals)
