"""The posterior under a noise structure, by sampling γ and θ in turn."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayesift.custom_steps.selection.chain import as_models
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.search import search
from bayesift.inference.chains import SamplerOptions, run_chains
from bayesift.inference.convergence import R_HAT_LIMIT
from bayesift.inference.selection import normalising as reweighing
from bayesift.inference.selection import sure
from bayesift.inference.selection.conditions import (
    CorrelatedSolution,
    check_noise_is_left,
    in_common_units,
)
from bayesift.inference.selection.engines import quadrature as exact
from bayesift.inference.selection.engines.drawn import Entries, pooled_findings
from bayesift.inference.selection.engines.lattice_chain import LatticeChain, LatticeRun
from bayesift.inference.selection.engines.pooling import Pooled, batch_lengths, pool
from bayesift.inference.selection.lattice import Lattice, fit_lattice
from bayesift.inference.selection.posterior import Solution
from bayesift.inference.selection.states import Draws, Findings
from bayesift.inference.selection.total import recaptured_total, recaptures
from bayesift.inference.selection.unexplained import Remarks, unexplained
from bayesift.models.selection.problem import Problem, pad, possible_models

_MOST_SEARCHES = 3
# Chains whose errors or R-hats are above these are run again with more rounds to a draw, and
# those whose θ has a smaller standard deviation than this, in steps, on a finer lattice,
_MCSE, _R_HAT, _LEAST_SPREAD = 0.02, 1.02, 0.6
# if they have this many draws in all, and while the next run would take less work than this.
_LEAST_DRAWS, _MOST_WORK, _MOST_RUNS = 400, 3e9, 4
# θ is made to move more often, up to so many times, while its R-hat is above this.
_THETA_R_HAT, _MOST_HASTE = 1.04, 16
# Repeat visits give the total weight if this share of the draws are such.
_RECAPTURED = 0.15


class SampledSolution(CorrelatedSolution):
    """``extras`` also holds each draw's node, in ``nodes``, and the ``r_hat`` of θ's entries."""

    def given(self, model: np.ndarray) -> Solution:
        return exact.within(self, model)

    @cached_property
    def draws(self) -> Draws:
        rng = np.random.default_rng([self.options.random_seed, 1])
        return self._draws_at(self.extras["nodes"], rng)

    @cached_property
    def log_total(self) -> float:
        """Where states seldom repeat, the total at the likeliest node over that one's share."""
        nodes, rows = self.extras["nodes"], self.sample.draws.ravel()
        if recaptures(nodes * len(self.sample.models) + rows) >= _RECAPTURED * len(rows):
            return float(self.findings.log_total)
        node = self.extras["weight"].argmax()
        evidence, log_factor = self.joint_evidence.at(self.thetas[node])
        sample = replace(self.sample, draws=rows[nodes == node][None])
        known, place = np.unique(sample.draws, return_inverse=True)
        at_node = recaptured_total(
            evidence.fit(sample.models[known], solve=False).log_weight, place
        )
        findings = replace(self.findings, log_total=np.array(at_node))
        total = reweighing.log_total(evidence, findings, sample, self.options) + log_factor
        volume = self.lattice.log_volume(self.extras["indices"][node])
        return float(total + volume - np.log(self.extras["weight"][node]))

    @cached_property
    def log_odds(self) -> np.ndarray:
        """Without a sure term θ may lie elsewhere, so each is barred from a sample of its own."""
        if self.problem.listed is not None:
            return exact.solve(self.problem, self.options, self.lattice.centre).log_odds
        return sure.log_odds(
            self.findings, self.log_total, self._total_without, self.options.workers
        )

    def _total_without(self, term: int) -> float:
        barred = self.problem.changed(space=sure.barring(self.problem.space, term))
        return solve(barred, self.sampler, self.options).log_total

    @cached_property
    def _unexplained(self) -> Remarks:
        if self.problem.listed is not None:
            return Remarks([], [])
        mode = self.thetas[self.extras["weight"].argmax()]
        return unexplained(self.joint_evidence.at(mode).evidence, self.sample)

    def warnings(self) -> list[str]:
        return self._unexplained.warnings

    def notes(self) -> list[str]:
        return self._unexplained.notes

    def unsettled(self) -> str | None:
        if (worst := self.extras["r_hat"].max()) <= R_HAT_LIMIT:
            return None
        name = self.problem.noise.names[self.extras["r_hat"].argmax()]
        return f"{name} (R-hat {min(worst, 99):.2f})"


def solve(problem: Problem, sampler: str, options: SamplerOptions) -> SampledSolution:
    joint = problem.correlated()
    lattice, pooled, places = _sample(problem, _first_run(problem, joint, sampler), options)
    flat = places.reshape(-1, places.shape[-1])
    keys = np.ravel_multi_index(tuple((flat - flat.min(axis=0)).T), np.ptp(flat, axis=0) + 1)
    _, first, nodes, counts = np.unique(keys, True, True, True)
    extras = {
        "lattice": np.array(lattice),
        "indices": flat[first],
        "weight": counts / len(flat),
        "nodes": nodes,
        "r_hat": _split_r_hat(places),
    }
    findings = _findings(problem, joint, pooled, extras)
    solution = SampledSolution(problem, "mcmc", sampler, options, findings, pooled.mixing, extras)
    return solution.knowing(sample=pooled.sample, joint_evidence=joint)


def _first_run(problem: Problem, joint: CorrelatedEvidence, sampler: str) -> LatticeRun:
    """An even lattice round the best θ of a good model, which is sought at the best θ so far."""
    listed, gamma = possible_models(problem), np.zeros(len(problem.free), np.int8)

    def lattice_for(models: np.ndarray, start: np.ndarray) -> Lattice:
        weights = partial(joint.narrowed(models).log_weights, models)
        lattice = fit_lattice(weights, start, coarse=True)[0]
        check_noise_is_left(problem, lattice.centre)
        return lattice._replace(reach=np.full(len(start), 1e3))

    lattice = lattice_for(
        pad([[]]) if listed is None else listed, np.zeros(len(problem.noise.names))
    )
    for _ in range(_MOST_SEARCHES if listed is None else 0):
        gamma, before = search(joint.at(lattice.centre).evidence, None), lattice
        lattice = lattice_for(as_models(gamma[None]), before.centre)
        if (np.abs(lattice.centre - before.centre) < 4 * lattice.step).all():
            break
    return LatticeRun(joint, lattice, sampler, listed, [gamma])


def _sample(
    problem: Problem, run: LatticeRun, options: SamplerOptions
) -> tuple[Lattice, Pooled, np.ndarray]:
    """Run chains until they agree, or until that would cost too much. θ is (chain, draw, axis)."""
    batches = replace(options, tune=0, draws=len(batch_lengths(options.draws)))
    for turn in range(_MOST_RUNS if options.chains * options.draws >= _LEAST_DRAWS else 1):
        seed, lattice = [options.random_seed, 5, turn], run.lattice
        chains = run_chains(partial(LatticeChain, run, options), replace(batches, random_seed=seed))
        pooled = pool([[report for step in chain for report in step.reports] for chain in chains])
        places = np.array([np.concatenate([step.indices for step in chain]) for chain in chains])
        middle, ends = lattice.theta(places.mean(axis=(0, 1))), [c[-1].gamma for c in chains]
        check_noise_is_left(problem, middle)
        agreed = pooled.mixing.mcse.max() <= _MCSE and pooled.mixing.r_hat.max() <= _R_HAT
        if (coarse := places.std(axis=(0, 1)) < _LEAST_SPREAD).any():
            run = replace(run, lattice=lattice._replace(centre=middle).halved(coarse), grams={})
        elif 4 * sum(chain[-1].spent for chain in chains) > _MOST_WORK:
            break
        elif _split_r_hat(places).max() > _THETA_R_HAT and run.haste < _MOST_HASTE:
            run = replace(run, starts=ends, haste=4 * run.haste)
        elif agreed or run.sampler == "gibbs":
            break
        else:
            run = replace(run, starts=ends, effort=4 * run.effort)
    return lattice, pooled, places


def _findings(
    problem: Problem, joint: CorrelatedEvidence, pooled: Pooled, extras: dict[str, np.ndarray]
) -> Findings:
    """A state of the chain is a model at a node, and its weight and moments are known."""
    sample, lattice, rows = pooled.sample, Lattice(*extras["lattice"]), pooled.sample.draws.ravel()
    states, state, visits = np.unique(
        extras["nodes"] * len(sample.models) + rows, False, True, True
    )
    node, row = np.divmod(states, len(sample.models))
    # The chains have left most nodes whitened already, if there was room.
    joint = joint if joint.room > len(extras["indices"]) else joint.narrowed(sample.models)
    log_weight, parts = np.empty(len(states)), []
    for j, index in enumerate(extras["indices"]):
        (evidence, log_factor), here = joint.at(lattice.theta(index)), node == j
        fits = evidence.fit(sample.models[row[here]])
        log_weight[here] = fits.log_weight + log_factor + lattice.log_volume(index)
        held, (means, variances) = fits.members >= 0, fits.moments()
        shift, ratio = in_common_units(problem, joint, evidence.regression)
        columns, weight = fits.members[held], visits[here][np.nonzero(held)[0]]
        means, variances = shift[columns] + ratio[columns] * means[held], variances[held]
        parts.append((joint.columns[columns], weight, means, ratio[columns] ** 2 * variances))
    rough = np.bincount(rows, (log_weight - np.log(extras["weight"][node]))[state])
    top = sample.models[np.argsort(-rough / np.bincount(rows), kind="stable")]
    entries = Entries(*map(np.concatenate, zip(*parts, strict=True)))
    return pooled_findings(problem, pooled, entries, top, recaptured_total(log_weight, state))


def _split_r_hat(places: np.ndarray) -> np.ndarray:
    """Of (chain, draw, axis), with the halves of each chain as chains."""
    half = places.shape[1] // 2
    if half < 2:
        return np.full(places.shape[2], np.inf)
    halves = np.concatenate([places[:, :half], places[:, -half:]])
    return np.sqrt(halves.var(axis=(0, 1)) / np.maximum(halves.var(axis=1).mean(axis=0), 1e-12))
