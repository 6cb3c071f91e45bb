"""Credible sets: groups of correlated terms of which at least one is almost surely in the model.

Candidates are grown greedily on the weighted models that stand for the posterior. Among those
that reach the level, the disjoint ones are taken that maximise Σ P(S)/|S| (Spector and Janson,
arXiv 2203.17208).
"""

from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesift.data.arguments import check_share
from bayesift.data.errors import DataError
from bayesift.inference.selection.posterior import Posterior

# Only so many of the most probable terms can be in a set of several. A few are quick to correlate.
_MOST_TERMS, _FEW_TERMS = 4000, 48
# A term starts a candidate of its own unless it has been in this many that others started.
_SEEN_ENOUGH = 2
# A term under this probability leads only a set of many, and so many such terms are tried.
_FAINT, _MOST_FAINT = 0.02, 16
# A low purity lets in a distant term that then bars closer ones, so higher ones are tried too.
_STRICTER = (0.7, 0.85, 0.95)
_ROUNDING = 1e-9
_SOLVER_SECONDS = 10.0


class CredibleSet(NamedTuple):
    #: Numbers of free terms, the most probable first.
    terms: tuple[int, ...]
    probability: float
    purity: float


class NamedSet(NamedTuple):
    terms: tuple[str, ...]
    probability: float
    purity: float


def credible_sets(posterior: Posterior, level: float = 0.95, purity: float = 0.5) -> pd.DataFrame:
    """A row for each set, the smallest first: ``terms``, ``probability``, ``purity``, ``lead``."""
    return sets_table(named_sets(posterior, level, purity))


def named_sets(posterior: Posterior, level: float = 0.95, purity: float = 0.5) -> list[NamedSet]:
    """The sets, the smallest first."""
    level = check_share("level", level)
    if isinstance(purity, bool) or not isinstance(purity, Real) or not 0 <= float(purity) <= 1:
        raise DataError(f"purity must be a correlation from 0 to 1, such as 0.5, not {purity!r}.")
    found, names = _find(posterior, level, float(purity)), posterior.problem.free_names
    found.sort(key=lambda s: (len(s.terms), -round(s.probability, 9), s.terms))
    return [NamedSet(tuple(names[t] for t in s.terms), *map(float, s[1:])) for s in found]


def sets_table(found: list[NamedSet]) -> pd.DataFrame:
    """The table of ``credible_sets``."""
    columns = {
        "terms": pd.Series([s.terms for s in found], dtype=object),
        "probability": np.array([s.probability for s in found], float),
        "purity": np.array([s.purity for s in found], float),
        "lead": pd.Series([s.terms[0] for s in found], dtype=str),
    }
    return pd.DataFrame(columns).rename_axis("set")


def _find(posterior: Posterior, level: float, purity: float) -> list[CredibleSet]:
    inclusion = np.exp(posterior.summaries.log_in)
    # No set that holds a sure term is worth as much as that term alone.
    sure = inclusion >= level
    found = [CredibleSet((t,), inclusion[t], 1.0) for t in np.flatnonzero(sure).tolist()]
    if not _may_have_more(posterior, np.flatnonzero(~sure), inclusion, level, purity):
        return found
    seen, sample = np.zeros(posterior.p + 1, bool), posterior.sample
    seen[sample.models[sample.weight > 0]] = True
    terms = np.flatnonzero(seen[:-1] & ~sure)
    terms = terms[np.argsort(-inclusion[terms].round(12), kind="stable")[:_MOST_TERMS]]
    if inclusion[terms].sum() < level:
        return found
    # An enumeration's sample has errors and its ``any_of`` has none, so near misses are checked.
    margin = 0.0 if posterior.mixing is not None else 3 * np.sqrt(level * (1 - level) / 2048)
    growth = _Growth(posterior, terms, level, margin)
    while candidates := growth.candidates(purity):
        marked = np.zeros((len(candidates), posterior.p), bool)
        for row, candidate in zip(marked, candidates, strict=True):
            row[terms[list(candidate)]] = True
        chances = np.minimum(posterior.any_of(marked), 1)
        reached = np.flatnonzero(chances >= level - _ROUNDING)
        if not len(reached):
            break
        for i in reached[_disjoint(marked[reached], chances[reached])]:
            members = list(candidates[i])
            least = min(growth.correlations(member)[members].min() for member in members)
            found.append(CredibleSet(tuple(terms[members].tolist()), chances[i], min(least, 1.0)))
            growth.free[members] = False
    return found


def _may_have_more(
    posterior: Posterior, terms: np.ndarray, inclusion: np.ndarray, level: float, purity: float
) -> bool:
    """Whether the terms that are like some one of ``terms`` could reach the level between them.

    If not, an enumeration is spared the second pass that gives its sample of models.
    """
    if inclusion[terms].sum() < level - _ROUNDING:
        return False
    if len(terms) > _FEW_TERMS:
        return True
    basis, starts = _bases(posterior, terms)
    # For wider terms this is above the first canonical correlation.
    squares = np.add.reduceat(np.add.reduceat((basis @ basis.T) ** 2, starts[:-1]), starts[:-1], 1)
    alike = np.sqrt(squares) >= purity - _ROUNDING
    return bool((alike @ inclusion[terms]).max() >= level - _ROUNDING)


def _disjoint(marked: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The rows of ``marked`` that do not overlap and have the greatest Σ P(S)/|S|."""
    worth, marked = chances / marked.sum(axis=1), marked[:, marked.any(axis=0)]
    clash = marked.astype(float) @ marked.T > 0
    best = np.where(clash, worth, -1.0).argmax(axis=1)
    # Mostly the candidates fall into groups of mutual rivals, and the best of each group is taken.
    if (clash == (best[:, None] == best)).all():
        return np.unique(best)
    from scipy.optimize import Bounds, LinearConstraint, milp

    once = LinearConstraint(marked.T.astype(float), ub=1)
    whole, limits = np.ones(len(worth)), {"mip_rel_gap": 0.0, "time_limit": _SOLVER_SECONDS}
    chosen = milp(-worth, integrality=whole, bounds=Bounds(0, 1), constraints=once, options=limits)
    if chosen.success:
        return np.flatnonzero(chosen.x > 0.5)
    # What an unfinished search holds depends on the clock, so the worthiest are taken in turn.
    taken: list[int] = []
    for i in np.argsort(-worth, kind="stable").tolist():
        if not clash[i, taken].any():
            taken.append(i)
    return np.sort(taken)


class _Growth:
    """Grows candidate sets among ``terms``, which are numbered here by their place in it."""

    def __init__(
        self, posterior: Posterior, terms: np.ndarray, level: float, margin: float
    ) -> None:
        sample, count = posterior.sample, len(terms)
        self.level, self.margin, self.free = level, margin, np.ones(count, bool)
        place = np.full(posterior.p + 1, count, np.int16)  # NumPy sorts these in linear time.
        place[terms] = np.arange(count)
        self.models, self.weight = place[sample.models], sample.weight
        order = np.argsort(self.models.ravel(), kind="stable")
        cuts = np.searchsorted(self.models.ravel()[order], np.arange(count + 1))
        self._holders, self._cuts = order // self.models.shape[1], cuts.tolist()
        self.marginal = self._shares(np.arange(len(self.models)))
        self._basis, self._starts = _bases(posterior, terms)
        self._rows: dict[int, np.ndarray] = {}

    def _shares(self, rows: np.ndarray) -> np.ndarray:
        """By term, the weight of those of some models that hold it."""
        weight = np.repeat(self.weight[rows], self.models.shape[1])
        return np.bincount(self.models[rows].ravel(), weight, len(self.free) + 1)[:-1]

    def holders(self, term: int) -> np.ndarray:
        return self._holders[self._cuts[term] : self._cuts[term + 1]]

    def correlations(self, term: int) -> np.ndarray:
        """A term's absolute correlation with each; between wider terms, the first canonical one."""
        if term not in self._rows:
            starts = self._starts
            products = self._basis @ self._basis[starts[term] : starts[term + 1]].T
            row = np.sqrt(np.add.reduceat((products**2).sum(axis=1), starts[:-1]))
            if products.shape[1] > 1:
                for other in np.flatnonzero(np.diff(starts) > 1):
                    row[other] = np.linalg.norm(products[starts[other] : starts[other + 1]], 2)
            self._rows[term] = row
        return self._rows[term]

    def candidates(self, purity: float) -> list[tuple[int, ...]]:
        found: set[tuple[int, ...]] = set()
        seen, needed = np.zeros(len(self.free), int), self.level - self.margin
        faint = 0
        for seed in np.flatnonzero(self.free).tolist():
            if seen[seed] >= _SEEN_ENOUGH:
                continue
            faint += self.marginal[seed] < _FAINT
            if faint > _MOST_FAINT:
                break
            near = self.free & (self.correlations(seed) >= purity - _ROUNDING)
            # A much likelier term has started its own candidates, and would take over this one.
            near[:seed] &= self.marginal[:seed] <= 4 * self.marginal[seed]
            if self.marginal[near].sum() < needed:
                seen[self.correlations(seed) >= max(purity, _STRICTER[-1])] = _SEEN_ENOUGH
                continue
            tried = np.zeros(len(seen), bool)
            for least in (purity, *(value for value in _STRICTER if value > purity)):
                for members, chance in self._grow(seed, near, least):
                    tried[members[-1]] = True
                    if chance >= needed:
                        found.update([tuple(sorted(members)), self._pruned(members, chance)])
            seen += tried
        return sorted(members for members in found if len(members) > 1)

    def _grow(self, term: int, near: np.ndarray, least: float) -> Iterator[tuple[list[int], float]]:
        """Each stage of a set that always takes the term which adds the most probability."""
        gain, covered = self.marginal.copy(), np.zeros(len(self.weight), bool)
        members, chance, open_ = [], 0.0, near.copy()
        while True:
            rows = self.holders(term)
            rows = rows[~covered[rows]]
            covered[rows] = True
            members.append(int(term))
            chance += gain[term]
            yield members, chance + _ROUNDING
            gain -= self._shares(rows)
            open_ &= self.correlations(term) >= least - _ROUNDING
            open_[term] = False
            left = gain * open_
            term = int(left.argmax())
            # No term here is sure by itself, even if its share of the sample says so.
            done = len(members) > 1 and chance + _ROUNDING >= self.level + self.margin
            if done or left[term] <= _ROUNDING:
                return
            if chance + left.sum() + _ROUNDING < self.level - self.margin:
                return

    def _pruned(self, members: list[int], chance: float) -> tuple[int, ...]:
        """The set without the terms that those added later have made needless."""
        rows, kept = np.concatenate([self.holders(term) for term in members]), []
        count = np.bincount(rows, minlength=len(self.weight))
        for term in sorted(members, reverse=True):
            rows = self.holders(term)
            lost = self.weight[rows] @ (count[rows] == 1)
            if chance - lost >= self.level:
                chance, count[rows] = chance - lost, count[rows] - 1
            else:
                kept.append(term)
        return tuple(kept[::-1])


def _bases(posterior: Posterior, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows that span each term's centred columns, and where each term's begin."""
    problem = posterior.problem
    first, widths = problem.space.starts[terms], np.diff(problem.space.starts)[terms]
    starts = np.r_[0, np.cumsum(widths)]
    columns = np.repeat(first - starts[:-1], widths) + np.arange(starts[-1])
    basis = problem.table.X.T[problem.form.order[problem.form.base - 1 + columns]]
    basis -= basis.mean(axis=1, keepdims=True)
    # In two stages, so that squares neither overflow nor vanish.
    basis /= np.maximum(np.abs(basis).max(axis=1, keepdims=True), 1e-300)
    basis /= np.maximum(np.sqrt(np.einsum("ij,ij->i", basis, basis)), 1e-300)[:, None]
    for term in np.flatnonzero(widths > 1):
        rows = basis[starts[term] : starts[term + 1]]
        _, values, directions = np.linalg.svd(rows, full_matrices=False)
        rows[:] = 0.0
        rows[: len(values)] = directions * (values > 1e-8)[:, None]
    return basis, starts
