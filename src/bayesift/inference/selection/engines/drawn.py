"""A posterior from draws that were made elsewhere, such as by ``pm.sample``."""

from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from bayesift.custom_steps.selection.chain import as_models
from bayesift.data.errors import DataError
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.engines.pooling import Batch, batch_lengths, pool
from bayesift.inference.selection.posterior import Engine, NoRecord, Posterior, Remarks, VisitScorer
from bayesift.inference.selection.states import Draws
from bayesift.inference.selection.tally import summarise, tally_draws
from bayesift.models.selection.problem import Problem

#: Stands for the sampler of such draws.
FOREIGN = "pymc"


class DrawnEngine(Engine[NoRecord]):
    """A model's probability is its share of the draws, since the rest of the model is unknown."""

    method, record_type, record, fits_any_model = "mcmc", NoRecord, NoRecord(), False

    def run(self) -> NoReturn:
        raise DataError("These draws were made by pm.sample. Sample the model again.")

    def scorer(self, posterior: Posterior) -> VisitScorer:
        return VisitScorer(self.problem, posterior.sample)

    def given(self, posterior: Posterior, model: np.ndarray) -> Posterior:
        if not len(rows := posterior.sample.draws_of(model)):
            raise DataError("No draw fell on that model. Use the average, or sample for longer.")
        shape, offsets = posterior.sample.draws.shape, posterior.offsets
        rows = np.resize(rows, shape).ravel()
        gammas = np.broadcast_to(np.isin(np.arange(posterior.p), model), (*shape, posterior.p))
        offsets = None if offsets is None else offsets[rows]
        return _posterior(self.problem.only(model), gammas, posterior.draws.take(rows), offsets)

    def remarks(self, posterior: Posterior) -> Remarks:
        count = posterior.sample.draws.size
        return Remarks(f"The posterior is that of {count:,} draws from a PyMC model.")


def posterior_from_draws(
    problem: Problem,
    gammas: np.ndarray,
    beta: np.ndarray,
    intercept: np.ndarray,
    scalars: Mapping[str, np.ndarray],
    effects: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> Posterior:
    """Every array starts with (chain, draw). ``beta`` is by column of X, and 0 where it is out."""
    count = intercept.size
    held = np.column_stack([gammas.reshape(count, -1) != 0, np.ones(count, bool)])
    members = as_models(held[:, problem.column_owners])
    dense = np.column_stack([intercept.ravel(), beta.reshape(count, -1)[:, problem.form.order]])
    draws = Draws(
        members,
        np.take_along_axis(dense, members, axis=1) * (members >= 0),
        {name: np.ravel(values) for name, values in scalars.items()},
        None if effects is None else effects.reshape(count, -1),
    )
    offsets = None if offset is None else offset.reshape(count, offset.shape[-1])
    return _posterior(problem, gammas, draws, offsets)


def _posterior(
    problem: Problem, gammas: np.ndarray, draws: Draws, offsets: np.ndarray | None
) -> Posterior:
    chains, length, _ = gammas.shape
    ends = np.cumsum(batch_lengths(length))[:-1]
    sample, inclusion, mixing = pool([list(map(_batch, np.split(c != 0, ends))) for c in gammas])
    top = sample.ranked_models
    tally = tally_draws(problem, sample.drawn_models, draws)
    summaries = summarise(tally, problem.column_owners, top, 0.0, inclusion)
    engine = DrawnEngine(problem, SamplerOptions(length, 0, chains, random_seed=0), FOREIGN)
    return Posterior(engine, summaries, mixing, sample, draws, offsets)


def _batch(gammas: np.ndarray) -> Batch:
    share = gammas.mean(axis=0)
    with np.errstate(divide="ignore"):
        return Batch([as_models(gammas)], share, np.log1p(-share))
