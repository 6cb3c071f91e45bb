"""One Markov chain on γ, with everything else integrated out. It knows nothing of PyMC."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesift.custom_steps.kernels.selection.gibbs import Plan, run
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.regression import Form, Reduction
from bayesift.custom_steps.selection.table import Scorer
from bayesift.custom_steps.selection.tuning import interest, joining_chances

SAMPLERS = ("auto", "gibbs", "collapsed", "wide")
# "auto" uses working sets when there are more candidate columns than this.
_WIDE_FROM = 128
_SWEEPS = 6
_SWAPS = 0.1
_MOST_ROUNDS = 4
# Arithmetic per draw: enough that pm.sample's own cost per draw is the smaller part.
_WORK = 1e6


class Stretch(NamedTuple):
    """Some consecutive draws of a chain."""

    #: The last as indicators, and all of them as a padded list of models.
    gamma: np.ndarray
    models: np.ndarray
    #: By term, the mean conditional probability of being in, and the log of that of being out.
    inclusion: np.ndarray
    log_out: np.ndarray


def as_models(gammas: np.ndarray) -> np.ndarray:
    """Rows of indicators as a padded list of models."""
    sizes = np.count_nonzero(gammas, axis=1)
    models = np.full((len(gammas), sizes.max()), -1, np.int32)
    models[np.arange(models.shape[1]) < sizes[:, None]] = np.nonzero(gammas)[1]
    return models


def load_kernels(prior: Scorer) -> None:
    """Run a tiny chain, so that forked processes inherit compiled code and do not each load it."""
    none, one = np.zeros(0, np.int64), np.arange(2)
    data = np.array([[0.0, 1, 2, 4, 8]]).T
    regression = Reduction(data, None, Form(one[:1], 1, True, None, None)).regression(data[::-1, 0])
    space = Space(one, 0 * one, none, np.zeros(1), np.zeros(2), 1, 1)
    chain = GammaChain(Evidence(prior, regression, space), "collapsed", None)
    rng = np.random.default_rng(0)
    chain.allows(chain.advance(np.zeros(1, np.int8), rng, False)[0])


class GammaChain:
    """Draws γ by the named sampler, or exactly if only the models of ``listed`` are allowed.

    One round over all the terms already gives nearly independent draws. More are made only to
    visit more working sets, or if the caller ``averages`` the conditional probabilities.
    """

    def __init__(
        self, evidence: Evidence, sampler: str, listed: np.ndarray | None, averages: bool = False
    ) -> None:
        if sampler == "auto":
            sampler = "wide" if len(evidence.regression.columns) > _WIDE_FROM else "collapsed"
        self.evidence, self.sampler, self.listed = evidence, sampler, listed
        self._most_rounds = _MOST_ROUNDS if averages or sampler == "wide" else 1
        swaps = 0.0 if sampler == "gibbs" else _SWAPS
        self.plan = Plan(1, _SWEEPS, swaps, np.empty(0), evidence.space.log_odds)
        self._tuned, self._work, self._expected = 0, 0.0, np.zeros(evidence.p)
        self._scans, self._terms = 0, 0.0

    def allows(self, gamma: np.ndarray) -> bool:
        """Whether a model has any posterior probability."""
        space = self.evidence.space
        needed = np.repeat(gamma != 0, np.diff(space.parent_starts))
        return bool(
            np.count_nonzero(gamma) <= space.max_terms
            and gamma[space.parents[needed]].all()
            and np.isfinite(self.evidence.fit(as_models(gamma[None]), solve=False).log_weight[0])
        )

    def scatter(self, rng: np.random.Generator) -> np.ndarray:
        """A random model to start from, so that chains agree only if they mix."""
        space, gamma = self.evidence.space, np.zeros(self.evidence.p, np.int8)
        for term in rng.permutation(len(gamma))[: rng.integers(min(len(gamma), 20) + 1)]:
            larger = gamma.copy()
            larger[space.parents[space.parent_starts[term] : space.parent_starts[term + 1]]] = 1
            larger[term] = 1
            if 2 * larger.sum() <= space.max_columns + 1 and self.allows(larger):
                gamma = larger
        return gamma

    def advance(
        self, gamma: np.ndarray, rng: np.random.Generator, tuning: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next γ, and the mean of the conditional inclusion probabilities on the way."""
        if self.listed is not None:
            return self._draw_listed(self.listed, rng)
        self._tuned += tuning
        due = tuning and (self._tuned <= 8 or self._tuned % 16 == 0)
        if self.sampler == "wide" and (due or not self._scans):
            self._adapt(gamma, rng)
        plan = self.plan._replace(rounds=-(-self.plan.rounds // 4)) if tuning else self.plan
        r, before = self.evidence.regression, rng.bit_generator.state
        while True:
            scores, new, sums = self.evidence.scores(), gamma.copy(), np.zeros(len(gamma))
            space = self.evidence.space
            work = run(r.columns, r.responses, r.tolerance, space, scores, plan, new, sums, rng)
            if not scores.wanted.any():
                break
            # Replaying the same random numbers makes the chain independent of the table's length.
            self.evidence.table.extend(scores.wanted)
            rng.bit_generator.state = before
        if tuning:
            self._work += (work / plan.rounds - self._work) * 2 / (self._tuned + 1)
            rounds = int(np.clip(_WORK / self._work, 1, self._most_rounds))
            self.plan = self.plan._replace(rounds=rounds)
        return new, sums / (plan.rounds * plan.sweeps)

    def run(self, gamma: np.ndarray, rng: np.random.Generator, tuning: bool) -> Stretch:
        gamma, inclusion = self.advance(gamma, rng, tuning)
        log_out = np.log(np.maximum(1 - inclusion, 1e-16))
        return Stretch(gamma, as_models(gamma[None]), inclusion, log_out)

    def _adapt(self, gamma: np.ndarray, rng: np.random.Generator) -> None:
        self._scans += 1
        # A mean that weights scan i as i², and so forgets the start.
        rate = 3 / (self._scans + 2)
        self._expected += rate * (interest(self.evidence, gamma, rng) - self._expected)
        self._terms += rate * (gamma.sum() - self._terms)
        chance = joining_chances(self._expected, self._terms)
        self.plan = self.plan._replace(
            hazard=np.r_[0.0, np.cumsum(-np.log1p(-chance))],
            log_odds=self.evidence.space.log_odds - np.log(chance),
        )

    def _draw_listed(
        self, listed: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        probability = softmax(self.evidence.fit(listed, solve=False).log_weight)
        gamma, inclusion = np.zeros(self.evidence.p + 1, np.int8), np.zeros(self.evidence.p + 1)
        gamma[listed[rng.choice(len(listed), p=probability)]] = 1
        np.add.at(inclusion, listed, probability[:, None])
        return gamma[:-1], inclusion[:-1]
