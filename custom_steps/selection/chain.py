"""One Markov chain on γ, with everything else integrated out. It knows nothing of PyMC."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.selection.gibbs import Plan, Sums, SweepReport, run
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.evidence import Evidence
from bayesift.custom_steps.selection.listing import ListedPosterior
from bayesift.custom_steps.selection.products import Products, whole_gram
from bayesift.custom_steps.selection.tuning import Scans, draws_to_scan, joining_chances

SAMPLERS = ("auto", "gibbs", "collapsed", "wide")
# "auto" uses working sets when there are more candidate columns than this.
_WIDE_FROM = 128
# The sweeps of a round, and the work of a draw, in about nanoseconds, up to which it has more
# rounds. A new working set gains more than a second sweep of the old one.
_ON_ALL, _ON_SETS = (4, 8e4), (1, 1.2e4)
_MOST_ROUNDS = 4
_MOST_SCATTERED = 8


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


def with_parents(space: Space, terms: np.ndarray | int) -> np.ndarray:
    """The indicators of some terms and of those that they need."""
    gamma = np.zeros(len(space.log_odds), np.int8)
    gamma[terms] = 1
    gamma[space.parents[np.repeat(gamma != 0, np.diff(space.parent_starts))]] = 1
    return gamma


class GammaChain:
    """Draws γ by the named sampler, or exactly if only the models of ``listed`` are allowed.

    One round over all the terms already gives nearly independent draws. More are made only to
    visit more working sets, or if the caller ``averages`` the conditional probabilities. The caller
    may replace ``evidence`` between draws by one of the same shape.
    """

    def __init__(
        self,
        evidence: Evidence,
        sampler: str,
        listed: np.ndarray | None,
        averages: bool = False,
        products: Products | None = None,
    ) -> None:
        if sampler == "auto":
            sampler = "wide" if len(evidence.regression.columns) > _WIDE_FROM else "collapsed"
        self.evidence, self.sampler, self.listed = evidence, sampler, listed
        self._most_rounds = _MOST_ROUNDS if averages or sampler == "wide" else 1
        self._looks = sampler == "wide" or (averages and sampler != "gibbs")
        sweeps, self._aim = _ON_SETS if sampler == "wide" else _ON_ALL
        self.plan = Plan(1, sweeps, sampler != "gibbs", np.empty(0), evidence.space.log_odds)
        #: Tuning expects each term at least this often, and multiplies the rounds by ``updates``.
        self.hint, self.updates = np.zeros(evidence.p), 1
        #: The work done so far, in about nanoseconds.
        self.spent, self._round_work = 0.0, self._aim
        self._products, self._tuned = products, 0
        self._posterior: ListedPosterior | None = None
        self._scans, self._swapped_share = Scans(evidence.p), np.zeros(evidence.p)

    @property
    def work(self) -> float:
        """The mean work of a draw of late, in about nanoseconds."""
        return self._round_work * self.plan.rounds

    def use(self, evidence: Evidence, products: Products) -> None:
        """Go on with another regression of the same shape, and what is known of it."""
        self.evidence, self._products = evidence, products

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
        space, p = self.evidence.space, self.evidence.p
        terms = rng.permutation(p)[: rng.integers(min(p, _MOST_SCATTERED) + 1)]
        gamma = np.zeros(p, np.int8)
        # Mostly they can all enter at once.
        for more in (terms, *terms):
            larger = gamma | with_parents(space, more)
            small = gamma.sum() < larger.sum() <= (space.max_columns + 1) / 2
            gamma = larger if small and self.allows(larger) else gamma
        return gamma

    def advance(
        self, gamma: np.ndarray, rng: np.random.Generator, tuning: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next γ, and the mean of the conditional inclusion probabilities on the way."""
        made = self.run(gamma, rng, tuning)
        return made.gamma, made.inclusion

    def run(
        self, gamma: np.ndarray, rng: np.random.Generator, tuning: bool, draws: int = 1
    ) -> Stretch:
        """Make ``draws`` draws in one call of the kernel. Tuning stops short at a scan."""
        if self.listed is not None:
            return self._draw_listed(self.listed, rng, draws)
        due = tuning and not draws_to_scan(self._tuned)
        if self._looks and (due or not self._scans.count):
            self.scan(gamma, rng)
        plan = self.plan
        if tuning:
            draws = min(draws, 1 + draws_to_scan(self._tuned + 1))
            plan = plan._replace(rounds=-(-plan.rounds // 4))
        gamma, models, sums, outcome = self._call(plan, gamma, rng, draws)
        if tuning:
            self._tuned += draws
            rate = min(2 * draws / (self._tuned + 1), 1)
            self._round_work += rate * (outcome.work / (plan.rounds * draws) - self._round_work)
            rounds = (
                int(min(max(self._aim / self._round_work, 1), self._most_rounds)) * self.updates
            )
            self.plan = self.plan._replace(rounds=rounds)
        rounds = draws * plan.rounds
        flipped = sums.flipped / (rounds * plan.sweeps)
        inclusion = flipped + self._swapped_share * (sums.swapped / rounds - flipped)
        return Stretch(gamma, models, inclusion, sums.log_out - np.log(rounds * plan.sweeps))

    def scan(self, gamma: np.ndarray, rng: np.random.Generator) -> None:
        """Look at every term from one model, and favour the promising ones in working sets."""
        space = self.evidence.space
        self._known().keep(np.flatnonzero(np.repeat(gamma, self.evidence.widths[:-1])))
        sums = self._call(Plan(0, 1, True, np.empty(0), space.log_odds), gamma, rng, 1)[2]
        self._scans.count_in(sums.flipped, sums.swapped, int(gamma.sum()))
        self._swapped_share = self._scans.swapped_share()
        if self.sampler == "wide":
            chance = joining_chances(np.maximum(self._scans.expected, self.hint), self._scans.terms)
            hazard = np.zeros(len(chance) + 1)
            np.cumsum(-np.log1p(-chance), out=hazard[1:])
            self.plan = self.plan._replace(hazard=hazard, log_odds=space.log_odds - np.log(chance))

    def _known(self) -> Products:
        regression = self.evidence.regression
        if self._products is None:
            self._products = Products(regression, whole_gram(regression.columns))
        self._products.follow(regression)
        return self._products

    def _call(
        self, plan: Plan, gamma: np.ndarray, rng: np.random.Generator, draws: int
    ) -> tuple[np.ndarray, np.ndarray, Sums, SweepReport]:
        evidence, gram, before = self.evidence, self._known().gram, rng.bit_generator.state
        space, reflect = evidence.space, False
        while True:
            scores, new = evidence.scores(), gamma.copy()
            models = np.full((draws, space.max_terms), -1, np.int32)
            sums = Sums(np.zeros(len(gamma)), np.full(len(gamma), -np.inf), np.zeros(len(gamma)))
            outcome = run(gram, reflect, space, scores, plan, new, models, sums, rng)
            if outcome.finished:
                self.spent += outcome.work
                break
            # Replaying the same random numbers makes the chain independent of why it stopped.
            rng.bit_generator.state = before
            if not outcome.imprecise:
                evidence.table.extend(scores.wanted)
            elif draws > 1:
                return self._call_by_halves(plan, gamma, rng, draws)
            reflect |= outcome.imprecise
        return new, models[:, : outcome.widest].copy(), sums, outcome

    def _call_by_halves(
        self, plan: Plan, gamma: np.ndarray, rng: np.random.Generator, draws: int
    ) -> tuple[np.ndarray, np.ndarray, Sums, SweepReport]:
        """Reflections take many times as long, so only the imprecise draws get them."""
        gamma, early, first, one = self._call(plan, gamma, rng, draws // 2)
        gamma, late, second, other = self._call(plan, gamma, rng, draws - draws // 2)
        models = np.full((draws, max(one.widest, other.widest)), -1, np.int32)
        models[: len(early), : one.widest], models[len(early) :, : other.widest] = early, late
        log_out = np.logaddexp(first.log_out, second.log_out)
        sums = Sums(first.flipped + second.flipped, log_out, first.swapped + second.swapped)
        return gamma, models, sums, SweepReport(True, False, models.shape[1], one.work + other.work)

    def _draw_listed(self, listed: np.ndarray, rng: np.random.Generator, draws: int) -> Stretch:
        if self._posterior is None or self._posterior.evidence is not self.evidence:
            self._posterior = ListedPosterior(self.evidence, listed)
        models, gamma = self._posterior.draw(rng, draws), np.zeros(self.evidence.p + 1, np.int8)
        gamma[models[-1]] = 1
        return Stretch(gamma[:-1], models, *map(np.copy, self._posterior.margins))
