"""A solved selection as a :class:`Record`, and back. See docs/saving.md."""

import numpy as np

from bayesift.analysis.selection.migration import rescale_large_counts, with_consistent_means
from bayesift.data.record import Record
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.selection.dispatch import solution_type
from bayesift.inference.selection.posterior import Solution
from bayesift.inference.selection.states import Draws, Findings, Mixing, Sample
from bayesift.models.selection.description import describe, describe_prior, prior_from, problem_from
from bayesift.models.selection.priors import Prior


def to_record(solution: Solution, prior: Prior) -> Record:
    """``prior`` is the one asked for, which under eb-global is not the one solved with."""
    options, draws = solution.options, solution.draws
    meta = describe(solution.problem) | {
        "prior": describe_prior(prior),
        "method": solution.method,
        "sampler": solution.sampler,
        "options": {k: getattr(options, k) for k in ("draws", "tune", "chains", "random_seed")},
    }
    parts = {
        "findings": vars(solution.findings),
        "sample": vars(solution.sample),
        "mixing": vars(solution.mixing) if solution.mixing else {},
        "parameters": {"members": draws.members, "values": draws.values, **draws.scalars},
        "extras": solution.extras,
    }
    arrays = {f"{name}.{key}": v for name, part in parts.items() for key, v in part.items()}
    if draws.effects is not None:
        arrays["parameters.effects"] = draws.effects
    record = Record("selection", meta, arrays)
    record.put_table(solution.problem.table)
    return record


def from_record(record: Record) -> tuple[Solution, Prior]:
    meta, mixing = record.meta, _under(record, "mixing")
    problem = problem_from(record.get_table(), meta)
    method = meta.get("method", "mcmc" if mixing else "exact")
    solution = solution_type(problem, method, meta["sampler"])(
        problem,
        method,
        meta["sampler"],
        SamplerOptions(**meta["options"]),
        Findings(**_under(record, "findings")),
        Mixing(**mixing) if mixing else None,
        _under(record, "extras"),
    )
    drawn = _under(record, "parameters")
    members, values, effects = drawn.pop("members"), drawn.pop("values"), drawn.pop("effects", None)
    # Format 1 holds an infinite g under the criteria.
    scalars = {k: v for k, v in drawn.items() if k != "g" or np.isfinite(v).all()}
    solution.knowing(
        sample=Sample(**_under(record, "sample")), draws=Draws(members, values, scalars, effects)
    )
    if record.format < 3:
        rescale_large_counts(solution)
    if method == "laplace" and record.format < 3:
        solution.findings = with_consistent_means(solution)
    return solution, prior_from(Prior, meta["prior"])


def _under(record: Record, part: str) -> dict[str, np.ndarray]:
    arrays = record.arrays.items()
    return {k.removeprefix(f"{part}."): v for k, v in arrays if k.startswith(f"{part}.")}
