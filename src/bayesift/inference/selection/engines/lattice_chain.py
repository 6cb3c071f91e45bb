"""A chain on γ and θ, in which θ keeps to the nodes of a quadrature.

That changes γ's posterior by less than 1e-4. The chains then come back to the same few whitened
problems, which are worked out once for them all.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from bayesift.custom_steps.selection.chain import GammaChain, Stretch
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.jobs import checkpoint
from bayesift.inference.selection.conditions import node_logs
from bayesift.inference.selection.engines.pooling import Batcher, Report
from bayesift.inference.selection.lattice import Index, Lattice

# θ moves once in so many draws: less often if it has one entry, which then moves freely.
_OFTEN, _SELDOM, _FEWEST_MOVES = 4, 16, 60
# A move chooses among so many nodes. One move in so many is to neighbours, as all are in tuning.
_TRIES, _LOCAL = 5, 4
_NODES_PER_AXIS = 10


@dataclass(frozen=True)
class LatticeRun:
    """What the chains of one run share."""

    joint: CorrelatedEvidence
    lattice: Lattice
    sampler: str
    listed: np.ndarray | None
    #: The first chains start at these models, as indicators, and the others at random.
    starts: list[np.ndarray]
    #: These multiply the rounds of γ in a draw, and the moves of θ.
    effort: int = 1
    haste: int = 1
    grams: dict[Index, np.ndarray | None] = field(default_factory=dict)

    @property
    def keeps_nodes(self) -> bool:
        """Whether there is room for the whitened problems that a chain will visit."""
        return bool(self.joint.room >= _NODES_PER_AXIS ** len(self.lattice.centre))


class LatticeBatch(NamedTuple):
    """One batch of draws."""

    reports: list[Report]
    #: (draws, axes)
    indices: np.ndarray
    gamma: np.ndarray
    spent: float


class LatticeChain:
    def __init__(self, run: LatticeRun, options: SamplerOptions, rng: np.random.Generator) -> None:
        self.run, self.rng, self.batcher, self.tune = run, rng, Batcher(options.draws), options.tune
        self.index = rng.integers(-1, 2, len(run.lattice.centre))
        every = min(_SELDOM if len(self.index) == 1 else _OFTEN, options.draws // _FEWEST_MOVES)
        self.every = max(every // run.haste, 1)
        self.products: dict[Index, Products] = {}
        self.tuned, self.moves = [self.index + 2, self.index - 2], 0
        self.chain = GammaChain(run.joint.evidence, run.sampler, run.listed, averages=True)
        self.chain.hint, self.chain.effort = np.mean(run.starts, axis=0), run.effort
        self._whiten()
        # A spawned generator knows its place among its siblings.
        number = rng.bit_generator.seed_seq.spawn_key[-1]  # type: ignore[attr-defined]
        self.gamma = run.starts[number] if number < len(run.starts) else self.chain.scatter(rng)
        self.due = self.every

    def advance(self, tuning: bool) -> LatticeBatch:
        reports: list[Report] = []
        indices = []
        while self.tune:
            self.tune -= len(self._draw(True, self.tune).models)
        while not reports or reports[-1].batch is None:
            index, made = self.index, self._draw(False, self.batcher.room)
            batch = self.batcher.add(made.inclusion, made.log_out, len(made.models))
            reports.append(Report(made.models, batch))
            indices += [index] * len(made.models)
        return LatticeBatch(reports, np.array(indices), self.gamma, self.chain.spent)

    def _draw(self, tuning: bool, most: int) -> Stretch:
        checkpoint()
        made = self.chain.run(self.gamma, self.rng, tuning, min(most, self.due))
        self.gamma, self.due = made.gamma, self.due - len(made.models)
        if not self.due:
            self._move(made.models[-1:], tuning)
            self._whiten()
            self.due = self.every
        return made

    def _move(self, model: np.ndarray, tuning: bool) -> None:
        """Along each axis, Gibbs sampling among this node and some others."""
        run, self.moves = self.run, self.moves + 1
        joint = run.joint if run.keeps_nodes else run.joint.narrowed(model)
        for axis in range(len(self.index)):
            local = tuning or self.moves % _LOCAL == 0
            places, log_odds = self._window(axis) if local else self._proposals(axis)
            nodes = np.repeat(self.index[None], len(places), axis=0)
            nodes[:, axis] = places
            logs = node_logs(joint, model, run.lattice, nodes)[:, 0] + log_odds
            self.index = nodes[np.argmax(logs + self.rng.gumbel(size=len(logs)))]
        if tuning:
            self.tuned.append(self.index)

    def _window(self, axis: int) -> tuple[np.ndarray, float]:
        """Consecutive nodes, placed at random round this one."""
        return self.index[axis] + np.arange(_TRIES) - self.rng.integers(_TRIES), 0.0

    def _proposals(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """This node and rounded logistic draws, with the importance weights that they carry."""
        seen = np.array(self.tuned[len(self.tuned) // 4 :])[:, axis]
        centre, scale = seen.mean(), 0.2 + 0.6 * seen.std()
        drawn = np.rint(self.rng.logistic(centre, scale, _TRIES + 1)).astype(int)
        drawn[0] = self.index[axis]
        places, counts = np.unique(drawn, return_counts=True)
        # F(b) − F(a) is F(b)·F(−a) times a constant, for b − a fixed.
        above, below = (places + 0.5 - centre) / scale, (centre - places + 0.5) / scale
        return places, np.log(counts) - log_expit(above) - log_expit(below)

    def _whiten(self) -> None:
        run, key = self.run, tuple(self.index.tolist())
        evidence = run.joint.at(run.lattice.theta(self.index)).evidence
        if not run.keeps_nodes:
            self.products = {k: v for k, v in self.products.items() if k == key}
        if key not in self.products:
            if key not in run.grams:
                wanted = run.keeps_nodes and run.listed is None
                run.grams[key] = whole_gram(evidence.regression.columns) if wanted else None
            self.products[key] = Products(evidence.regression, run.grams[key])
        products = self.products[key]
        self.chain.use(run.joint.evidence.responding(products.regression), products)
