"""Replicate scans of one sample, given as rows, are one observation: they share its error."""

from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from bayesift.data.arguments import RowIndex
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.predictors import Predictors
from bayesift.data.least_squares import powers, residuals

# Up to this share of the rows may resemble others and still count as independent.
_FEW_REPEATS = 0.2
# So many pairs a row are expected to be close by chance.
_CHANCE = 0.02
# Two scans differ by at most this share of what two samples typically do.
_NEAR = 0.5
# Once there are replicates, pairs up to this many times their median distance are replicates too.
_REACH = 3.0
# A few large clusters are the levels of an experiment, or kinds of sample.
_FEWEST_SAMPLES, _LARGEST_SHARE = 10, 0.15
# Curves that change gradually from row to row are close too. So where responses also tie for other
# reasons, as classes and counts do, a sample's scans must be this many times as far from the rest.
_LEAST_SEPARATION = 2.0
# Of the polynomial that stands for the response's effect on the curves.
_DEGREE = 8
# Rows are compared within consecutive blocks of at most this many.
_BLOCK = 2000


@dataclass(frozen=True, eq=False)
class AveragedScans(Predictors):
    """Predictors whose curves are each the mean of one sample's scans.

    ``scans`` holds, by curve, one uncorrected scan of each sample, which shows how a single scan
    strays from the mean.
    """

    scans: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def take(self, rows: RowIndex) -> Self:
        scans = {name: values[rows] for name, values in self.scans.items()}
        return replace(cast(Self, super().take(rows)), scans=scans)

    def single(self) -> Predictors:
        """The same rows, with one scan in place of each mean."""
        curves = {name: _holding(item, self.scans[name]) for name, item in self.curves.items()}
        return replace(self, curves=curves)


def average_replicates(data: Predictors, y: pd.Series) -> tuple[Predictors, pd.Series]:
    """A row for each sample, under its first scan's label, if the rows are replicate scans."""
    if data.rows.grouped_by_curves or any(item.origin for item in data.curves.values()):
        return data, y
    samples = _find_samples(data, y.to_numpy())
    _, first, counts = np.unique(samples, return_index=True, return_counts=True)
    if len(first) == len(y):
        return data, y
    kept = data.take(first)
    # The scans take turns, since a sample's first may differ from its later ones.
    turn = np.cumsum(counts) - counts + np.arange(len(first)) % counts
    chosen = np.argsort(samples, kind="stable")[turn]
    curves, scans = {}, {}
    for name, item in data.curves.items():
        means = pd.DataFrame(item.raw).groupby(samples).mean().to_numpy()
        curves[name], scans[name] = _holding(kept.curves[name], means).relearnt(), item.raw[chosen]
    rows = kept.rows.noting(
        f"The {len(y):,} rows are replicate scans of {len(first):,} samples, with nearly the same "
        "curve and the same response, and each sample's were averaged. Fitted values and "
        "cross_validate() are for such averages, and predict() allows for the noise of a single "
        "scan. groups=False treats the rows as independent."
    )
    averaged = replace(kept, curves=curves, rows=rows, n_dropped=data.n_dropped)
    return AveragedScans(**vars(averaged), scans=scans), y.iloc[first]


def _holding(curves: Curves, raw: np.ndarray) -> Curves:
    """Other uncorrected values for the same rows, corrected alike."""
    return replace(curves, values=raw, uncorrected=None).corrected(curves.corrections)


def _find_samples(data: Predictors, y: np.ndarray) -> np.ndarray:
    """A code for each row's sample, numbered in the order of their first rows."""
    rows, samples = data.rows, np.arange(len(y))
    known = [y, data.covariates, data.codes, rows.trials, rows.offset, rows.event, rows.entry]
    known += [grouping.codes for grouping in filter(None, [*rows.groups, rows.strata])]
    known += [rows.time.values] if rows.time else []
    known += [rows.proximity.codes] if rows.proximity else []
    table = np.column_stack([values for values in known if values is not None])
    keys = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    if keys.max() + 1 > (1 - _FEW_REPEATS) * len(y):
        return samples
    for block in np.array_split(np.arange(len(y)), -(-len(y) // _BLOCK)):
        raw = [item.raw[block] for item in data.curves.values()]
        clearest = 0.0
        for view in raw, [_shapes(values) for values in raw]:
            distances = _distances(view, y[block])
            if (found := _clusters(distances, keys[block])) is None:
                continue
            separation = _separation(distances, found)
            least = 0.0 if _explains_ties(found, keys[block]) else _LEAST_SEPARATION
            if separation > max(clearest, least):
                samples[block], clearest = block[0] + found, separation
    return pd.factorize(samples)[0]


def _shapes(curves: np.ndarray) -> np.ndarray:
    """Curves without their own baseline and scale, which change when a sample is packed again."""
    line = np.linalg.qr(np.vander(np.linspace(-1, 1, curves.shape[1]), 2))[0]
    curves = curves / (np.abs(curves).max() or 1.0)
    rest = curves - curves @ line @ line.T
    return rest / np.linalg.norm(rest, axis=1, keepdims=True).clip(min=1e-8)


def _distances(curves: list[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Distances between rows, (n, n), with the response's effect taken out if that shortens them.

    Otherwise separate samples would seem close merely because they have the same response.
    """
    centred = np.hstack([(c - c.mean(axis=0)) / (np.ptp(c, axis=0).max() or 1.0) for c in curves])
    rest = residuals(centred, powers(y, _DEGREE))
    return np.minimum(_euclidean(centred), _euclidean(rest))


def _euclidean(rows: np.ndarray) -> np.ndarray:
    # One matrix product is many times quicker than SciPy's loop over pairs.
    squares = np.sum(rows**2, axis=1)
    return np.sqrt((squares[:, None] + squares - 2 * rows @ rows.T).clip(min=0))


def _clusters(distances: np.ndarray, keys: np.ndarray) -> np.ndarray | None:
    """Join rows of equal keys, if many more of them are close than among rows of unequal keys."""
    n, same = len(keys), keys[:, None] == keys
    tied, others = np.triu(same, 1), distances[np.triu(~same, 1)]
    if not (tied.any() and others.size):
        return None
    by_chance, typical = np.quantile(others, [min(_CHANCE * n / tied.sum(), 0.5), 0.5])
    close = tied & (distances < min(by_chance, _NEAR * typical))
    # Plain copies have a note of their own, and say nothing of how far scans differ.
    copies = tied & (distances <= 1e-6 * typical)
    repeats = _components(copies).max() - _components(close).max()
    if repeats <= _FEW_REPEATS * n:
        return None
    reach = _REACH * np.median(distances[close & ~copies])
    samples = _components(tied & (distances < reach))
    sizes = np.bincount(samples)
    return samples if len(sizes) >= _FEWEST_SAMPLES and sizes.max() <= _LARGEST_SHARE * n else None


def _explains_ties(samples: np.ndarray, keys: np.ndarray) -> bool:
    """Whether most samples were scanned equally often, and have a key to themselves."""
    sizes = np.bincount(samples)
    regular = np.bincount(sizes)[2:].max(initial=0) > len(sizes) / 2
    return bool(regular and len(sizes) < 1.5 * len(np.unique(keys)))


def _separation(distances: np.ndarray, samples: np.ndarray) -> float:
    """How many times as far a scan typically is from other samples as from its own next scan."""
    same, repeated = samples[:, None] == samples, np.bincount(samples)[samples] > 1
    own = distances.min(axis=1, where=same & ~np.eye(len(same), dtype=bool), initial=np.inf)
    other = distances.min(axis=1, where=~same, initial=np.inf)
    return float(np.median((other / own.clip(min=1e-12))[repeated]))


def _components(links: np.ndarray) -> np.ndarray:
    return connected_components(links, directed=False)[1]
