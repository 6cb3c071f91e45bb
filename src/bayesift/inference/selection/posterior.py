"""A selection's posterior, and what it asks of an engine and of a scorer.

The posterior is a set of weighted states. A *state* is a model together with a *condition*: a value
of whatever is held fixed while models are compared, such as the correlation within groups.
Independent rows have one condition. An :class:`Engine` finds the states and their total weight, a
:class:`Scorer` knows single models, and :class:`Posterior` turns them into every answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from bayesift.custom_steps.selection.evidence import log_prior_of
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.mixtures import Drawn, Predictive, Slab
from bayesift.inference.selection.states import Draws, Mixing, ModelScores, Sample, Summaries
from bayesift.inference.selection.tally import joint_share
from bayesift.models.selection.problem import Problem

# Below this log probability of being out, a sample holds too little of the models without a term.
_SURE = -7.0
# So many draws of one model give its coefficients' means well enough to predict.
_MANY_VISITS = 100

Record = TypeVar("Record", bound=tuple)


class NoRecord(NamedTuple):
    """The record of an engine that has nothing to save."""


class Remarks(NamedTuple):
    """What the printed fit should say of how the posterior was found."""

    #: A sentence in place of the usual one on the method.
    description: str | None = None
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


class Sums(Protocol):
    """Sums over all the allowed models, for an engine that can go through them again."""

    def best(self, count: int) -> np.ndarray: ...
    def joint(self, terms: np.ndarray) -> np.ndarray: ...
    def any_of(self, sets: np.ndarray) -> np.ndarray: ...


class Scorer(ABC):
    """What is known of single models.

    A subclass gives what has a closed form. Where a method returns None, the posterior's draws
    are used instead.
    """

    @abstractmethod
    def scores(self, models: np.ndarray) -> ModelScores:
        """The evidence, the prior and the R² of models, whether the prior allows them or not."""

    def shortlist(self, count: int) -> int:
        """Among how many of the engine's best models the ``count`` best are to be sought."""
        return count

    def ranked(self, candidates: np.ndarray, count: int) -> np.ndarray:
        """The ``count`` best of some models, which come in the order that the engine found."""
        return candidates[:count]

    def means(self, model: np.ndarray) -> np.ndarray | None:
        """The posterior means within one model: the intercept's, then those of X's columns."""
        return None

    def mode(self, model: np.ndarray) -> np.ndarray | None:
        """Coefficients near those means, found quickly enough for a search over models."""
        return self.means(model)

    def slabs(self, sample: Sample) -> Iterator[tuple[int, Slab]] | None:
        """Each column's posterior given that it is in, averaged over ``sample``."""
        return None

    def predictive(self, sample: Sample, coarse: bool) -> Predictive | None:
        """The distribution of new responses. A ``coarse`` one serves to score them."""
        return None

    def parameter_values(self, name: str) -> np.ndarray | None:
        """Equally weighted values that stand for the posterior of a parameter such as ρ."""
        return None


class VisitScorer(Scorer):
    """Knows of a model only how often it was drawn."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        self.problem, self.sample = problem, sample

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        """The log marginal likelihood of each model, on the scale of the posterior's total."""
        with np.errstate(divide="ignore"):
            log_share = np.log(self.sample.frequency(models))
        return log_share - log_prior_of(self.problem.space, models)

    def scores(self, models: np.ndarray) -> ModelScores:
        log_prior = log_prior_of(self.problem.space, models)
        return ModelScores(self.log_evidence(models), log_prior, np.full(len(models), np.nan))


class Engine(ABC, Generic[Record]):
    """One way to find a posterior. ``options.random_seed`` is an integer.

    Attributes
    ----------
    record
        The arrays that :meth:`run` leaves for the other methods. They are saved with a fit.
    """

    #: What ``fit.method`` says.
    method: str
    record_type: type[Record]
    record: Record
    #: Whether :meth:`given` can take any model, or only those that were drawn.
    fits_any_model: ClassVar[bool] = True

    def __init__(self, problem: Problem, options: SamplerOptions, sampler: str = "auto") -> None:
        self.problem, self.options, self.sampler = problem, options, sampler

    @abstractmethod
    def run(self) -> "Posterior":
        """Find the posterior."""

    @abstractmethod
    def scorer(self, posterior: "Posterior") -> Scorer:
        """The scorer of single models that goes with the posterior."""

    @abstractmethod
    def given(self, posterior: "Posterior", model: np.ndarray) -> "Posterior":
        """The posterior within one model."""

    def sample(self, posterior: "Posterior") -> Sample:
        """Models that stand for the posterior, if finding them was put off."""
        raise NotImplementedError

    def draws(self, posterior: "Posterior") -> Draws:
        """A draw of everything else for each draw of the model, if that was put off."""
        raise NotImplementedError

    def sums(self, posterior: "Posterior") -> Sums | None:
        """Exact sums over the models. Without them the posterior's sample is used."""
        return None

    def log_total(self, posterior: "Posterior") -> float:
        """The normalising constant, with any further work that it takes to know it well."""
        return float(posterior.summaries.log_total)

    def log_odds(self, posterior: "Posterior") -> np.ndarray:
        """Likewise, each term's log odds of being in.

        A sample shows a sure term only beside its usual companions. Without it others may stand
        in, and the noise grows, so those models are weighed by themselves.
        """
        log_out = posterior.summaries.log_out.copy()
        if sure := np.flatnonzero(log_out < _SURE).tolist():
            log_out[sure] = np.minimum(self.log_chances_without(posterior, sure), _SURE / 2)
        return posterior.summaries.log_in - log_out

    def log_chances_without(self, posterior: "Posterior", terms: list[int]) -> np.ndarray:
        """The log probability that each of some all but sure terms is out."""
        return posterior.summaries.log_out[terms]

    def parameter_r_hats(self, posterior: "Posterior") -> dict[str, float]:
        """By name, the R-hat of whatever the chains drew besides the model."""
        return {}

    def remarks(self, posterior: "Posterior") -> Remarks:
        """What the printed fit should say."""
        return Remarks()


class Posterior:
    """The posterior of one problem. What is costly is worked out when it is first asked for.

    Attributes
    ----------
    summaries
        Inclusion probabilities, moments and the best models.
    mixing
        How well chains know the inclusion probabilities. None unless the models were sampled.
    offsets
        For a part of a larger PyMC model, the draws of its offset, (draws, rows). There are no
        columns if they are unknown.
    """

    def __init__(
        self,
        engine: Engine,
        summaries: Summaries,
        mixing: Mixing | None = None,
        sample: Sample | None = None,
        draws: Draws | None = None,
        offsets: np.ndarray | None = None,
    ) -> None:
        self.engine, self.summaries, self.mixing, self.offsets = engine, summaries, mixing, offsets
        self.problem, self.options = engine.problem, engine.options
        self._sample, self._draws = sample, draws
        self._predictives: dict[bool, Predictive | None] = {}

    @property
    def p(self) -> int:
        """The number of candidate terms."""
        return len(self.problem.free)

    @cached_property
    def sample(self) -> Sample:
        """Weighted models that stand for the posterior, and the draws among them."""
        return self._sample or self.engine.sample(self)

    @cached_property
    def draws(self) -> Draws:
        """A draw of the coefficients and the other parameters for each draw of the model."""
        return self._draws or self.engine.draws(self)

    @cached_property
    def scorer(self) -> Scorer:
        return self.engine.scorer(self)

    @cached_property
    def remarks(self) -> Remarks:
        return self.engine.remarks(self)

    # Terms and models

    @cached_property
    def log_total(self) -> float:
        """The log of the sum of prior times evidence over all models."""
        return self.engine.log_total(self)

    @cached_property
    def log_odds(self) -> np.ndarray:
        """Each term's posterior log odds of being in, to the digits that a Bayes factor needs."""
        return self.engine.log_odds(self)

    def best(self, count: int) -> np.ndarray:
        """The ``count`` best models, or as many as are known."""
        wanted, found = self.scorer.shortlist(count), self.summaries.top
        allowed = 2 ** min(self.problem.restricted.log2_count, 60)
        if len(found) < min(wanted, allowed - 0.5) and (sums := self.engine.sums(self)):
            return self.scorer.ranked(sums.best(wanted), count)
        return self.scorer.ranked(found[:wanted], count)

    def joint(self, terms: np.ndarray) -> np.ndarray:
        """The probability that both of each pair of the distinct ``terms`` are in."""
        if sums := self.engine.sums(self):
            return sums.joint(terms)
        return joint_share(self.sample.models, self.sample.weight, terms, self.p)

    def any_of(self, sets: np.ndarray) -> np.ndarray:
        """For each row of the boolean (sets, terms), the chance that one of its terms is in."""
        if sums := self.engine.sums(self):
            return sums.any_of(sets)
        padded, models = np.pad(sets, [(0, 0), (0, 1)]), self.sample.models
        return np.array([self.sample.weight @ row[models].any(axis=1) for row in padded])

    def knows(self, model: np.ndarray) -> bool:
        """Whether the prior allows a model, and :meth:`given` can take it."""
        if self.engine.fits_any_model:
            return self.problem.allows(model)
        return bool(len(self.sample.draws_of(model)))

    def given(self, model: np.ndarray) -> "Posterior":
        """The posterior within one model."""
        return self.engine.given(self, model)

    # Coefficients and other parameters

    @property
    def means(self) -> np.ndarray:
        """The posterior means of the intercept and of X's columns, averaged over the models."""
        return self.problem.in_data_order(self.summaries.present * self.summaries.mean)

    def model_means(self, model: np.ndarray, quick: bool = False) -> np.ndarray:
        """:attr:`means` within one model. If ``quick``, chains' draws of it spare a further fit."""
        if (exact := self.scorer.means(model)) is not None:
            return exact
        if quick and self.mixing and len(there := self.sample.draws_of(model)) >= _MANY_VISITS:
            values = self.draws.values[there].mean(axis=0)
            return self.problem.by_column(self.draws.members[there[0]], values)
        return self.given(model).means

    def model_mode(self, model: np.ndarray) -> np.ndarray:
        """Coefficients near :meth:`model_means`, for a search over models or for their signs."""
        mode = self.scorer.mode(model)
        return self.model_means(model) if mode is None else mode

    def slabs(self) -> Iterator[tuple[int, Slab]]:
        """Each column's posterior given that it is in, for those of which something is known."""
        return self.scorer.slabs(self.sample) or self._drawn_slabs()

    def _drawn_slabs(self) -> Iterator[tuple[int, Slab]]:
        members, held = self.draws.members, self.draws.members >= 0
        columns, values = members[held], self.problem.scaled(members, self.draws.values)[held]
        order = np.argsort(columns, kind="stable")
        for entries in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
            yield columns[entries[0]], Drawn(values[entries])

    def parameter_values(self, name: str) -> np.ndarray:
        """Equally weighted values that stand for the posterior of one of ``draws.scalars``."""
        exact = self.scorer.parameter_values(name)
        return self.draws.scalars[name] if exact is None else exact

    def predictive(self, coarse: bool = False) -> Predictive | None:
        """The distribution of new responses, if it takes no draws of the coefficients."""
        if coarse not in self._predictives:
            self._predictives[coarse] = self.scorer.predictive(self.sample, coarse)
        return self._predictives[coarse]
