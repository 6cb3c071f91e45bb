"""What enumeration or sampling found, as plain arrays in the kernels' numbering and units."""

from dataclasses import dataclass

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


def distinct(*lists: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct models of some lists, and for each list the rows that its models became."""
    width = max(1, *(models.shape[1] for models in lists))
    padded = [np.pad(m, [(0, 0), (0, width - m.shape[1])], constant_values=-1) for m in lists]
    # Big-endian bytes sort as the rows do, which keeps models with common terms together.
    rows = np.concatenate(padded).astype(">i4", order="C")
    _, first, row = np.unique(rows.view(f"V{4 * width}")[:, 0], True, True)
    return rows[first].astype(np.int32), np.split(row, np.cumsum([len(m) for m in lists])[:-1])
