"""``bayesift study NAME``: the published experiments, and the calibration checks."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from bayesift.analysis.studies.outcome import Outcome, Settings

TABLES = ("example1", "example2", "example3", "example4", "bodyfat")
NAMES = (*TABLES, "tables", "gibbs", "figure1", "functional", "calibration", "coverage")


def study(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(NAMES)}.")],
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Repeats or simulations. Default: full size.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the data and every method.")] = 0,
    cores: Annotated[int | None, typer.Option(min=1, help="Workers. Default: all cores.")] = None,
    output: Annotated[
        Path, typer.Option(help="Folder for results and plots. A rerun resumes from it.")
    ] = Path("bayesift-studies"),
) -> None:
    """Rerun a published experiment, or check calibration. Exits with 1 if anything failed."""
    from bayesift.analysis.studies.outcome import Settings

    chosen = "".join(filter(str.isalnum, name.lower()))
    if chosen not in NAMES:
        raise DataError(f"There is no study {name!r}. Choose one of: {', '.join(NAMES)}.")
    if chosen in (*TABLES, "tables") and find_spec("sklearn") is None:
        raise DataError("The lasso and elastic net need scikit-learn: pip install scikit-learn.")
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"--output {output} cannot be a folder: {error.strerror}.") from error
    failed = False
    for outcome in _outcomes(chosen, Settings(output, repeats, seed, cores or -1)):
        _deliver(outcome, output)
        failed |= bool(outcome.problems)
    if failed:
        raise typer.Exit(1)


def _outcomes(name: str, settings: Settings) -> Iterator[Outcome]:
    from bayesift import datasets
    from bayesift.analysis.studies import calibration_study, coverage_study
    from bayesift.analysis.studies.functional_regression import study as functional_study
    from bayesift.analysis.studies.variable_selection import gibbs as selection_gibbs
    from bayesift.analysis.studies.variable_selection import study as selection_study
    from bayesift.analysis.studies.variable_selection.designs import example, splits

    if name == "tables":
        for table in TABLES:
            yield from _outcomes(table, settings)
    elif name == "bodyfat":
        men = datasets.bodyfat()
        design = splits(men.drop(columns="bodyfat"), men["bodyfat"], 151)
        yield selection_study.reproduce(name, design, settings)
    elif name in TABLES:
        yield selection_study.reproduce(name, example(int(name[-1])), settings)
    elif name == "functional":
        meat = datasets.tecator()
        yield functional_study.compare(meat.drop(columns="fat"), meat["fat"], settings)
    else:
        simulated = {
            "gibbs": selection_gibbs.gibbs_study,
            "figure1": functional_study.figure_one,
            "calibration": calibration_study.calibration_study,
            "coverage": coverage_study.coverage_study,
        }
        yield simulated[name](settings)


def _deliver(outcome: Outcome, folder: Path) -> None:
    for sentence in outcome.problems:
        typer.echo(f"FAILED {sentence}\n")
    for title, table in outcome.tables.items():
        typer.echo(f"{title}\n{table.to_string(na_rep='')}\n")
    for sentence in outcome.notes:
        typer.echo(f"{sentence}\n")
    for name, table in outcome.results.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    for name, figure in outcome.figures.items():
        figure.savefig(folder / f"{name}.png", dpi=110)
    written = [f"{name}.csv" for name in outcome.results] + [f"{n}.png" for n in outcome.figures]
    typer.echo(f"Wrote {', '.join(written)} in {folder}", err=True)
