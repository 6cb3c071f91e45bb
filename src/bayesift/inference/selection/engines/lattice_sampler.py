"""A chain on γ and θ, in which θ keeps to the nodes of a quadrature.

That changes γ's posterior by less than 1e-4. The chains then come back to the same few whitened
problems, which are worked out once for them all.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import log_expit

from bayesift.custom_steps.selection.chain import GammaChain, Stretch
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.convergence import split_r_hat
from bayesift.inference.selection.engines.sampling import ModelRun, Sampler
from bayesift.inference.selection.lattice import Index, Lattice
from bayesift.inference.selection.scorers.correlated import check_noise_is_left, node_logs
from bayesift.models.selection.problem import Problem

# θ moves once in so many draws: less often if it has one entry, which then moves freely.
_OFTEN, _SELDOM, _FEWEST_MOVES = 4, 16, 60
# A move chooses among so many nodes. One move in so many is to neighbours, as all are in tuning.
_TRIES, _LOCAL = 5, 4
_NODES_PER_AXIS = 10
# Where θ's standard deviation is less than this, in steps, the lattice is made finer.
_LEAST_SPREAD = 0.6
# θ is made to move more often, up to so many times, while its R-hat is above this.
_THETA_R_HAT, _MOST_THETA_UPDATES = 1.04, 16


@dataclass(frozen=True)
class LatticeSampler(Sampler[np.ndarray]):
    """It keeps each draw's place on the lattice."""

    most_work = 3e9
    problem: Problem
    joint: CorrelatedEvidence
    lattice: Lattice
    name: str
    listed: np.ndarray | None
    #: What the moves of θ in a draw are multiplied by.
    theta_updates: int = 1
    grams: dict[Index, np.ndarray | None] = field(default_factory=dict)

    @property
    def keeps_nodes(self) -> bool:
        """Whether there is room for the whitened problems that a chain will visit."""
        return bool(self.joint.room >= _NODES_PER_AXIS ** len(self.lattice.centre))

    def chain(
        self, start: np.ndarray | None, options: SamplerOptions, rng: np.random.Generator
    ) -> "LatticeChain":
        return LatticeChain(self, start, options.draws, rng)

    def repaired(self, run: ModelRun[np.ndarray]) -> Self | None:
        """Refine a lattice that is too coarse for θ, or move θ more often if it mixes slowly."""
        places = places_of(run)
        middle = self.lattice.theta(places.mean(axis=(0, 1)))
        check_noise_is_left(self.problem, middle)
        discrete = self.lattice.discrete
        if (coarse := (places.std(axis=(0, 1)) < _LEAST_SPREAD) & ~discrete).any():
            middle = np.where(discrete, middle.round(), middle)
            finer = self.lattice._replace(centre=middle).halved(coarse)
            return replace(self, lattice=finer, grams={})
        affordable = run.allowance >= 4 and self.theta_updates < _MOST_THETA_UPDATES
        if affordable and theta_r_hat(places).max(initial=1) > _THETA_R_HAT:
            return replace(self, starts=run.ends, theta_updates=4 * self.theta_updates)
        return None


def places_of(run: ModelRun[np.ndarray]) -> np.ndarray:
    """Each draw's place on the lattice, (chain, draw, axis)."""
    return np.array([np.concatenate(chain) for chain in run.kept])


def theta_r_hat(places: np.ndarray) -> np.ndarray:
    """The split R-hat along each axis of the lattice."""
    if (half := places.shape[1] // 2) < 2:
        return np.full(places.shape[2], np.inf)
    halves = np.concatenate([places[:, :half], places[:, -half:]])
    return split_r_hat(halves.mean(axis=1), halves.var(axis=1))


class LatticeChain:
    """Draws γ at the present node, and now and then moves to another."""

    def __init__(
        self,
        sampler: LatticeSampler,
        start: np.ndarray | None,
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self.sampler, self.rng = sampler, rng
        self.index = rng.integers(-1, 2, len(sampler.lattice.centre))
        every = min(_SELDOM if len(self.index) <= 1 else _OFTEN, draws // _FEWEST_MOVES)
        self.every = self.due = max(every // sampler.theta_updates, 1)
        self.products: dict[Index, Products] = {}
        self.tuned, self.moves = [self.index + 2, self.index - 2], 0
        self.chain = GammaChain(sampler.joint.evidence, sampler.name, sampler.listed, averages=True)
        self.chain.hint, self.chain.updates = sampler.hint, sampler.updates
        self._whiten()
        self.gamma = self.chain.scatter(rng) if start is None else start

    @property
    def spent(self) -> float:
        return self.chain.spent

    def run(self, tuning: bool, most: int) -> tuple[Stretch, np.ndarray]:
        made = self.chain.run(self.gamma, self.rng, tuning, min(most, self.due))
        places = np.tile(self.index, (len(made.models), 1))
        self.gamma, self.due = made.gamma, self.due - len(made.models)
        if not self.due:
            self._move(made.models[-1:], tuning)
            self._whiten()
            self.due = self.every
        return made, places

    def _move(self, model: np.ndarray, tuning: bool) -> None:
        """Along each axis, a choice among this node and some others."""
        sampler, self.moves = self.sampler, self.moves + 1
        joint = sampler.joint if sampler.keeps_nodes else sampler.joint.narrowed(model)
        for axis in range(len(self.index)):
            local = tuning or self.moves % _LOCAL == 0
            places, log_odds = self._window(axis) if local else self._proposals(axis)
            nodes = np.repeat(self.index[None], len(places), axis=0)
            nodes[:, axis] = places
            logs = node_logs(joint, model, sampler.lattice, nodes)[:, 0] + log_odds
            self.index = nodes[_across(logs, np.searchsorted(places, self.index[axis]), self.rng)]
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
        sampler, key = self.sampler, tuple(self.index.tolist())
        evidence = sampler.joint.at(sampler.lattice.theta(self.index)).evidence
        if not sampler.keeps_nodes:
            self.products = {k: v for k, v in self.products.items() if k == key}
        if key not in self.products:
            if key not in sampler.grams:
                wanted = sampler.keeps_nodes and sampler.listed is None
                sampler.grams[key] = whole_gram(evidence.regression.columns) if wanted else None
            self.products[key] = Products(evidence.regression, sampler.grams[key])
        products = self.products[key]
        self.chain.use(sampler.joint.evidence.responding(products.regression), products)


def _across(logs: np.ndarray, present: np.intp, rng: np.random.Generator) -> int:
    """Another draw from these weights, about half way round their distribution function.

    A rotation leaves the weights invariant, as a fresh draw does, and is less likely to stay put.
    """
    chances = np.exp(logs - logs.max())
    ends, (within, turn) = np.cumsum(chances), rng.random(2)
    level = ends[present] - within * chances[present] + (0.25 + turn / 2) * ends[-1]
    return int(np.searchsorted(ends[:-1], level % ends[-1], side="right"))
