"""The model prior after its restrictions: normaliser, inclusion, sizes and draws.

The *core* is the terms that others need as parents. Given which core terms are in, the rest enter
freely up to the limits on size, and a sum over them is a convolution by classes of equal width
and prior odds. The core's subsets are listed, or sampled when they are too many.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.listing import allowed_models
from bayesift.data.errors import DataError
from bayesift.models.selection.model_priors import log_choose

_MOST_CORE_CELLS = 2**25
_SAMPLED_CORES = 2**16
_CELLS = 2**22
_MOST_CELLS = 2**28


def indicators(models: np.ndarray, p: int) -> np.ndarray:
    """A padded list of models as a boolean matrix, (models, p)."""
    matrix = np.zeros((len(models), p + 1), bool)
    matrix[np.arange(len(models))[:, None], models] = True
    return matrix[:, :p]


class _Sums(NamedTuple):
    log_total: float
    #: The posterior of the cores, each term's inclusion, and the distribution of the size.
    cores: np.ndarray
    inclusion: np.ndarray
    sizes: np.ndarray


class RestrictedPrior:
    """Everything is computed on first use. ``exact`` says whether the cores could be listed."""

    def __init__(self, space: Space, listed: np.ndarray | None = None) -> None:
        self.space, self.listed, self.p = space, listed, len(space.log_odds)
        self.widths = np.diff(space.starts)
        self.core = np.unique(space.parents if listed is None else listed[listed >= 0])
        self.leaves = np.setdiff1d(np.arange(self.p if listed is None else 0), self.core)
        # Columns beyond one per term matter only where the limit on columns can bind.
        binds = space.max_columns < np.sort(self.widths)[::-1][: space.max_terms].sum()
        self.extra = (self.widths - 1) * binds
        most_extra = min(np.sort(self.extra)[::-1][: space.max_terms].sum(), space.max_columns)
        size, extra = np.ogrid[: space.max_terms + 1, : most_extra + 1]
        self.last = np.where(size + extra <= space.max_columns, space.size_log_prior[size], -np.inf)

    @cached_property
    def _classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct (log odds, extra columns) among the leaves, and each leaf's class."""
        traits = np.column_stack([self.space.log_odds, self.extra])[self.leaves]
        classes, member = np.unique(traits, axis=0, return_inverse=True)
        if len(classes) * self.last.size > _MOST_CELLS:
            raise DataError(
                f"A model prior with {len(classes):,} different values of tau is too large to "
                "normalise here. Round tau to fewer values, or lower max_size."
            )
        return classes, member

    @cached_property
    def _cores(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Subsets of the core as indicators, the log of how many each stands for, and ``exact``."""
        if self.listed is not None:
            local = np.where(self.listed < 0, -1, np.searchsorted(self.core, self.listed))
            return indicators(local, len(self.core)), np.zeros(len(local)), True
        if not len(self.core):
            return np.zeros((1, 0), bool), np.zeros(1), True
        found, count = [], 0
        for models in allowed_models(self.space, self.core, 4096):
            local = np.where(models < 0, -1, np.searchsorted(self.core, models))
            found.append(indicators(local, len(self.core)))
            count += len(models)
            if count > max(_MOST_CORE_CELLS // self.p, _SAMPLED_CORES):
                return *self._sample_cores(), False
        return np.concatenate(found), np.zeros(count), True

    def _sample_cores(self) -> tuple[np.ndarray, np.ndarray]:
        """Importance sampling from a Pólya urn, which covers sparse and full subsets alike."""
        rng, space = np.random.default_rng(0), self.space
        cores = np.zeros((len(self.core), _SAMPLED_CORES), bool)
        taken, offered, columns, log_chance = np.zeros((4, _SAMPLED_CORES))
        for i in np.argsort(np.diff(space.parent_starts)[self.core], kind="stable"):
            term = self.core[i]
            open_ = cores[self._parents(term)].all(axis=0) & (taken < space.max_terms)
            open_ &= columns + self.widths[term] <= space.max_columns
            chance = open_ * (taken + 0.5) / (offered + 1)
            cores[i] = rng.random(_SAMPLED_CORES) < chance
            log_chance += np.log(np.where(cores[i], chance, 1 - chance))
            taken += cores[i]
            offered += open_
            columns += cores[i] * self.widths[term]
        return cores.T, -log_chance - np.log(_SAMPLED_CORES)

    def _parents(self, term: int) -> np.ndarray:
        starts = self.space.parent_starts
        return np.searchsorted(self.core, self.space.parents[starts[term] : starts[term + 1]])

    def _eligible(self, cores: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | bool]]:
        """Groups of leaves, as positions in ``leaves``, and the cores that let them in."""
        needy = np.diff(self.space.parent_starts)[self.leaves] > 0
        yield np.flatnonzero(~needy), True
        for i in np.flatnonzero(needy):
            yield np.array([i]), cores[:, self._parents(self.leaves[i])].all(axis=1)

    def _signatures(self, cores: np.ndarray) -> np.ndarray:
        """For each core: its terms, its extra columns, and the leaves of each class let in."""
        classes, member = self._classes
        counts = np.zeros((len(classes) + 2, len(cores)), np.int32)
        counts[0], counts[1] = cores.sum(axis=1), np.einsum("ij,j", cores, self.extra[self.core])
        for group, eligible in self._eligible(cores):
            present, number = np.unique(member[group], return_counts=True)
            counts[present + 2] += number[:, None] * eligible
        return counts.T

    def _moves(self, c: int, count: np.ndarray) -> Iterator[tuple[int, np.ndarray, tuple, tuple]]:
        """For j leaves of class c: j, their log weight, and the cells they lead from and to."""
        log_odds, extra = self._classes[0][c]
        sizes, extras = self.last.shape
        for j in range(min(count.max() + 1, sizes)):
            if (shift := j * int(extra)) >= extras:
                return
            ways = gammaln(count + 1) - gammaln(j + 1) - gammaln(np.maximum(count - j + 1, 1))
            weight = np.where(j <= count, ways + j * log_odds, -np.inf)[:, None, None]
            yield j, weight, np.s_[:, : sizes - j, : extras - shift], np.s_[:, j:, shift:]

    def _backward(self, signatures: np.ndarray) -> list[np.ndarray]:
        """Entry c is the log weight still to come from classes c onwards, by size and extra."""
        ahead = [np.broadcast_to(self.last, (len(signatures), *self.last.shape))]
        for c in reversed(range(signatures.shape[1] - 2)):
            here = np.full(ahead[-1].shape, -np.inf)
            for _, weight, source, target in self._moves(c, signatures[:, c + 2]):
                here[source] = np.logaddexp(here[source], weight + ahead[-1][target])
            ahead.append(here)
        return ahead[::-1]

    def _forward(self, signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By signature: the log weight, each class's chance per leaf, and the size's chances."""
        ahead = self._backward(signatures)
        start = np.arange(len(signatures)), signatures[:, 0], signatures[:, 1]
        state, chance = np.zeros(ahead[0].shape), np.zeros((len(signatures), len(ahead) - 1))
        state[start] = 1.0
        for c in range(len(ahead) - 1):
            after, count = np.zeros_like(state), signatures[:, c + 2]
            before = np.where(np.isfinite(ahead[c]), ahead[c], 0.0)
            for j, weight, source, target in self._moves(c, count):
                flow = state[source] * np.exp(weight + ahead[c + 1][target] - before[source])
                after[target] += flow
                chance[:, c] += j * flow.sum(axis=(1, 2)) / np.maximum(count, 1)
            state = after
        return ahead[0][start], chance, state.sum(axis=2)

    @cached_property
    def _sums(self) -> _Sums:
        cores, log_count, _ = self._cores
        signatures = self._signatures(cores)
        keys = signatures @ np.random.default_rng(0).integers(2**62, size=signatures.shape[1])
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        chunks = min(-(-len(first) * signatures.shape[1] * self.last.size // _CELLS), len(first))
        parts = [self._forward(signatures[rows]) for rows in np.array_split(first, chunks)]
        log_weight, chance, sizes = map(np.concatenate, zip(*parts, strict=True))
        log_weight = log_weight[which] + log_count
        log_weight += np.einsum("ij,j", cores, self.space.log_odds[self.core])
        share, inclusion = softmax(log_weight), np.zeros(self.p)
        inclusion[self.core] = np.einsum("i,ij", share, cores)
        for group, eligible in self._eligible(cores):
            mass = np.bincount(which, share * eligible)
            inclusion[self.leaves[group]] = (mass @ chance)[self._classes[1][group]]
        sizes = np.bincount(which, share) @ sizes
        return _Sums(float(logsumexp(log_weight)), share, np.clip(inclusion, 0, 1), sizes)

    @property
    def exact(self) -> bool:
        return self._cores[2]

    @property
    def log_total(self) -> float:
        """The log of the unrestricted prior's mass on the allowed models."""
        return self._sums.log_total

    @property
    def inclusion(self) -> np.ndarray:
        return self._sums.inclusion

    @property
    def sizes(self) -> np.ndarray:
        """The probability of 0, 1, ..., ``max_terms`` terms."""
        return self._sums.sizes

    @cached_property
    def log2_count(self) -> float:
        """The logarithm, to base 2, of the number of allowed models."""
        space = self.space
        whole = space.max_terms == self.p and space.max_columns == space.starts[-1]
        if whole and self.listed is None and not len(self.core):
            return float(self.p)
        if self.listed is None and not len(self.core) and not self.extra.any():
            size = np.arange(min(space.max_terms, space.max_columns) + 1)
            return round(float(logsumexp(log_choose(self.p, size))) / np.log(2), 11)
        even = space._replace(log_odds=np.zeros(self.p), size_log_prior=np.zeros(self.p + 1))
        return round(RestrictedPrior(even, self.listed).log_total / np.log(2), 11)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One model, as indicators."""
        core = self._cores[0][rng.choice(len(self._sums.cores), size=1, p=self._sums.cores)]
        gamma, open_ = np.zeros(self.p, np.int8), np.zeros(len(self.leaves), bool)
        gamma[self.core] = core[0]
        for group, eligible in self._eligible(core):
            open_[group] = eligible
        signature = self._signatures(core)
        ahead, (size, extra) = self._backward(signature), signature[0, :2]
        for c, (_, more) in enumerate(self._classes[0]):
            weights = [
                weight.item() + ahead[c + 1][0, size + j, extra + j * int(more)]
                for j, weight, _, _ in self._moves(c, signature[:, c + 2])
                if size + j < self.last.shape[0] and extra + j * more < self.last.shape[1]
            ]
            j = rng.choice(len(weights), p=softmax(weights))
            gamma[rng.choice(self.leaves[open_ & (self._classes[1] == c)], j, replace=False)] = 1
            size, extra = size + j, extra + j * int(more)
        return gamma
