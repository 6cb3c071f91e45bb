"""The posterior when predictors are missing: the completed table is drawn with the rest."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayesift.custom_steps.selection.chain import Stretch
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.convergence import R_HAT_LIMIT, convergence
from bayesift.inference.imputation.completion import Completion, Given
from bayesift.inference.imputation.history import (
    DRAWS_PER_TABLE,
    History,
    diagnosed,
    information,
    with_tables,
)
from bayesift.inference.imputation.response import Response
from bayesift.inference.jobs import checkpoint, taking_turns
from bayesift.inference.selection.convergence import MCSE_LIMIT
from bayesift.inference.selection.engines.glm_chains import ParameterRHats
from bayesift.inference.selection.engines.sampling import ModelRun, Sampler, sample_models
from bayesift.inference.selection.imputed.chains import good_model, table_chain
from bayesift.inference.selection.imputed.scorer import MixtureScorer
from bayesift.inference.selection.posterior import Engine, Posterior
from bayesift.inference.selection.states import Draws
from bayesift.inference.selection.tally import summarise, tally_draws
from bayesift.models.imputation.model import PredictorModel, row_context
from bayesift.models.imputation.unequal import UnequalNoise
from bayesift.models.selection.imputed import CoefficientPrior, check_can_impute
from bayesift.models.selection.problem import Problem

# About the nanoseconds of a new table: in all, for each cell of X, and for each variable drawn.
_TABLE_WORK, _CELL_WORK, _VARIABLE_WORK = 2e6, 40, 2e4
# The tables that lead to the fit's own.
_PILOT = 60
# Fewer kept tables may disagree by chance, however far apart they are.
_ENOUGH_TABLES = 64


class _Kept(NamedTuple):
    draws: Draws
    history: History


@dataclass(frozen=True)
class _ImputingSampler(Sampler[_Kept]):
    most_work = 3e10
    problem: Problem
    model: PredictorModel
    name: str

    def chain(
        self, start: np.ndarray | None, options: SamplerOptions, rng: np.random.Generator
    ) -> "_Chain":
        return _Chain(self, start, options, rng)

    def repaired(self, run: ModelRun[_Kept]) -> Self | None:
        """More updates if the chains agree on the model, but not on the cells or the parameters."""
        r_hats = np.r_[diagnosed(self.model, _histories(run)), _parameter_r_hats(run)]
        if np.nanmax(r_hats) <= R_HAT_LIMIT or run.allowance < 3 or self._needs_more_draws(run):
            return None
        return replace(self, starts=run.ends, updates=self.updates * 3)

    def multiple(self, run: ModelRun[_Kept], wanted: float) -> int:
        """Tables are dear, so the chains run again only if the fit would warn, and no further."""
        r_hat, mcse = run.diagnosis()
        if (r_hat <= R_HAT_LIMIT and mcse <= MCSE_LIMIT) or self._needs_more_draws(run):
            return 0
        more = int(min(np.ceil(2 * max(mcse / MCSE_LIMIT, 1) ** 2), wanted, run.allowance))
        return more if more >= 2 else 0

    def _needs_more_draws(self, run: ModelRun[_Kept]) -> bool:
        """Whether so few tables are kept that, having spaced them out once, more would not help."""
        tables = run.options.chains * run.options.draws // DRAWS_PER_TABLE
        return self.updates > 1 and tables < _ENOUGH_TABLES


class _Chain:
    """Between the tables whose draws are kept, it passes through ``updates`` − 1 others."""

    def __init__(
        self,
        sampler: _ImputingSampler,
        start: np.ndarray | None,
        options: SamplerOptions,
        rng: np.random.Generator,
    ) -> None:
        problem, table = sampler.problem, sampler.problem.table
        self.completion, self._history = Completion(sampler.model, table.X, rng), History()
        self._problem, self._updates, self._rng = problem, sampler.updates, rng
        self._draws, self._left = options.draws, options.tune + options.draws
        self._chain = table_chain(problem.on(self.completion.X), sampler.name, start, rng)
        unequal = UnequalNoise.of(table.design, table.rows)
        self._response = Response(table.y, table.weights, table.rows, problem.family, unequal)
        self._slopes: list[np.ndarray] = []
        self.spent, variables = 0.0, len(sampler.model.variables)
        self._work = _TABLE_WORK + _CELL_WORK * table.X.size + _VARIABLE_WORK * variables

    def run(self, tuning: bool, most: int) -> tuple[Stretch, _Kept]:
        made, draws = self._chain.run(tuning, min(most, DRAWS_PER_TABLE - len(self._slopes)))
        self._slopes += list(self._problem.by_column(draws.members, draws.values)[:, 1:])
        self._left -= len(made.models)
        if len(self._slopes) == DRAWS_PER_TABLE or self._left in (0, self._draws):
            if not tuning:
                self._history.add_table(self.completion, self._slopes[-1])
                self._history.add_slopes(np.array(self._slopes))
            self._slopes = []
            self._next_table(draws, tuning)
            self.pass_through(self._updates - 1, tuning)
        return made, _Kept(draws, self._history)

    def pass_through(self, tables: int, tuning: bool) -> None:
        """Draw so many more tables, with one draw of the rest under each."""
        for _ in range(tables):
            self._next_table(self._chain.run(tuning, 1)[1], tuning)

    def _next_table(self, draws: Draws, tuning: bool) -> None:
        """Draw the missing cells, given the last of the ``draws``."""
        checkpoint()
        problem, completion, held = self._problem, self.completion, draws.members[-1] >= 0
        members, values = draws.members[-1, held], draws.values[-1, held]
        drawn = {name: series[-1] for name, series in draws.scalars.items()}
        drawn |= {} if draws.effects is None else {"effects": draws.effects[-1]}
        with taking_turns(completion.X.size):
            linear = values[0] + completion.X[:, problem.form.order[members[1:] - 1]] @ values[1:]
            slopes = problem.by_column(members, values)[1:]
            prior = CoefficientPrior(problem, members, values, drawn)
            likelihood = self._response.at(completion.X, linear, drawn, self._rng)
            completion.advance(Given(slopes, likelihood, self._response.unequal, prior), tuning)
            self._chain.use(problem.on(completion.X))
        self.spent += self._work


class ImputingEngine(Engine[ParameterRHats]):
    """Chains on the model, its parameters and the missing cells.

    The record has an R-hat for each of ``draws.scalars``, in order of name.
    """

    method, record_type = "mcmc", ParameterRHats

    def run(self) -> Posterior:
        sampler = _sampler(self.problem, self.sampler)
        run = sample_models(sampler, self.options)
        (sample, inclusion, mixing), table = run.pooled, self.problem.table
        gaps = with_tables(sampler.model, _histories(run))
        gaps = replace(gaps, information=information(_histories(run)))
        self.problem = problem = self.problem.on(table.X, gaps)
        self.record, draws = ParameterRHats(_parameter_r_hats(run)), _draws(run)
        top = sample.ranked_models
        tally = tally_draws(problem, sample.drawn_models, draws)
        summaries = summarise(tally, problem.column_owners, top, 0.0, inclusion)
        return Posterior(self, summaries, mixing, sample, draws)

    def scorer(self, posterior: Posterior) -> MixtureScorer:
        return MixtureScorer(posterior)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        options = replace(self.options, progressbar=False)
        return ImputingEngine(self.problem.only(model), options).run()

    def log_chances_without(self, posterior: Posterior, terms: list[int]) -> np.ndarray:
        """They rest on tables that the chains seldom reach, and so are unknown."""
        return np.full(len(terms), np.nan)

    def parameter_r_hats(self, posterior: Posterior) -> dict[str, float]:
        found = dict(zip(sorted(posterior.draws.scalars), self.record.r_hat, strict=True))
        gaps = self.problem.table.rows.gaps
        return found | (gaps.r_hats if gaps else {})


def with_drawn_table(problem: Problem, options: SamplerOptions) -> Problem:
    """The problem on one completed table from its posterior.

    That table serves whatever takes the columns as known, such as the checks of the residuals.
    """
    rng = np.random.default_rng(np.random.default_rng(options.random_seed).integers(2**53))
    sampler = _sampler(problem, "auto")
    chain = _Chain(sampler, next(iter(sampler.starts), None), options, rng)
    chain.pass_through(_PILOT, tuning=True)
    gaps = replace(sampler.model.gaps, current=chain.completion.cells)
    return problem.on(chain.completion.X, gaps)


def _sampler(problem: Problem, name: str) -> _ImputingSampler:
    check_can_impute(problem)
    table = problem.table
    assert table.rows.gaps is not None
    context = row_context(table.rows, table.given_weights)
    model = PredictorModel(table.design, table.rows.gaps, table.rows, context)
    starts = [good_model(problem)] if problem.listed is None else []
    return _ImputingSampler(problem, model, name, starts=starts, hint=np.zeros(len(problem.free)))


def _histories(run: ModelRun[_Kept]) -> list[History]:
    return [chain[-1].history for chain in run.kept]


def _draws(run: ModelRun[_Kept]) -> Draws:
    return Draws.joined([kept.draws for chain in run.kept for kept in chain])


def _parameter_r_hats(run: ModelRun[_Kept]) -> np.ndarray:
    scalars = _draws(run).scalars
    drawn = np.column_stack([scalars[name] for name in sorted(scalars)])
    return convergence(drawn.reshape(len(run.kept), -1, len(scalars))).r_hat
