"""What enumeration or sampling found, as plain arrays in the kernels' numbering.

A *model* is a row of sorted numbers of free terms, padded with −1. *Columns* are numbered as the
kernels have them: the intercept, then the columns of X in ``Form.order``.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Findings:
    #: By term, the log probability of being in and of being out.
    log_in: np.ndarray
    log_out: np.ndarray
    #: The probability of each number of terms.
    sizes: np.ndarray
    #: By column: the weight of the models that hold it and that do not, and its moments in the
    #: former. The weights of a sampled fit are visit frequencies, as its predictions' are.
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


class ModelScores(NamedTuple):
    """An entry for each of some models."""

    #: On the scale of ``Findings.log_total``, and −inf for a model that cannot be fitted.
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
