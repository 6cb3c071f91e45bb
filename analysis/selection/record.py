"""A solved selection as a :class:`Record`, and back. See docs/saving.md."""

import numpy as np

from bayesift.analysis.selection.migration import rescale_large_counts, with_consistent_means
from bayesift.data.record import Record
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.dispatch import engine_type
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.selection.states import Draws, Mixing, Sample, Summaries
from bayesift.models.selection.description import describe, describe_prior, prior_from, problem_from
from bayesift.models.selection.priors import Prior


def to_record(posterior: Posterior, prior: Prior) -> Record:
    """``prior`` is the one asked for, which under eb-global is not the one solved with."""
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
    meta, mixing = record.meta, _under(record, "mixing")
    problem = problem_from(record.get_table(), meta)
    method = meta.get("method", "mcmc" if mixing else "exact")
    options, extras = SamplerOptions(**meta["options"]), _under(record, "extras")
    engine = engine_type(problem, method, meta["sampler"])(problem, options, meta["sampler"])
    offsets = extras.pop("offset", None)
    engine.record = engine.record_type(**extras)
    drawn = _under(record, "parameters")
    members, values, effects = drawn.pop("members"), drawn.pop("values"), drawn.pop("effects", None)
    # Format 1 holds an infinite g under the criteria.
    scalars = {k: v for k, v in drawn.items() if k != "g" or np.isfinite(v).all()}
    posterior = Posterior(
        engine,
        Summaries(**_under(record, "findings")),
        Mixing(**mixing) if mixing else None,
        Sample(**_under(record, "sample")),
        Draws(members, values, scalars, effects),
        offsets,
    )
    if record.format < 3:
        rescale_large_counts(posterior)
    if method == "laplace" and record.format < 3:
        posterior.summaries = with_consistent_means(posterior)
    return posterior, prior_from(Prior, meta["prior"])


def _under(record: Record, part: str) -> dict[str, np.ndarray]:
    arrays = record.arrays.items()
    return {k.removeprefix(f"{part}."): v for k, v in arrays if k.startswith(f"{part}.")}
