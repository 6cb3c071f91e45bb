"""Single models of a response that is not Gaussian, whose evidence has no closed form."""

from functools import cached_property, partial

import numpy as np

from bayesift.custom_steps.base.nuisance import membership
from bayesift.custom_steps.kernels.selection.glm.newton import Response
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence, saturated
from bayesift.custom_steps.selection.glm.target import GlmTarget, Mode
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection.posterior import Posterior, VisitScorer
from bayesift.inference.selection.states import ModelScores, distinct
from bayesift.models.selection.problem import Problem

#: Some 10 to 20 ms of operations. Less than this is not worth a thread.
JOB = 4e7


def has_laplace(problem: Problem) -> bool:
    """Whether Laplace's method can score this problem's models."""
    return problem.family.has_laplace and not problem.table.rows.groups


def mean_columns(target: GlmTarget, models: np.ndarray) -> float:
    """The mean number of candidate columns in some models."""
    return float(np.r_[np.diff(target.space.starts), 0][models].sum() / max(len(models), 1))


def laplace_evidence(evidence: LaplaceEvidence, models: np.ndarray, workers: int) -> np.ndarray:
    """``evidence.log_evidence``, in jobs that can be interrupted."""
    work = len(models) * evidence.cost(mean_columns(evidence.target, models))
    if work < 2 * JOB:
        return evidence.log_evidence(models)
    jobs = np.array_split(models, min(int(work / JOB), len(models)))
    return np.concatenate(run_jobs(partial(_job, evidence), jobs, workers))


def _job(evidence: LaplaceEvidence, models: np.ndarray) -> np.ndarray:
    checkpoint()
    return evidence.log_evidence(models)


class GlmScorer(VisitScorer):
    """Scores by Laplace's method if there is ``evidence``, and otherwise by a model's visits.

    ``corrected`` holds better values for the sample's own models, with NaN where there is none.
    """

    def __init__(
        self,
        posterior: Posterior,
        target: GlmTarget,
        evidence: LaplaceEvidence | None,
        corrected: np.ndarray | None = None,
    ) -> None:
        super().__init__(posterior.problem, posterior.sample)
        self._draws, self._workers = posterior.draws, posterior.options.workers
        self._target, self._evidence = target.with_free_gaps(), evidence
        self._corrected = corrected

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        if self._evidence is None:
            return super().log_evidence(models)
        if self._corrected is None:
            return laplace_evidence(self._evidence, models, self._workers)
        scored = ~np.isnan(self._corrected)
        known, (own, asked) = distinct(self.sample.models[scored], models)
        found = np.full(len(known), np.nan)
        found[own] = self._corrected[scored]
        if len(new := np.unique(asked[np.isnan(found[asked])])):
            found[new] = laplace_evidence(self._evidence, known[new], self._workers)
        return found[asked]

    def scores(self, models: np.ndarray) -> ModelScores:
        """``r2`` is the share of the deviance, with the other parameters at typical values."""
        empty = self._mode(np.zeros(0, int)).value
        gains = np.array([self._mode(model).value - empty for model in models])
        return (
            super()
            .scores(models)
            ._replace(r2=np.clip(gains / max(self._saturated - empty, 1e-300), 0, 1))
        )

    def mode(self, model: np.ndarray) -> np.ndarray:
        members = self._target.members(model[None])
        members, values, _ = self._target.without_gaps(members, self._mode(model).theta[None])
        return self.problem.by_column(members[0], values[0])

    def _mode(self, model: np.ndarray) -> Mode:
        return self._target.mode(self._target.members(model[None])[0], *self._typical)

    @cached_property
    def _saturated(self) -> float:
        return saturated(self._target, self._typical[0])

    @cached_property
    def _typical(self) -> tuple[Response, np.ndarray, float]:
        """The response, the offset and g, at the posterior's medians and mean group effects."""
        target, effects = self._target, self._draws.effects
        median = {name: float(np.median(values)) for name, values in self._draws.scalars.items()}
        own = [median[parameter.name] for parameter in target.parameters]
        offset = target.offset
        if effects is not None:
            effect = membership(target.groups, len(offset) - target.n_gaps).effect
            shift = effects.mean(axis=0)[effect].sum(axis=0) / target.unit
            offset = offset + np.pad(shift, (0, target.n_gaps))
        sigma = median.get("sigma", target.unit) / target.unit
        return target.response(own, sigma), offset, median["g"]
