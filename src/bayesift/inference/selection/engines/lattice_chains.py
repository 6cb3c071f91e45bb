"""The posterior under a noise structure, by sampling γ and θ in turn."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.chain import as_models
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence
from bayesift.custom_steps.selection.products import whole_gram
from bayesift.custom_steps.selection.search import search
from bayesift.inference.jobs import run_jobs
from bayesift.inference.selection import normalising
from bayesift.inference.selection.conditions import Condition, mix_tallies
from bayesift.inference.selection.engines.lattice_sampler import (
    LatticeSampler,
    places_of,
    theta_r_hat,
)
from bayesift.inference.selection.engines.pooling import Pooled
from bayesift.inference.selection.engines.quadrature import QuadratureEngine, within
from bayesift.inference.selection.engines.sampling import sample_models
from bayesift.inference.selection.lattice import Lattice, fit_lattice
from bayesift.inference.selection.posterior import Engine, Posterior, Remarks
from bayesift.inference.selection.scorers.correlated import CorrelatedScorer, check_noise_is_left
from bayesift.inference.selection.states import Draws, Sample, Summaries
from bayesift.inference.selection.tally import summarise, tally_fits
from bayesift.inference.selection.unexplained import unexplained
from bayesift.models.selection.problem import pad, possible_models

_MOST_SEARCHES = 3


class VisitedNodes(NamedTuple):
    """A lattice as an array, the nodes that were visited, and each one's share of the draws."""

    lattice: np.ndarray
    indices: np.ndarray
    weight: np.ndarray
    #: By draw, its row of ``indices``.
    nodes: np.ndarray
    #: By entry of θ.
    r_hat: np.ndarray


class LatticeChainsEngine(Engine[VisitedNodes]):
    method, record_type = "mcmc", VisitedNodes

    @cached_property
    def joint(self) -> CorrelatedEvidence:
        return self.problem.correlated()

    @property
    def _lattice(self) -> Lattice:
        return Lattice(*self.record.lattice)

    def run(self) -> Posterior:
        run = sample_models(self._first_sampler(), self.options)
        assert isinstance(run.sampler, LatticeSampler)
        lattice, places = run.sampler.lattice, places_of(run)
        check_noise_is_left(self.problem, lattice.theta(places.mean(axis=(0, 1))))
        flat = np.concatenate(places)
        indices, nodes, counts = np.unique(flat, False, True, True, axis=0)
        weight, r_hat = counts / len(flat), theta_r_hat(places)
        self.record = VisitedNodes(np.array(lattice), indices, weight, nodes.ravel(), r_hat)
        return Posterior(self, self._summaries(run.pooled), run.pooled.mixing, run.pooled.sample)

    def _first_sampler(self) -> LatticeSampler:
        """An even lattice round the best θ of a good model, sought at the best θ so far."""
        problem, joint = self.problem, self.joint
        listed, gamma = possible_models(problem), np.zeros(len(problem.free), np.int8)

        def lattice_for(models: np.ndarray, start: np.ndarray) -> Lattice:
            weights = partial(joint.narrowed(models).log_weights, models)
            lattice = fit_lattice(weights, start, problem.noise.discrete, coarse=True)[0]
            check_noise_is_left(problem, lattice.centre)
            return lattice._replace(reach=np.where(lattice.discrete, lattice.reach, 1e3))

        origin = np.zeros(len(problem.noise.names))
        lattice = lattice_for(pad([[]]) if listed is None else listed, origin)
        for _ in range(_MOST_SEARCHES if listed is None else 0):
            evidence, before = joint.at(lattice.centre).evidence, lattice
            gamma = search(evidence, whole_gram(evidence.regression.columns))
            lattice = lattice_for(as_models(gamma[None]), before.centre)
            if (np.abs(lattice.centre - before.centre) < 4 * lattice.step).all():
                break
        return LatticeSampler(
            problem,
            joint,
            lattice,
            self.sampler,
            listed,
            starts=[gamma],
            hint=gamma.astype(float),
            extends=self.sampler != "gibbs",
        )

    def _summaries(self, pooled: Pooled) -> Summaries:
        """A state of the chain is a model at a node, and its weight and moments are known."""
        sample, lattice, record = pooled.sample, self._lattice, self.record
        rows = sample.draws.ravel()
        states, state, visits = np.unique(self._states(sample), False, True, True)
        node, row = np.divmod(states, len(sample.models))
        # The chains have left most nodes whitened already, if there was room.
        roomy = self.joint.room > len(record.indices)
        joint = self.joint if roomy else self.joint.narrowed(sample.models)
        log_weight, parts = np.empty(len(states)), []
        for j, index in enumerate(record.indices):
            (evidence, log_factor), here = joint.at(lattice.theta(index)), node == j
            fits = evidence.fit(models := sample.models[row[here]])
            log_weight[here] = fits.log_weight + log_factor + lattice.log_volume(index)
            tally = tally_fits(evidence, models, fits, np.log(visits[here])).tally
            parts.append((Condition.of(self.problem, evidence, joint.columns), tally))
        rough = np.bincount(rows, (log_weight - np.log(record.weight[node]))[state])
        top = sample.models[np.argsort(-rough / np.bincount(rows), kind="stable")]
        owners, total = self.problem.column_owners, normalising.recaptured_total(log_weight, state)
        return summarise(mix_tallies(owners, parts), owners, top, total, pooled.inclusion)

    def _states(self, sample: Sample) -> np.ndarray:
        """A number for each draw's model and node together."""
        return self.record.nodes * len(sample.models) + sample.draws.ravel()

    def scorer(self, posterior: Posterior) -> CorrelatedScorer:
        indices, weight = self.record.indices, self.record.weight
        return CorrelatedScorer(self.problem, self.joint, self._lattice, indices, weight, True)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        return within(self, model, self._lattice)

    def draws(self, posterior: Posterior) -> Draws:
        seed, nodes = self.options.random_seed, self.record.nodes
        return self.scorer(posterior).draws(posterior.sample, seed, nodes)

    def log_total(self, posterior: Posterior) -> float:
        """Where states seldom repeat, the total at the likeliest node over that one's share."""
        sample, record = posterior.sample, self.record
        if normalising.repeats_enough(self._states(sample)):
            return super().log_total(posterior)
        node = record.weight.argmax()
        evidence, log_factor = self.joint.at(self._lattice.theta(record.indices[node]))
        there = replace(sample, draws=sample.draws.ravel()[record.nodes == node][None])
        if normalising.repeats_enough(there.draws):
            known, place = np.unique(there.draws, return_inverse=True)
            log_weight = evidence.fit(sample.models[known], solve=False).log_weight
            total = normalising.recaptured_total(log_weight, place)
        else:
            best = posterior.summaries.top[0]
            total = normalising.ladder_total(evidence, best, there, self.options)
        volume = self._lattice.log_volume(record.indices[node])
        return float(total + log_factor + volume - np.log(record.weight[node]))

    def log_odds(self, posterior: Posterior) -> np.ndarray:
        if self.problem.listed is None:
            return super().log_odds(posterior)
        return QuadratureEngine(self.problem, self.options).run(self._lattice.centre).log_odds

    def log_chances_without(self, posterior: Posterior, terms: list[int]) -> np.ndarray:
        """Without a sure term θ may lie elsewhere, so each is barred from chains of its own."""
        totals = run_jobs(self._total_without, terms, self.options.workers)
        return np.array(totals) - posterior.log_total

    def _total_without(self, term: int) -> float:
        barred = self.problem.changed(space=normalising.barring(self.problem.space, term))
        return LatticeChainsEngine(barred, self.options, self.sampler).run().log_total

    def parameter_r_hats(self, posterior: Posterior) -> dict[str, float]:
        return dict(zip(self.problem.noise.names, self.record.r_hat, strict=True))

    def remarks(self, posterior: Posterior) -> Remarks:
        if self.problem.listed is not None:
            return Remarks()
        evidence = self.joint.at(self.scorer(posterior).mode_theta).evidence
        return unexplained(evidence, posterior.sample)
