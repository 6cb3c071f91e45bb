"""The exact posterior of a response that is not Gaussian, by sampling."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.selection.glm import newton
from bayesift.custom_steps.selection.chain import Stretch, as_models
from bayesift.custom_steps.selection.evidence import Evidence, log_prior_of
from bayesift.custom_steps.selection.glm.chain import GlmChain
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.custom_steps.selection.products import whole_gram
from bayesift.custom_steps.selection.regression import Reduction
from bayesift.custom_steps.selection.search import search
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.convergence import convergence
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection import normalising
from bayesift.inference.selection.engines.sampling import Sampler, sample_models
from bayesift.inference.selection.posterior import Engine, Posterior
from bayesift.inference.selection.scorers.glm import (
    GlmScorer,
    has_laplace,
    laplace_evidence,
    mean_columns,
)
from bayesift.inference.selection.states import Draws, Sample
from bayesift.inference.selection.tally import log_sum, summarise, tally_draws
from bayesift.models.selection.glm import glm_target
from bayesift.models.selection.problem import Problem, pad, possible_models

# Operations spent on scoring the visited models, about a tenth of a second, and the fewest scored.
_SCORING, _FEWEST_SCORED = 1.5e9, 32


class GlmDraw(NamedTuple):
    """One draw: its columns, their coefficients in the kernels' units, and the other parameters."""

    members: np.ndarray
    theta: np.ndarray
    values: dict[str, float | np.ndarray]


@dataclass(frozen=True)
class _GlmSampler(Sampler[list[GlmDraw]]):
    most_work = 1e10
    target: GlmTarget

    def chain(
        self, start: np.ndarray | None, options: SamplerOptions, rng: np.random.Generator
    ) -> "GlmSweeps":
        return GlmSweeps(GlmChain(self.target, rng, start), self.updates)


class GlmSweeps:
    """A draw is ``updates`` sweeps."""

    def __init__(self, chain: GlmChain, updates: int) -> None:
        self._chain, self._updates, self.spent = chain, updates, 0.0

    def run(self, tuning: bool, most: int) -> tuple[Stretch, list[GlmDraw]]:
        chain, gammas, kept = self._chain, [], []
        sweeps = 1 if tuning else self._updates
        for _ in range(most):
            for _ in range(sweeps):
                checkpoint()
                chain.advance(tuning)
            self.spent += sweeps * chain.work
            gammas.append(chain.gamma.copy())
            kept.append(GlmDraw(*chain.active(), chain.values()))
        (inclusion, log_out), count = chain.take_sums(), most * sweeps
        models = as_models(np.array(gammas))
        return Stretch(gammas[-1], models, inclusion / count, log_out - np.log(count)), kept


class ParameterRHats(NamedTuple):
    #: By name in ``draws.scalars``, in order of name, and then for the mean of η.
    r_hat: np.ndarray


class GlmChainsEngine(Engine[ParameterRHats]):
    """Single models are scored by Laplace's method where it applies, and otherwise by visits."""

    method, record_type = "mcmc", ParameterRHats

    @cached_property
    def target(self) -> GlmTarget:
        return glm_target(self.problem)

    @cached_property
    def evidence(self) -> LaplaceEvidence | None:
        return LaplaceEvidence(self.target) if has_laplace(self.problem) else None

    def run(self) -> Posterior:
        target, owners = self.target, self.problem.column_owners
        starts = [searched(self.problem, target)] if target.listed is None else []
        sampler = _GlmSampler(target, starts=starts, hint=np.zeros(target.p))
        run = sample_models(sampler, self.options)
        sample, inclusion, mixing = run.pooled
        kept = [draw for chain in run.kept for stretch in chain for draw in stretch]
        draws, level = glm_draws(target, kept)
        scalars = [draws.scalars[name] for name in sorted(draws.scalars)]
        watched = [np.log(x) if x.min() > 0 else x for x in scalars] + [level]
        by_chain = np.stack(watched, -1).reshape(*sample.draws.shape, -1)
        self.record = ParameterRHats(convergence(by_chain).r_hat)
        top, log_total = sample.ranked_models, 0.0
        if self.evidence:
            top, log_total = _scored(self.evidence, sample, self.options.workers)
        tally = tally_draws(self.problem, sample.drawn_models, draws)
        summaries = summarise(tally, owners, top, log_total, inclusion)
        return Posterior(self, summaries, mixing, sample, draws)

    def scorer(self, posterior: Posterior) -> GlmScorer:
        return GlmScorer(posterior, self.target, self.evidence)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        options = replace(self.options, progressbar=False)
        return GlmChainsEngine(self.problem.only(model), options).run()

    def log_chances_without(self, posterior: Posterior, terms: list[int]) -> np.ndarray:
        totals = run_jobs(self.total_without, terms, self.options.workers)
        return np.array(totals) - self._anchored_total(posterior)

    def total_without(self, term: int) -> float:
        """The log weight of the models that lack a term, from chains that bar it."""
        problem = self.problem
        if (listed := possible_models(problem)) is None:
            problem = problem.changed(space=normalising.barring(problem.space, term))
        elif len(listed := listed[(listed != term).all(axis=1)]):
            problem = problem.changed(listed=listed)
        else:
            return -np.inf
        barred = GlmChainsEngine(problem, replace(self.options, progressbar=False))
        return barred._anchored_total(barred.run())

    def _anchored_total(self, posterior: Posterior) -> float:
        """The log weight of all models, as that of one model over its probability."""
        model, log_share = normalising.anchor(posterior.sample, posterior.summaries)
        if self.evidence:
            log_evidence = laplace_evidence(self.evidence, model[None], 1)[0]
        else:
            # SciPy's optimisers take a tenth of a second to import, and no fit needs them.
            from bayesift.custom_steps.selection.glm.marginal import log_marginal

            there, scalars = posterior.sample.draws_of(model), posterior.draws.scalars
            typical = {name: np.median(values[there]) for name, values in scalars.items()}
            log_evidence = log_marginal(self.target, model, typical)
        return float(log_evidence + log_prior_of(self.target.space, model[None])[0] - log_share)

    def parameter_r_hats(self, posterior: Posterior) -> dict[str, float]:
        names = [*sorted(posterior.draws.scalars), "the intercept"]
        return dict(zip(names, self.record.r_hat, strict=True))


def searched(problem: Problem, target: GlmTarget) -> np.ndarray:
    """The best model that the Gaussian search finds for the empty model's Pearson residuals."""
    response = target.response([parameter.start for parameter in target.family.parameters])
    point = target.mode(np.arange(target.q), response, target.offset, 1.0).point
    residuals = point[newton.GRADIENT] / np.sqrt(np.maximum(point[newton.WEIGHT], 1e-300))
    regression = Reduction(problem.contrasts, None, problem.form).regression(
        residuals, len(residuals)
    )
    evidence = Evidence(problem.prior, regression, problem.space, plain=True)
    return search(evidence, whole_gram(regression.columns))


def glm_draws(target: GlmTarget, kept: list[GlmDraw]) -> tuple[Draws, np.ndarray]:
    """The draws, and the coefficient of the ones in each."""
    members = pad([draw.members for draw in kept])
    theta = np.zeros(members.shape)
    theta[members >= 0] = np.concatenate([draw.theta for draw in kept])
    scalars = {name: np.array([draw.values[name] for draw in kept]) for name in kept[0].values}
    effects = scalars.pop("effects", None)
    return Draws(members, target.in_data_units(members, theta), scalars, effects), theta[:, 0]


def _scored(evidence: LaplaceEvidence, sample: Sample, workers: int) -> tuple[np.ndarray, float]:
    """The most visited models in order of weight, and the log of the total weight of all models."""
    target, models = evidence.target, sample.models
    count = max(int(_SCORING / evidence.cost(mean_columns(target, models))) // 2, _FEWEST_SCORED)
    first, second = np.array_split(sample.draws.ravel(), 2)
    visits = np.bincount(first, minlength=len(models))
    chosen = np.argsort(-visits, kind="stable")[: min(count, np.count_nonzero(visits))]
    rows = np.union1d(chosen, np.argsort(-sample.weight, kind="stable")[:count])
    log_weight = laplace_evidence(evidence, models[rows], workers)
    log_weight += log_prior_of(target.space, models[rows])
    # Capture and recapture, with only the models that the first half visited most as the captured.
    share = max(int(np.isin(second, chosen).sum()), 1) / max(len(second), 1)
    log_total = max(log_sum(log_weight[np.isin(rows, chosen)]) - np.log(share), log_sum(log_weight))
    return models[rows[np.argsort(-log_weight, kind="stable")]], float(log_total)
