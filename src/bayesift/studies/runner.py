"""Run methods on repeats of a design, alone or as a part of a named study."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import numpy as np
import pandas as pd
from rich.markup import escape
from threadpoolctl import threadpool_limits

from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError
from bayesift.inference.cluster import dask_backend, run_on_cluster
from bayesift.inference.jobs import progress
from bayesift.studies import problem as problems
from bayesift.studies.journal import Entry, Journal, fingerprint
from bayesift.studies.problem import Estimate, Method, Score, StudyDesign, StudyProblem
from bayesift.studies.result import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each worker has about so many repeats between two writes to the store.
_ROUND = 6


def run(
    design: StudyDesign,
    methods: Mapping[str, Method] | Sequence[Method],
    repeats: int = 100,
    *,
    score: Score = problems.score,
    random_seed: int = 0,
    n_jobs: int | None = None,
    store: str | Path | None = None,
    progressbar: bool = True,
    title: str = "study",
) -> Study:
    """Fit every method on `repeats` data sets from a design, and score it.

    A repeat's data depend only on the seed and the repeat's number, and a method's generator on
    those and the method's name. So no result changes with the number of workers, the number of
    repeats, or the other methods. An exception costs only the result that raised it.

    Parameters
    ----------
    design : callable
        ``design(rng) -> Problem``.
    methods : mapping of name to callable, or list of named functions
        ``method(task, rng) -> Estimate``.
    repeats : int, default 100
    score : callable, default `score`
        ``score(problem, estimate) -> {metric: value}``. The method's processor time is added,
        as ``seconds``.
    random_seed : int, default 0
    n_jobs : int, optional
        Workers, as in joblib: -1 is all cores. The default is one, or whatever an enclosing
        ``joblib.parallel_config`` says, such as ``backend="dask"``.
    store : path, optional
        A file that receives the repeats as they end. A later call reuses the results in it whose
        data, method, score and bayesift version are unchanged, and computes the rest.
    progressbar : bool, default True
        Shown on standard error.
    title : str, default "study"
        The label of the progress bar.

    Returns
    -------
    Study
    """
    named = _by_name(methods)
    check_count("repeats", repeats, 1)
    check_count("random_seed", random_seed, 0)
    if n_jobs == 0:
        raise DataError("n_jobs is 0; give a number of workers, or -1 for all cores.")
    for argument, function in (("design", design), ("score", score), *named.items()):
        if not callable(function):
            raise DataError(f"{argument} must be a function, not {type(function).__name__}.")
    journal = Journal(store)
    setting = fingerprint(score, int(random_seed), version("bayesift"))
    prints = {name: fingerprint(name, method, setting) for name, method in named.items()}
    job = _Job(design, named, score, int(random_seed), prints)
    entries: list[Entry] = []
    with progress(escape(title), repeats, progressbar) as advance:
        for finished in _dispatch(job, repeats, journal, n_jobs):
            journal.add(entry for entry in finished if entry.key not in journal.entries)
            entries.extend(finished)
            advance(1)
    return Study.from_entries(entries, list(named), repeats)


def _by_name(methods: Mapping[str, Method] | Sequence[Method]) -> dict[str, Method]:
    if callable(methods) or not methods:
        raise DataError("methods must hold at least one method, such as {'lasso': lasso}.")
    if isinstance(methods, Mapping):
        named = {str(name): method for name, method in methods.items()}
    else:
        named = {getattr(method, "__name__", ""): method for method in methods}
    if len(named) < len(methods) or "" in named:
        raise DataError("methods need distinct names; give a dict, such as {'lasso': lasso}.")
    return named


@dataclass(frozen=True)
class _Job:
    design: StudyDesign
    methods: dict[str, Method]
    score: Score
    seed: int
    prints: dict[str, str]

    def repeat(self, number: int, known: dict[str, Entry]) -> list[Entry]:
        # One BLAS thread: the order of a sum, and so its rounding, must not follow the workers.
        with threadpool_limits(1, "blas"):
            try:
                problem = self.design(self._generator(number))
                if not isinstance(problem, StudyProblem):
                    raise TypeError(f"it returned {type(problem).__name__}, not a Problem")
            except Exception as error:
                return self.failed(number, f"design: {type(error).__name__}: {error}")
            data = fingerprint(number, *vars(problem).values())
            keys = {name: fingerprint(data, self.prints[name]) for name in self.methods}
            return [
                known.get(key) or self._fit(key, number, name, problem)
                for name, key in keys.items()
            ]

    def failed(self, number: int, reason: str) -> list[Entry]:
        return [Entry("", number, name, {}, reason) for name in self.methods]

    def _fit(self, key: str, number: int, name: str, problem: StudyProblem) -> Entry:
        stream = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
        try:
            start = time.process_time()
            estimate = self.methods[name](problem.task(), self._generator(number, stream))
            seconds = time.process_time() - start
            if not isinstance(estimate, Estimate):
                raise TypeError(f"it returned {type(estimate).__name__}, not an Estimate")
            metrics = {str(k): float(v) for k, v in self.score(problem, estimate).items()}
        except Exception as error:
            return Entry(key, number, name, {}, f"{type(error).__name__}: {error}")
        return Entry(key, number, name, metrics | {"seconds": seconds})

    def _generator(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=stream))


def _dispatch(
    job: _Job, repeats: int, journal: Journal, n_jobs: int | None
) -> Iterator[list[Entry]]:
    """Yield each repeat's entries, and outlive a worker that crashes.

    Repeats go out in rounds, since not every backend can return results one at a time.
    """
    known: dict[int, dict[str, Entry]] = {number: {} for number in range(repeats)}
    for key, entry in journal.entries.items():
        known.get(entry.repeat, {})[key] = entry
    # The multiprocessing backend would not send closures or lambdas by itself.
    call = joblib.delayed(joblib.wrap_non_picklable_objects(job.repeat))
    workers = joblib.effective_n_jobs(n_jobs)
    length = _ROUND * workers if workers > 1 else 1

    def attempt(numbers: Sequence[int]) -> list[list[Entry]]:
        try:
            if backend := dask_backend():
                return run_on_cluster(backend, [partial(job.repeat, i, known[i]) for i in numbers])
            return joblib.Parallel(n_jobs, batch_size=1)(call(i, known[i]) for i in numbers)
        except BrokenExecutor:
            if len(numbers) == 1:
                return [job.failed(numbers[0], "the worker crashed or ran out of memory")]
            # The pool does not say which repeat was at fault.
            return [attempt([number])[0] for number in numbers]

    for first in range(0, repeats, length):
        yield from attempt(range(repeats)[first : first + length])


@dataclass
class Outcome:
    """Tables by title, sentences to show before and after them, and files to write by name."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: "dict[str, Figure]" = field(default_factory=dict)
    results: dict[str, pd.DataFrame] = field(default_factory=dict)

    def keep(self, name: str, study: Study) -> Study:
        """Note a study's tidy table and its failures, and pass it on."""
        self.results[name] = study.table
        self.problems += [f"{name}: {sentence}" for sentence in study.describe_failures()]
        return study


@dataclass(frozen=True)
class StudyPlan:
    """How to run a named study. With `repeats` None it runs at full size."""

    folder: Path | None = None
    repeats: int | None = None
    random_seed: int = 0
    n_jobs: int | None = None
    progressbar: bool = True

    def run(
        self,
        name: str,
        design: StudyDesign,
        methods: Mapping[str, Method],
        full_size: int,
        score: Score = problems.score,
    ) -> Study:
        """Run one part of the study, resuming from the folder."""
        return run(
            design,
            methods,
            full_size if self.repeats is None else self.repeats,
            score=score,
            random_seed=self.random_seed,
            n_jobs=self.n_jobs,
            store=None if self.folder is None else self.folder / f"{name}.jsonl",
            progressbar=self.progressbar,
            title=name,
        )
