"""The Gaussian evidence when the rows' noise is σ²V, for a correlation matrix V(θ).

Whitened rows are independent, so that :class:`Evidence` scores them, g-prior included. It leaves
out the factors that all models share. With Z the whitened base columns, these are

    |V|^(−1/2) · |Z'Z|^(−1/2) · (A + B)^(−N/2)

and they depend on θ. The second is the flat prior's: it is absent when the base is under the
g-prior, and is (1 + v₀·1'V⁻¹1)^(−q/2) in the proper form.
"""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.base.row_data import NoiseStructure
from bayesift.custom_steps.selection.evidence import Evidence, log_prior_of
from bayesift.custom_steps.selection.regression import Form, Reduction, Regression

#: The regressions that are kept hold at most so many numbers, unless that is too few to keep.
_KEPT_CELLS, _FEWEST_KEPT = 2**25, 6
# Dropping fewer columns than this would gain less than the kept regressions are worth.
_FEWEST_DROPPED = 16
_SCORED_AT_ONCE = 2**16
_KEEPING = threading.Lock()


class CentredRows(NamedTuple):
    """The columns [1, X, y] less their ``origin``, each row times the root of its weight."""

    columns: np.ndarray
    origin: np.ndarray


def centred_rows(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> CentredRows:
    columns = np.empty((len(y), X.shape[1] + 2), order="F")
    columns[:, 0], columns[:, 1:-1], columns[:, -1] = 1.0, X, y
    origin = np.r_[0.0, columns[:, 1:].mean(axis=0)]
    columns -= origin
    if weights is not None:
        columns *= np.sqrt(weights)[:, None]
    return CentredRows(columns, origin)


class Whitened(NamedTuple):
    """The problem at one θ. Add ``log_factor``, which has θ's prior, to a model's log weight."""

    evidence: Evidence
    log_factor: float


class CorrelatedEvidence:
    """The joint weight of γ and θ, with everything else integrated out.

    ``evidence`` gives the priors, and its own regression is not used.
    """

    def __init__(
        self, evidence: Evidence, form: Form, noise: NoiseStructure, rows: CentredRows
    ) -> None:
        self.evidence, self.form, self.noise, self.rows = evidence, form, noise, rows
        self._whiten = noise.summarised(rows.columns)
        #: For each base and candidate column here, its number before any narrowing.
        self.columns = np.arange(len(form.order) + 1)
        self._kept: dict[bytes, Whitened] = {}

    @cached_property
    def room(self) -> int:
        """How many whitened problems are kept."""
        n, width = self.rows.columns.shape
        # A reduction leaves a triangle, and Python's objects weigh about a thousand numbers.
        return max(_KEPT_CELLS // (width * min(n, 2 * width) + 1000), _FEWEST_KEPT)

    def at(self, theta: np.ndarray) -> Whitened:
        """The whitened problem. Recent ones are kept, and threads may share them."""
        key = theta.tobytes()
        found = self._kept.get(key) or self._whitened(theta)
        with _KEEPING:
            self._kept.pop(key, None)
            self._kept[key] = found
            if len(self._kept) > self.room:
                del self._kept[next(iter(self._kept))]
        return found

    def _whitened(self, theta: np.ndarray) -> Whitened:
        values, origin = self.noise.constrain(theta), self.rows.origin
        rows = self._whiten(values)
        reduction = Reduction(rows[:, 1:-1], None, self.form, rows[:, 0].copy(), origin[1:-1])
        regression = reduction.regression(rows[:, -1], len(self.rows.columns), origin[-1])
        log_factor = self.noise.log_prior(theta) - self.noise.log_det(values) / 2
        log_factor += _log_shared(regression, self.form)
        return Whitened(self.evidence.responding(regression), log_factor)

    def log_weights(self, models: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The log of the joint density of θ and each model, up to one constant."""
        return self.log_weights_at(models, theta[None])[0]

    def log_weights_at(self, models: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        """The same for each row of ``thetas``: (thetas, models)."""
        parts, step = [], min(self.room, max(_SCORED_AT_ONCE // len(models), 1))
        for first in range(0, len(thetas), step):
            evidences, factors = zip(*map(self.at, thetas[first : first + step]), strict=True)
            logs = self.evidence.log_evidences(models, [e.regression for e in evidences])
            parts.append(logs + np.array(factors)[:, None])
        return np.concatenate(parts) + log_prior_of(self.evidence.space, models)

    def narrowed(self, models: np.ndarray) -> "CorrelatedEvidence":
        """The same for these models alone, at a cost that does not grow with the other columns."""
        form, evidence = self.form, self.evidence
        owner, q = np.repeat(np.arange(evidence.p), evidence.widths[:-1]), form.base
        kept = np.zeros(evidence.p + 1, bool)
        kept[models] = True
        kept[0] |= not kept[:-1].any()  # A reduction needs a candidate.
        if form.mean is not None:
            kept[owner[form.mean[1:][form.order[q - 1 :]] != 0]] = True
        columns = np.r_[np.arange(q), q + np.flatnonzero(kept[owner])]
        if len(self.columns) - len(columns) < _FEWEST_DROPPED:
            return self
        source = np.r_[0, form.order + 1][columns]
        taken = np.r_[source, -1]
        other = CorrelatedEvidence(
            evidence.narrowed(kept[:-1]),
            form._replace(
                order=np.arange(len(columns) - 1),
                mean=None if form.mean is None else form.mean[source],
            ),
            self.noise,
            CentredRows(self.rows.columns[:, taken], self.rows.origin[taken]),
        )
        other.columns = self.columns[columns]
        return other

    def redraw(self, theta: np.ndarray, model: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Move θ given one model, by slice sampling each of its entries."""
        narrow, theta = self.narrowed(model[None]), theta.astype(float)

        def log_density(axis: int, value: float) -> float:
            theta[axis] = value
            return float(narrow.log_weights(model[None], theta)[0])

        for axis in range(len(theta)):
            theta[axis] = _slice(partial(log_density, axis), theta[axis], rng)
        return theta


def _slice(log_density: Callable[[float], float], x: float, rng: np.random.Generator) -> float:
    """Neal's shrinkage procedure, from a bracket that is wide for a logit."""
    level = log_density(x) - rng.standard_exponential()
    low = x - 4 * rng.random()
    high = low + 4
    while log_density(proposal := rng.uniform(low, high)) < level:
        low, high = (proposal, high) if proposal < x else (low, proposal)
    return proposal


def _log_shared(r: Regression, form: Form) -> float:
    """The log of the last two factors of the module's formula, in the data's units."""
    total = -r.power * np.log(r.unit[0])
    if not r.informative:
        y = r.responses[1]
        total -= r.power / 2 * np.log(max(y @ y, r.floor) + r.extra_rss + r.extra_fit)
    if form.proper is not None:
        total -= form.base / 2 * np.log1p(form.proper[3] * r.base[0, 0] ** 2)
    elif not form.intercept_inside:
        pivots = np.abs(r.base.diagonal()) * r.unit[0] / r.unit[: form.base]
        total -= np.log(np.maximum(pivots, 1e-300)).sum()
    return float(total)
