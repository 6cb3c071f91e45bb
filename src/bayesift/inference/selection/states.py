"""The arrays that describe a selection's posterior, in the kernels' numbering.

A *model* is a row of sorted numbers of free terms, padded with −1. *Columns* are numbered as the
kernels have them: the intercept, then the columns of X in ``Form.order``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Inclusion(NamedTuple):
    """The posterior of the terms. See :class:`Summaries`."""

    log_in: np.ndarray
    log_out: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class Summaries:
    """Sums over the posterior's states. Moments are in the units of the problem's regression."""

    #: By term, the log probability of being in and of being out.
    log_in: np.ndarray
    log_out: np.ndarray
    #: The probability of each number of terms.
    sizes: np.ndarray
    #: By column: the weight of the models that hold it and that do not, and its moments in the
    #: former. Where models are drawn, these are the draws' weights, so that the means predict as
    #: the draws do.
    present: np.ndarray
    absent: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    #: The best models, best first, and the log of the sum of prior times evidence.
    top: np.ndarray
    log_total: np.ndarray
    #: A bound on the probability of the models that were left out of an enumeration's sums.
    skipped: np.ndarray = field(default_factory=lambda: np.zeros(()))


@dataclass(frozen=True)
class Sample:
    """Distinct models that stand for the whole posterior, for intervals and draws."""

    models: np.ndarray
    weight: np.ndarray
    #: Beside each term of ``models``: that model's weight given that the term is in.
    term_weight: np.ndarray
    #: (chain, draw): rows of ``models``.
    draws: np.ndarray

    @property
    def drawn_models(self) -> np.ndarray:
        """The model of each draw, chain after chain."""
        return self.models[self.draws.ravel()]

    @property
    def ranked_models(self) -> np.ndarray:
        """The models, the heaviest first."""
        return self.models[np.argsort(-self.weight, kind="stable")]

    @property
    def heaviest_weight(self) -> np.ndarray:
        """By model, the most that it weighs overall or given one of its terms."""
        return np.maximum(self.weight, self.term_weight.max(axis=1, initial=0))

    def take(self, kept: np.ndarray) -> "Sample":
        """Some of the models, without the draws."""
        return Sample(self.models[kept], self.weight[kept], self.term_weight[kept], self.draws[:0])

    def frequency(self, models: np.ndarray) -> np.ndarray:
        """The weight of each of some models, which for chains is its share of the draws."""
        known, (visited, asked) = distinct(self.models, models)
        return np.bincount(visited, self.weight, len(known))[asked]

    def draws_of(self, model: np.ndarray) -> np.ndarray:
        """The numbers of the draws that fell on a model, counted chain after chain."""
        _, (visited, asked) = distinct(self.models, model[None])
        return np.flatnonzero(visited[self.draws.ravel()] == asked[0])


@dataclass(frozen=True)
class Mixing:
    """By term, how well the chains know its inclusion probability."""

    frequency: np.ndarray
    mcse: np.ndarray
    r_hat: np.ndarray
    ess: np.ndarray


@dataclass(frozen=True)
class Draws:
    """All but γ, in the data's units, a row for each of ``Sample.draws``, chain after chain."""

    #: The columns of each draw's model, padded with −1, and their coefficients, padded with 0. The
    #: first is the intercept of the columns as given, not centred.
    members: np.ndarray
    values: np.ndarray
    #: By their names in ``idata``: ``sigma``, ``g``, ``nu``, ``r``, ``rho``, ``tau``, ``phi``, ...
    scalars: dict[str, np.ndarray]
    #: (draws, levels): the effects of all groupings, end to end, where η includes them.
    effects: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: "Sequence[Draws]") -> "Draws":
        """The draws of some parts, one after another."""
        ends = np.cumsum([len(part.members) for part in parts])
        width = max(part.members.shape[1] for part in parts)
        members, values = np.full((ends[-1], width), -1, np.int32), np.zeros((ends[-1], width))
        for part, end in zip(parts, ends.tolist(), strict=True):
            place = slice(end - len(part.members), end), slice(part.members.shape[1])
            members[place], values[place] = part.members, part.values
        scalars = {k: np.concatenate([p.scalars[k] for p in parts]) for k in parts[0].scalars}
        effects = [part.effects for part in parts if part.effects is not None]
        return cls(members, values, scalars, np.concatenate(effects) if effects else None)

    def take(self, rows: np.ndarray) -> "Draws":
        """Some of the draws, by number."""
        scalars = {name: values[rows] for name, values in self.scalars.items()}
        effects = None if self.effects is None else self.effects[rows]
        return Draws(self.members[rows], self.values[rows], scalars, effects)


class ModelScores(NamedTuple):
    """An entry for each of some models."""

    #: On the scale of ``Summaries.log_total``, and −inf for a model that cannot be fitted.
    log_evidence: np.ndarray
    log_prior: np.ndarray
    #: The share of the sum of squares, or of the deviance, that the model's free terms explain.
    r2: np.ndarray

    @property
    def log_weight(self) -> np.ndarray:
        return self.log_evidence + self.log_prior


def distinct(*lists: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct models of some lists, and for each list the rows that its models became."""
    width = max(1, *(models.shape[1] for models in lists))
    padded = [np.pad(m, [(0, 0), (0, width - m.shape[1])], constant_values=-1) for m in lists]
    # Big-endian bytes sort as the rows do, which keeps models with common terms together.
    rows = np.concatenate(padded).astype(">i4", order="C")
    _, first, row = np.unique(rows.view(f"V{4 * width}")[:, 0], True, True)
    return rows[first].astype(np.int32), np.split(row, np.cumsum([len(m) for m in lists])[:-1])
