"""Scored enumeration: screen every model, refine where the mass is, and correct by sampling."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.selection.evidence import log_prior_of
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.data.errors import DataError
from bayesift.inference.jobs import progress, run_jobs
from bayesift.inference.selection import normalising
from bayesift.inference.selection.engines.glm_chains import GlmChainsEngine
from bayesift.inference.selection.engines.importance import Corrected, correct
from bayesift.inference.selection.engines.screening import SCREENING, Refined, refine, sampling_cost
from bayesift.inference.selection.posterior import Engine, Posterior, Remarks
from bayesift.inference.selection.scorers.glm import GlmScorer
from bayesift.inference.selection.states import Draws, Sample
from bayesift.inference.selection.tally import (
    States,
    log_sum,
    summarise,
    tally_draws,
    tally_states,
)
from bayesift.models.selection.glm import glm_target

#: The importance sample grows until an inclusion probability has this standard error, and the
#: coefficients this many effective draws. It has failed if it ends with thrice that error.
_ERROR, _ESS = 0.0015, 4000
# With a smaller share of effective draws, the ratios are too uneven for the error to be known.
_EFFICIENCY = 0.15
# The first sample is smaller where rows are many, since its ratios are then more even.
_PAIRS, _PAIRS_OF_MANY_ROWS, _MANY_ROWS, _MOST_PAIRS = 2**12, 2400, 400, 2**17
# When this method is asked for by name, it may take some minutes.
_MOST_OPERATIONS = 4e12
# Up to so many rows times columns, and 2 to the so many models, it needs no progress bar.
_QUICK_CELLS, _QUICK_MODELS = 20_000, 15


class Correction(NamedTuple):
    """What the importance sample gave, and how good it was."""

    #: By model of the posterior's sample. NaN where only the screen scored it.
    log_evidence: np.ndarray
    #: The greatest standard error of an inclusion probability.
    error: float
    #: The effective number of draws, and their number.
    ess: float
    draws: int

    @property
    def reliable(self) -> bool:
        return bool(self.error <= 3 * _ERROR and self.ess >= _EFFICIENCY * self.draws)


class LaplaceEngine(Engine[Correction]):
    """Only which of the importance sample's draws are kept depends on the seed."""

    method, record_type = "laplace", Correction

    @cached_property
    def evidence(self) -> LaplaceEvidence:
        return LaplaceEvidence(glm_target(self.problem))

    def run(self) -> Posterior:
        if (posterior := self._within(_MOST_OPERATIONS, persist=True)) is None:
            raise DataError(
                "Too many models hold some probability for method='laplace' to score them in "
                "minutes. Use method='mcmc', or lower max_size."
            )
        return posterior

    def attempt(self) -> Posterior | None:
        """The posterior, unless sampling would be the quicker, or the correction is unreliable."""
        listed = self.problem.listed is not None
        budget = _MOST_OPERATIONS if listed else sampling_cost(self.evidence)
        budget -= 0 if listed else SCREENING * 2**self.problem.restricted.log2_count
        posterior = self._within(budget, persist=False) if budget > 0 else None
        return posterior if posterior and self.record.reliable else None

    def _within(self, budget: float, persist: bool) -> Posterior | None:
        """None if scoring the models would take more than ``budget`` operations."""
        evidence, log2_count = self.evidence, self.problem.restricted.log2_count
        if not evidence.can_screen and 2**log2_count * evidence.cost(1) > budget:
            return None
        slow = evidence.target.columns.values.size > _QUICK_CELLS or log2_count > _QUICK_MODELS
        with progress("Scoring models", None, slow and self.options.shows_progress):
            refined = refine(evidence, budget, self.options.workers)
            return refined and self._posterior(refined, self._corrected(refined, persist))

    def _corrected(self, refined: Refined, persist: bool) -> Corrected:
        """Grow the importance sample. Unless it is to ``persist``, give up where that is slow."""
        log_weight = refined.log_evidence + log_prior_of(self.problem.space, refined.models)
        log_weight -= log_sum(log_weight)
        first = _PAIRS_OF_MANY_ROWS if self.problem.table.n_obs > _MANY_ROWS else _PAIRS
        pairs, wide_every = max(first, self.options.chains * self.options.draws * 3 // 5), 64
        workers = self.options.workers
        while True:
            found = correct(self.evidence, refined, log_weight, pairs, wide_every, workers)
            short = max((found.error / _ERROR) ** 2, _ESS / found.ess)
            hopeless = short * pairs > 4 * _MOST_PAIRS and not persist
            if not short > 1 or pairs >= _MOST_PAIRS or hopeless:
                return found
            # Wide draws tame uneven ratios, and where those are even they only add noise.
            wider = 32 if found.ess > 1.5 * pairs else 6 if found.ess > pairs / 2 else 2
            # Many more of them lower the error by themselves, so it is then measured again.
            growth = min(1.5 * short, 3) if 4 * wider < wide_every else 1.3 * short
            pairs, wide_every = min(int(pairs * max(growth, 2)), _MOST_PAIRS), wider

    def _posterior(self, refined: Refined, found: Corrected) -> Posterior:
        problem, options, models = self.problem, self.options, refined.models
        log_evidence, target = refined.log_evidence + found.log_correction, self.evidence.target
        known = np.where(refined.estimated, np.nan, log_evidence)
        self.record = Correction(known, found.error, found.ess, len(found.model))
        log_weight = log_evidence + log_prior_of(problem.space, models)
        log_total = log_sum(log_weight)
        log_weight -= log_total
        log_weight -= log_sum(log_weight)  # A huge total is rounded.

        # The corrected weights give the terms' probabilities, and the draws the coefficients.
        owners, no_columns = problem.column_owners, np.empty((len(models), 0), int)
        terms = tally_states(States(models, log_weight, no_columns, no_columns), owners).tally
        members, values, gaps = target.without_gaps(
            target.members(models[found.model]), found.theta
        )
        drawn = Draws(members, values, {})
        tally = tally_draws(problem, models[found.model], drawn, found.log_weight)
        top = models[np.argsort(-log_weight, kind="stable")]
        summaries = summarise(tally, owners, top, log_total, terms.inclusion())

        rng, count = np.random.default_rng(options.random_seed), options.chains * options.draws
        levels = (rng.permutation(count) + rng.random()) / count
        running = np.cumsum(np.exp(found.log_weight))
        kept = np.searchsorted(running, levels * running[-1])
        scalars = {"g": found.g[kept]}
        own = gaps[kept].T if target.n_gaps else [found.shape[kept]]
        scalars |= dict(zip(problem.family.parameter_names, own, strict=False))
        term_weight = np.exp(log_weight[:, None] - np.r_[summaries.log_in, np.inf][models])
        rows = found.model[kept].reshape(options.chains, -1)
        sample = Sample(models, np.exp(log_weight), term_weight, rows)
        draws = Draws(members[kept].astype(np.int32), drawn.values[kept], scalars)
        return Posterior(self, summaries, None, sample, draws)

    def scorer(self, posterior: Posterior) -> GlmScorer:
        return GlmScorer(posterior, self.evidence.target, self.evidence, self.record.log_evidence)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        options = replace(self.options, progressbar=False)
        return LaplaceEngine(self.problem.only(model), options).run()

    def log_chances_without(self, posterior: Posterior, terms: list[int]) -> np.ndarray:
        """The screen keeps few of the models without a sure term, so those are screened anew."""
        sample, best = posterior.sample, posterior.summaries.top[:1]
        if not self.evidence.can_screen or len(sample.models) == 2**posterior.p:
            return super().log_chances_without(posterior, terms)
        # Neither total has the importance sample's correction.
        log_weight = self.evidence.log_evidence(best) + log_prior_of(self.problem.space, best)
        total = log_weight[0] - np.log(sample.weight.max())
        return np.array(run_jobs(self._total_without, terms, self.options.workers)) - total

    def _total_without(self, term: int) -> float:
        space = normalising.barring(self.evidence.target.space, term)
        evidence = LaplaceEvidence(replace(self.evidence.target, space=space))
        if (found := refine(evidence, sampling_cost(evidence), 1)) is None:
            return GlmChainsEngine(self.problem, self.options).total_without(term)
        return float(log_sum(found.log_evidence + log_prior_of(space, found.models)))

    def remarks(self, posterior: Posterior) -> Remarks:
        description = (
            "Every model was scored, those that matter by Laplace's method with a correction by "
            "importance sampling."
        )
        warning = (
            "The posterior is too far from normal for Laplace's method to be corrected well: "
            f"{self.record.ess / self.record.draws:.0%} of its draws are effective, "
            "so inclusion probabilities may be off by a few hundredths. Use method='mcmc'."
        )
        return Remarks(description, [] if self.record.reliable else [warning])
