"""Fit each response, keep only its answer, and resume a run that was cut short."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayesift.analysis.each.responses import Analysis, ManyResponses
from bayesift.data.errors import DataError
from bayesift.data.tables.table import Table
from bayesift.inference.jobs import checkpoint, progress, run_jobs
from bayesift.inference.selection.engines.checkpoints import resume_path

# A round of responses grows until it takes so many seconds, or its tables hold so many numbers.
_SECONDS, _MOST_CELLS = 5.0, 2**26


class Answer(NamedTuple):
    """What is kept of one response's fit. One that failed has only the ``error``."""

    inclusion: np.ndarray | None = None
    #: The terms, probability and purity of each credible set.
    sets: tuple[tuple[tuple[str, ...], float, float], ...] = ()
    family: str | None = None
    method: str | None = None
    n_obs: int = 0
    converged: bool = False
    warnings: tuple[str, ...] = ()
    error: str | None = None


def run_all(
    responses: ManyResponses, analysis: Analysis, checks: bool
) -> tuple[list[Answer], Analysis]:
    """The answers, and the analysis with its seed settled, which a resumed run takes over."""
    import cloudpickle
    import joblib

    options, names = analysis.options, responses.Y.columns
    # The cores and the progress bar change no result. The caller's own classes may be local ones.
    asked = (
        analysis.method,
        analysis.sampler,
        replace(options, cores=None, progressbar=None),
        checks,
    )
    key = joblib.hash(
        [version("bayesift"), responses, asked, cloudpickle.dumps(analysis.arguments)]
    )
    journal = _Journal(resume_path(f"responses-{key}.jsonl"))
    seed, answers = journal.read(int(np.random.default_rng(options.random_seed).integers(2**53)))
    analysis = replace(analysis, options=replace(options, random_seed=seed))
    workers, size = options.workers_anywhere, 2
    most = max(_MOST_CELLS // responses.shared.X.size // workers, size)
    with progress("Responses", len(names), options.shows_progress) as advance:
        advance(len(answers))
        while len(some := names[len(answers) : len(answers) + size * workers]):
            start, tables = time.monotonic(), [_table(responses, name) for name in some]
            found = run_jobs(partial(_answer, analysis, checks), tables, workers, parcel=size // 2)
            journal.add(seed, len(answers), found)
            answers += found
            advance(len(found))
            size = min(2 * size, most) if time.monotonic() - start < _SECONDS else size
    journal.remove()
    return answers, analysis


def _table(responses: ManyResponses, name: str) -> Table | DataError:
    try:
        return responses.table(name)
    except DataError as error:
        return error


def _answer(analysis: Analysis, checks: bool, table: Table | DataError) -> Answer:
    checkpoint()
    if isinstance(table, DataError):
        return Answer(error=str(table))
    try:
        fit = analysis.fit(table)
        sets = tuple((s.terms, s.probability, s.purity) for s in fit._named_sets)
        warnings = tuple(fit.warnings if checks else fit._own_warnings())
    except Exception as error:  # Whatever it is, it must not cost the other responses.
        return Answer(error=str(error) if isinstance(error, DataError) else repr(error))
    about = fit.family, fit.method, fit.n_obs, fit.converged
    inclusion = fit._problem.by_term(np.exp(fit._posterior.summaries.log_in), 1.0)
    return Answer(inclusion, sets, *about, warnings)


class _Journal:
    """A line for each answer so far. Where nothing can be written, nothing resumes."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, seed: int) -> tuple[int, list[Answer]]:
        """The seed and the answers of an earlier run, or else this ``seed`` and none."""
        answers: list[Answer] = []
        # Two runs of one call may have written side by side.
        for own, position, answer in self._entries():
            if position == len(answers) and (own == seed or not answers):
                seed = own
                answers.append(answer)
        # A line that was cut short must not stay before those to come.
        self.remove()
        self.add(seed, 0, answers)
        return seed, answers

    def _entries(self) -> Iterator[tuple[int, int, Answer]]:
        with contextlib.suppress(OSError, ValueError), self._path.open(encoding="utf-8") as lines:
            for seed, position, fields in map(json.loads, lines):
                inclusion, sets, warnings = (
                    fields[key] for key in ("inclusion", "sets", "warnings")
                )
                fields["inclusion"] = None if inclusion is None else np.array(inclusion)
                fields["sets"] = tuple((tuple(terms), *rest) for terms, *rest in sets)
                yield seed, position, Answer(**fields | {"warnings": tuple(warnings)})

    def add(self, seed: int, first: int, answers: list[Answer]) -> None:
        entries = ([seed, k, answer._asdict()] for k, answer in enumerate(answers, first))
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(e, default=np.ndarray.tolist) + "\n" for e in entries)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
