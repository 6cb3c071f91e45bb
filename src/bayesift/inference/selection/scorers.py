"""What the enumerated and the sampled solutions of these families share."""

from functools import cached_property, partial

import numpy as np

from bayesift.custom_steps.base.nuisance import membership
from bayesift.custom_steps.kernels.selection.glm.newton import Response
from bayesift.custom_steps.selection.evidence import log_prior_of
from bayesift.custom_steps.selection.glm.evidence import LaplaceEvidence, saturated
from bayesift.custom_steps.selection.glm.target import GlmTarget, Mode
from bayesift.inference.jobs import checkpoint, run_jobs
from bayesift.inference.selection.posterior import ScaledSolution
from bayesift.inference.selection.states import ModelScores
from bayesift.models.selection.glm import glm_target

#: Some 50 ms of operations. Less than this is not worth a thread.
JOB = 3e8


def mean_columns(target: GlmTarget, models: np.ndarray) -> float:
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


class GlmSolution(ScaledSolution):
    """A subclass gives :meth:`log_evidence`."""

    @cached_property
    def target(self) -> GlmTarget:
        return glm_target(self.problem)

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def scores(self, models: np.ndarray) -> ModelScores:
        """``r2`` is the share of the deviance, with the other parameters at typical values."""
        best = saturated(self.target, self._typical[0].shape)
        empty = self._mode(np.zeros(0, int)).value
        gains = np.array([self._mode(model).value - empty for model in models])
        r2 = np.clip(gains / max(best - empty, 1e-300), 0, 1)
        return ModelScores(self.log_evidence(models), log_prior_of(self.problem.space, models), r2)

    def rough_means(self, model: np.ndarray) -> np.ndarray:
        """The mode, with the other parameters at typical values."""
        members = self.target.members(model[None])
        values = self.target.in_data_units(members, self._mode(model).theta[None])
        return self._by_column(members[0], values[0])

    def _by_column(self, members: np.ndarray, values: np.ndarray) -> np.ndarray:
        """One model's coefficients, which may be padded, in the order of :attr:`means`."""
        held, dense = members >= 0, np.zeros(len(self.findings.mean))
        dense[np.r_[0, self.problem.form.order + 1][members[held]]] = values[held]
        return dense

    def _mode(self, model: np.ndarray) -> Mode:
        return self.target.mode(self.target.members(model[None])[0], *self._typical)

    @cached_property
    def _typical(self) -> tuple[Response, np.ndarray, float]:
        """The response, the offset and g, at the posterior's medians and mean group effects."""
        target, effects = self.target, self.draws.effects
        median = {name: float(np.median(values)) for name, values in self.draws.scalars.items()}
        shape = median.get("nu", median.get("r", 1.0))
        offset = target.offset
        if effects is not None:
            effect = membership(target.groups, len(offset)).effect
            offset = offset + effects.mean(axis=0)[effect].sum(axis=0) / target.unit
        sigma = median.get("sigma", target.unit) / target.unit
        return target.response(shape, sigma), offset, median["g"]
