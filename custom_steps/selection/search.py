"""A search for good models that a chain would not come upon, to start one there.

Single flips and swaps cannot reach two kinds: a pair of correlated columns that explain nothing
apart, and many effects that each hide in the noise made by the others. The search works on
columns and with a rough score, since it decides only where a chain starts.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesift.custom_steps.selection.chain import as_models, with_parents
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.message_passing import likely_columns

# A forward path ends when its score has fallen this far below its best,
_PATIENCE = 25.0
# or has taken this many multiplications.
_MOST_WORK = 2e9
# A column whose squared residual is shorter than this is taken to depend on the model's.
_LEAST_NORM = 1e-8
# Pairs are tried above this correlation, up to so many for each column. Without the whole Gram
# matrix they are sought among so many following columns.
_PAIRED, _MOST_PAIRS, _NEIGHBOURS = 0.6, 32, 128
_PURSUITS = 4
# Small problems get several attempts at message passing, until a model leaves under this share.
_RETRIED_CELLS, _MOST_ATTEMPTS, _LITTLE_LEFT = 1.2e6, 6, 0.3


def search(evidence: Evidence, whole: np.ndarray | None) -> np.ndarray:
    """The indicators of the best allowed model found. ``whole`` is the Gram matrix, if at hand."""
    searcher = _Searcher(evidence, whole)
    empty, columns = np.zeros(evidence.p, np.int8), searcher.columns

    def best_of(known: np.ndarray, found: list[list[int]]) -> tuple[np.ndarray, float]:
        """The best model, and the share of the response that it leaves."""
        gammas = [known, *(with_parents(evidence.space, searcher.owners[c]) for c in found)]
        allowed = np.array([gamma for gamma in gammas if gamma.sum() <= evidence.space.max_terms])
        fits = evidence.fit(as_models(allowed), solve=False)
        return allowed[fits.log_weight.argmax()], fits.rss[
            fits.log_weight.argmax()
        ] / searcher.total

    best, _ = best_of(empty, [searcher.backward(searcher.forward())])
    if len(columns) >= 2 * searcher.power and searcher.most >= 8:
        for attempt in range(int(np.clip(_RETRIED_CELLS // columns.size, 1, _MOST_ATTEMPTS))):
            order = np.argsort(-likely_columns(columns, searcher.y, attempt), kind="stable")
            best, left = best_of(best, [searcher.pursue(row[: searcher.most]) for row in order])
            if left < _LITTLE_LEFT:
                break
    return best


class _Searcher:
    def __init__(self, evidence: Evidence, whole: np.ndarray | None) -> None:
        r, space = evidence.regression, evidence.space
        self.columns, self.y, self.power, self.whole = r.columns, r.responses[1], r.power, whole
        self.owners = np.repeat(np.arange(evidence.p), evidence.widths[:-1])
        self.log_odds, self.size_log_prior = space.log_odds[self.owners], space.size_log_prior
        self.most = min(space.max_terms, r.columns.shape[1] // 2 + 1, int(r.power) // 2)
        self.total = max(float(self.y @ self.y), 1e-300)
        self.norms = np.einsum("ij,ij->i", r.columns, r.columns)

    def score(self, chosen: list[int], rss: float) -> float:
        """The log weight at the g that suits the model best, less about what fitting g is worth."""
        k, left = len(chosen), min(max(rss / self.total, 1e-12), 1.0)
        g = max((1 - left) / left * (self.power - k) / max(k, 1) - 1, 0)
        evidence = ((self.power - k) * np.log1p(g) - self.power * np.log1p(g * left)) / 2 - (k > 0)
        return float(evidence + self.size_log_prior[k] + self.log_odds[chosen].sum())

    def forward(self) -> list[int]:
        """A path that adds the best column, or where that gains nothing the best pair."""
        columns, norms, whole = self.columns, self.norms.copy(), self.whole
        most = self.most if whole is not None else min(self.most, int(_MOST_WORK / columns.size))
        coordinates, by_y, rss = np.empty((most, len(norms))), columns @ self.y, self.total
        chosen: list[int] = []
        due: list[int] = []
        best, peak = self.score([], rss), 0
        while len(chosen) < most:
            k, usable = len(chosen), norms > _LEAST_NORM
            if not due:
                gains = usable * by_y**2 / np.maximum(norms, _LEAST_NORM)
                due = [int(gains.argmax())]
                if k == peak <= most - 2 and self.score(chosen + due, rss - gains.max()) < best:
                    pair, gain = self._best_pair(coordinates[:k], norms, by_y)
                    due = pair if self.score(chosen + pair, rss - gain) > best - 3 and pair else due
            column = due.pop()
            if not usable[column] or rss < 1e-12 * self.total:
                break
            row = columns @ columns[column] if whole is None else whole[column]
            pivot = np.sqrt(norms[column])
            coordinates[k] = (row - coordinates[:k, column] @ coordinates[:k]) / pivot
            along = by_y[column] / pivot
            norms -= coordinates[k] ** 2
            by_y -= along * coordinates[k]
            rss, chosen = rss - along**2, [*chosen, column]
            if (score := self.score(chosen, rss)) > best:
                best, peak = score, k + 1
            elif score < best - _PATIENCE:
                break
        return chosen

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        """The two columns of each correlated pair, and their product."""
        parts = []
        for first, block in self._blocks():
            flat = np.flatnonzero((block > _PAIRED) | (block < -_PAIRED))
            i, j = np.divmod(flat, block.shape[1])
            i, j = i[i < j], j[i < j]
            if (excess := len(i) - _MOST_PAIRS * len(block)) > 0:
                strongest = np.argpartition(np.abs(block[i, j]), excess)[excess:]
                i, j = i[strongest], j[strongest]
            parts.append((first + i, first + j, block[i, j]))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Pieces of the Gram matrix that begin on its diagonal."""
        for first in range(0, len(self.columns), _NEIGHBOURS):
            if self.whole is not None:
                yield first, self.whole[first : first + _NEIGHBOURS, first:]
            else:
                near = self.columns[first : first + 2 * _NEIGHBOURS]
                yield first, near[:_NEIGHBOURS] @ near.T

    def _best_pair(
        self, coordinates: np.ndarray, norms: np.ndarray, by_y: np.ndarray
    ) -> tuple[list[int], float]:
        i, j, cross = self._pairs
        if not len(i):
            return [], 0.0
        for row in coordinates:
            cross = cross - row[i] * row[j]
        a, b, u, v = norms[i], norms[j], by_y[i], by_y[j]
        determinant = a * b - cross**2
        gains = (u * u * b + v * v * a - 2 * u * v * cross) / np.maximum(determinant, _LEAST_NORM)
        gains *= determinant > _LEAST_NORM
        return [int(i[gains.argmax()]), int(j[gains.argmax()])], float(gains.max())

    def backward(self, chosen: list[int], keep: int | None = None) -> list[int]:
        """Drop the least useful column in turn: down to ``keep``, or else to the best score."""
        X = self.columns[chosen]
        # The ridge makes a column that depends on the others useless, so that it goes first.
        inverse = np.linalg.inv(X @ X.T + 1e-10 * np.eye(len(X)))
        slopes = inverse @ (X @ self.y)
        rss, left = float(np.sum((self.y - slopes @ X) ** 2)), np.ones(len(X), bool)
        path = [(self.score(chosen, rss), chosen)]
        for _ in range(len(X) - (keep or 0)):
            losses = np.where(left, slopes**2 / np.maximum(inverse.diagonal(), 1e-300), np.inf)
            worst = losses.argmin()
            share = inverse[worst] / inverse[worst, worst]
            slopes -= share * slopes[worst]
            inverse -= np.outer(share, inverse[worst])
            rss, left[worst] = rss + losses[worst], False
            rest = np.compress(left, chosen).tolist()
            path.append((self.score(rest, rss), rest))
        return max(path)[1] if keep is None else path[-1][1]

    def pursue(self, likely: np.ndarray) -> list[int]:
        """Mend a set that lacks a few columns, by trading its worst for better ones."""
        chosen, traded = likely.tolist(), max(self.most // 4, 1)
        for _ in range(_PURSUITS):
            chosen = self.backward(chosen, self.most - 2 * traded)
            basis = np.linalg.qr(self.columns[chosen].T)[0]
            wanted = np.abs(self.columns @ (self.y - basis @ (self.y @ basis)))
            wanted[chosen] = -1.0
            chosen += np.argpartition(-wanted, traded)[:traded].tolist()
        return self.backward(chosen)
