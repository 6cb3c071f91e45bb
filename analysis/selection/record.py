"""A solved selection as a :class:`Record`, and back. See docs/saving.md."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from bayesift.analysis.sampling import SamplerOptions
from bayesift.analysis.selection.posterior import Draws, Findings, Mixing, Sample
from bayesift.analysis.selection.run import solution_type
from bayesift.analysis.selection.solution import Solution
from bayesift.analysis.storage.netcdf import Record
from bayesift.data.errors import DataError
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import Prior, Proper
from bayesift.models.selection.problem import make_problem

T = TypeVar("T")
# ArviZ's posterior group gets at most so many terms and columns. The fit's own arrays are whole.
_MOST_ENTRIES = 256
_PARTS = {"findings": Findings, "sample": Sample, "mixing": Mixing}


def to_record(solution: Solution, prior: Prior) -> Record:
    """``prior`` is the one asked for, which under eb-global is not the one solved with."""
    from bayesift.analysis.selection.idata import groups

    problem, options = solution.problem, solution.options
    meta = {
        "prior": _describe(prior),
        "solved_prior": _describe(problem.prior),
        "model_prior": _describe(problem.model_prior),
        "restrictions": problem.restrictions,
        "family": problem.family.name,
        "method": solution.method,
        "sampler": solution.sampler,
        "options": {k: getattr(options, k) for k in ("draws", "tune", "chains", "random_seed")},
    }
    parts = {name: part for name in _PARTS if (part := getattr(solution, name)) is not None}
    arrays = {f"{name}.{key}": v for name, part in parts.items() for key, v in vars(part).items()}
    draws = solution.draws
    named = {"members": draws.members, "values": draws.values, "effects": draws.effects}
    arrays |= {f"parameters.{k}": v for k, v in (named | draws.scalars).items() if v is not None}
    arrays |= {f"extras.{name}": values for name, values in solution.extras.items()}
    stored = groups(solution)
    del stored["log_likelihood"]
    present = solution.findings.present[1:][np.argsort(problem.form.order)]
    leading = {"term": solution.findings.log_in, "coefficient": present}
    stored["posterior"] = stored["posterior"].isel(
        {dim: np.sort(np.argsort(-v, kind="stable")[:_MOST_ENTRIES]) for dim, v in leading.items()}
    )
    record = Record("selection", meta, arrays, stored)
    record.put_table(problem.table)
    return record


def from_record(record: Record) -> tuple[Solution, Prior]:
    meta = record.meta
    problem = make_problem(
        record.get_table(),
        family=meta.get("family", "gaussian"),
        prior=_rebuild(Prior, meta["solved_prior"]),
        model_prior=_rebuild(ModelPrior, meta["model_prior"]),
        **meta["restrictions"],
    )
    method = meta.get("method", "mcmc" if "mixing.mcse" in record.arrays else "exact")
    solution = solution_type(problem, method)(
        problem,
        method,
        meta["sampler"],
        SamplerOptions(**meta["options"]),
        Findings(**_under(record, "findings")),
        Mixing(**mixing) if (mixing := _under(record, "mixing")) else None,
        _under(record, "extras"),
    )
    drawn = _under(record, "parameters")
    members, values, effects = drawn.pop("members"), drawn.pop("values"), drawn.pop("effects", None)
    # Format 1 holds an infinite g under the criteria.
    scalars = {k: v for k, v in drawn.items() if k != "g" or np.isfinite(v).all()}
    solution.knowing(
        sample=Sample(**_under(record, "sample")), draws=Draws(members, values, scalars, effects)
    )
    return solution, _rebuild(Prior, meta["prior"])


def _under(record: Record, part: str) -> dict[str, np.ndarray]:
    arrays = record.arrays.items()
    return {k.removeprefix(f"{part}."): v for k, v in arrays if k.startswith(f"{part}.")}


def _describe(prior: Prior | ModelPrior) -> dict[str, Any]:
    return {"class": type(prior).__name__, "fields": asdict(prior)}


def _descendants(base: type[T]) -> Iterator[type[T]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)


def _rebuild(base: type[T], described: dict[str, Any]) -> T:
    """The file only names a class. It must be one that this process has already defined."""
    values = dict(described["fields"])
    if values.get("proper"):
        values["proper"] = Proper(**values["proper"])
    for kind in _descendants(base):
        if kind.__name__ == described["class"]:
            return kind(**values)
    raise DataError(
        f"The fit was made with a prior of class {described['class']!r}, which is not one of "
        "bayesift's. Define or import that class, then load the fit."
    )
