"""What a named study is given, and what it hands back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bayesift.studies import problem
from bayesift.studies.problem import Method, Score, StudyDesign
from bayesift.studies.result import Study
from bayesift.studies.runner import run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Outcome:
    """Tables by title, sentences to show before and after them, and files to write by name."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)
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
        score: Score = problem.score,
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
