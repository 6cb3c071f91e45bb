"""A selection's posterior as a :class:`Record`, and back. See docs/reference/saving.md."""

import numpy as np

from bayesift.analysis.storage.migrations import upgraded
from bayesift.data.record import Record
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.dispatch import engine_type
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.selection.states import Draws, Mixing, Sample, Summaries
from bayesift.models.selection.description import describe, describe_prior, prior_from, problem_from
from bayesift.models.selection.priors import Prior


def to_record(posterior: Posterior, prior: Prior) -> Record:
    """A posterior as plain data, with the ``prior`` that the caller asked for.

    Under eb-global that differs from the problem's own, whose g is the one estimated.
    """
    options, draws = posterior.options, posterior.draws
    meta = describe(posterior.problem) | {
        "prior": describe_prior(prior),
        "method": posterior.engine.method,
        "sampler": posterior.engine.sampler,
        "options": {k: getattr(options, k) for k in ("draws", "tune", "chains", "random_seed")},
    }
    parts = {
        "findings": vars(posterior.summaries),
        "sample": vars(posterior.sample),
        "mixing": vars(posterior.mixing) if posterior.mixing else {},
        "parameters": {"members": draws.members, "values": draws.values, **draws.scalars},
        "extras": posterior.engine.record._asdict(),
    }
    arrays = {
        f"{name}.{key}": np.asarray(v) for name, part in parts.items() for key, v in part.items()
    }
    if draws.effects is not None:
        arrays["parameters.effects"] = draws.effects
    if posterior.offsets is not None:
        arrays["extras.offset"] = posterior.offsets
    record = Record("selection", meta, arrays)
    record.put_table(posterior.problem.table)
    return record


def from_record(record: Record) -> tuple[Posterior, Prior]:
    """The posterior and the prior that :func:`to_record` described, in any format."""
    record = upgraded(record)
    meta, mixing = record.meta, _under(record, "mixing")
    problem = problem_from(record.get_table(), meta)
    options, extras = SamplerOptions(**meta["options"]), _under(record, "extras")
    engine = engine_type(problem, meta["method"], meta["sampler"])(
        problem, options, meta["sampler"]
    )
    offsets = extras.pop("offset", None)
    engine.record = engine.record_type(**extras)
    drawn = _under(record, "parameters")
    members, values, effects = drawn.pop("members"), drawn.pop("values"), drawn.pop("effects", None)
    posterior = Posterior(
        engine,
        Summaries(**_under(record, "findings")),
        Mixing(**mixing) if mixing else None,
        Sample(**_under(record, "sample")),
        Draws(members, values, drawn, effects),
        offsets,
    )
    return posterior, prior_from(Prior, meta["prior"])


def _under(record: Record, part: str) -> dict[str, np.ndarray]:
    arrays = record.arrays.items()
    return {k.removeprefix(f"{part}."): v for k, v in arrays if k.startswith(f"{part}.")}
