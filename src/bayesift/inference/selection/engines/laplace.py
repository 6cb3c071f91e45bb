"""Scored enumeration: screen every model, refine where the mass is, and correct by sampling."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesift.custom_steps.selection.evidence import log_prior_of
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection import sure
from bayesift.inference.selection.engines.glm_chains import total_without
from bayesift.inference.selection.engines.importance import Corrected, correct
from bayesift.inference.selection.engines.screening import Refined, refine, sampling_cost
from bayesift.inference.selection.posterior import Solution
from bayesift.inference.selection.scorers import GlmSolution
from bayesift.inference.selection.states import Draws, Findings, Sample, distinct
from bayesift.inference.selection.tally import log_by_term, log_sum
from bayesift.models.selection.glm import glm_target
from bayesift.models.selection.problem import Problem

#: The importance sample grows until an inclusion probability has this standard error, and the
#: coefficients this many effective draws. It has failed if it ends with thrice that error.
_ERROR, _ESS = 0.0015, 4000
# With a smaller share of effective draws, the ratios are too uneven for the error to be known.
_EFFICIENCY = 0.15
_PAIRS, _MOST_PAIRS = 2**12, 2**17


class LaplaceSolution(GlmSolution):
    """``extras`` has the evidence of the refined ``sample.models``, and the sample's quality."""

    @cached_property
    def evidence(self) -> LaplaceEvidence:
        return LaplaceEvidence(self.target)

    @property
    def reliable(self) -> bool:
        error, ess, draws = (self.extras[name] for name in ("error", "ess", "draws"))
        return bool(error <= 3 * _ERROR and ess >= _EFFICIENCY * draws)

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        known, (refined, asked) = distinct(self.sample.models, models)
        found = np.full(len(known), np.nan)
        found[refined] = self.extras["log_evidence"]
        if len(new := np.flatnonzero(np.isnan(found))):
            found[new] = self.evidence.log_evidence(known[new])
        return found[asked]

    @cached_property
    def log_odds(self) -> np.ndarray:
        """The screen keeps few of the models without a sure term, so those are screened anew."""
        findings, best = self.findings, self.findings.top[:1]
        if not self.evidence.can_screen or len(self.sample.models) == 2**self.p:
            return findings.log_in - findings.log_out
        # Neither total has the importance sample's correction.
        log_weight = self.evidence.log_evidence(best) + log_prior_of(self.target.space, best)
        total = float(log_weight[0] - np.log(self.sample.weight.max()))
        return sure.log_odds(findings, total, self._total_without, self.options.workers)

    def _total_without(self, term: int) -> float:
        space = sure.barring(self.target.space, term)
        evidence = LaplaceEvidence(replace(self.target, space=space))
        if (found := refine(evidence, sampling_cost(evidence), 1)) is None:
            return total_without(self.problem, self.options, term)
        return float(log_sum(found.log_evidence + log_prior_of(space, found.models)))

    def given(self, model: np.ndarray) -> Solution:
        problem = self.problem.only(model)
        evidence = LaplaceEvidence(glm_target(problem))
        assert problem.listed is not None
        refined = Refined(problem.listed, evidence.log_evidence(problem.listed), np.zeros(1, bool))
        return solve(problem, evidence, refined, self.options)

    def description(self) -> str:
        return (
            "Every model was scored, those that matter by Laplace's method with a correction by "
            "importance sampling."
        )

    def warnings(self) -> list[str]:
        if self.reliable:
            return []
        return [
            "The posterior is too far from normal for Laplace's method to be corrected well: "
            f"{self.extras['ess'] / self.extras['draws']:.0%} of its draws are effective, "
            "so inclusion probabilities may be off by a few hundredths. Use method='mcmc'."
        ]


def solve(
    problem: Problem,
    evidence: LaplaceEvidence,
    refined: Refined,
    options: SamplerOptions,
    persist: bool = True,
) -> LaplaceSolution:
    """Only which of the importance sample's draws are kept depends on the seed.

    Unless it is to ``persist``, it gives up as soon as sampling would be the quicker.
    """
    target, models = evidence.target, refined.models
    log_prior = log_prior_of(problem.space, models)
    log_weight = refined.log_evidence + log_prior
    log_weight -= log_sum(log_weight)
    pairs, wide_every = max(_PAIRS, options.chains * options.draws), 64
    while True:
        found = correct(evidence, refined, log_weight, pairs, wide_every, options.workers)
        short = max((found.error / _ERROR) ** 2, _ESS / found.ess)
        if (
            not short > 1
            or pairs >= _MOST_PAIRS
            or (short * pairs > 4 * _MOST_PAIRS and not persist)
        ):
            break
        wide_every = 6 if found.ess > pairs / 2 else 2
        pairs = min(int(pairs * max(1.5 * short, 2)), _MOST_PAIRS)

    log_evidence = refined.log_evidence + found.log_correction
    log_total = log_sum(log_evidence + log_prior)
    log_weight = log_evidence + log_prior - log_total
    log_weight -= log_sum(log_weight)  # A huge total is rounded.
    members = target.members(models[found.model])
    values = target.in_data_units(members, found.theta)
    findings = _findings(problem, models, log_weight, log_total, found, members, values)

    rng, count = np.random.default_rng(options.random_seed), options.chains * options.draws
    levels = (rng.permutation(count) + rng.random()) / count
    running = np.cumsum(np.exp(found.log_weight))
    kept = np.searchsorted(running, levels * running[-1])
    scalars = {"g": found.g[kept]} | ({"r": found.shape[kept]} if problem.family.shape_name else {})
    term_weight = np.exp(log_weight[:, None] - np.r_[findings.log_in, np.inf][models])
    rows = found.model[kept].reshape(options.chains, -1)
    extras = {
        "log_evidence": np.where(refined.estimated, np.nan, log_evidence),
        "error": found.error,
        "ess": found.ess,
        "draws": 2 * pairs,
    }
    solution = LaplaceSolution(
        problem,
        "laplace",
        "auto",
        options,
        findings,
        None,
        {k: np.asarray(v) for k, v in extras.items()},
    )
    return solution.knowing(
        target=target,
        evidence=evidence,
        sample=Sample(models, np.exp(log_weight), term_weight, rows),
        draws=Draws(members[kept].astype(np.int32), values[kept], scalars),
    )


def _findings(
    problem: Problem,
    models: np.ndarray,
    log_weight: np.ndarray,
    log_total: np.ndarray,
    found: Corrected,
    members: np.ndarray,
    values: np.ndarray,
) -> Findings:
    p, unit = len(problem.free), problem.regression.unit
    log_in = np.minimum(log_by_term(models, log_weight, p), 0)
    with np.errstate(divide="ignore"):
        log_out = np.log1p(-np.exp(log_in))
    for term in np.flatnonzero(log_in > -0.5):
        log_out[term] = log_sum(log_weight[(models != term).all(axis=1)])

    # Every coefficient is averaged under the draws' own weights, and not under the corrected
    # inclusion probabilities. Large coefficients that cancel in each draw, such as the intercept
    # and the slope of a column far from 0, then cancel in the means too.
    draw, slot = np.nonzero(members >= 0)
    column, top = members[draw, slot], np.full(len(unit), -1e300)
    np.maximum.at(top, column, found.log_weight[draw])
    weight = np.exp(found.log_weight[draw] - top[column])
    total = np.bincount(column, weight, len(unit))
    weight /= total[column]
    always = np.bincount(column, minlength=len(unit)) == len(members)
    present = np.where(always, 1.0, np.minimum(np.exp(top) * total, 1))
    scaled = (values[draw, slot] - problem.regression.y_centre * (column == 0)) / unit[column]
    mean = np.bincount(column, weight * scaled, len(unit))
    return Findings(
        log_in=log_in,
        log_out=log_out,
        sizes=np.bincount((models >= 0).sum(axis=1), np.exp(log_weight), p + 1),
        present=present,
        absent=1 - present,
        mean=mean,
        variance=np.bincount(column, weight * (scaled - mean[column]) ** 2, len(unit)),
        top=models[np.argsort(-log_weight, kind="stable")],
        log_total=np.asarray(log_total),
    )
