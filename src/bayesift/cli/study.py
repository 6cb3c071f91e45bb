"""``bayesift study NAME``: the published experiments, and the calibration checks."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from bayesift.studies.runner import Outcome, StudyPlan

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
    scheduler: Annotated[
        str | None, typer.Option(help="Address of a Dask scheduler whose workers do the work.")
    ] = None,
) -> None:
    """Rerun a published experiment, or check calibration. Exits with 1 if anything failed."""
    from bayesift.inference.cluster import on_cluster
    from bayesift.studies.runner import StudyPlan

    chosen = "".join(filter(str.isalnum, name.lower()))
    if chosen not in NAMES:
        raise DataError(f"There is no study {name!r}. Choose one of: {', '.join(NAMES)}.")
    if chosen in (*TABLES, "tables", "functional") and find_spec("sklearn") is None:
        raise DataError("The rivals in this study need scikit-learn: pip install scikit-learn.")
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"--output {output} cannot be a folder: {error.strerror}.") from error
    failed = False
    with on_cluster(scheduler):
        for outcome in _outcomes(chosen, StudyPlan(output, repeats, seed, cores or -1)):
            _deliver(outcome, output)
            failed |= bool(outcome.problems)
    if failed:
        raise typer.Exit(1)


def _outcomes(name: str, plan: StudyPlan) -> Iterator[Outcome]:
    from bayesift import datasets
    from bayesift.studies import calibration_study, coverage_study
    from bayesift.studies.functional_regression.study import compare, figure_one
    from bayesift.studies.variable_selection.designs import example, splits
    from bayesift.studies.variable_selection.gibbs import gibbs_study
    from bayesift.studies.variable_selection.study import reproduce

    if name == "tables":
        for table in TABLES:
            yield from _outcomes(table, plan)
    elif name == "bodyfat":
        men = datasets.bodyfat()
        design = splits(men.drop(columns="bodyfat"), men["bodyfat"], 151)
        yield reproduce(name, design, plan)
    elif name in TABLES:
        yield reproduce(name, example(int(name[-1])), plan)
    elif name == "functional":
        meat = datasets.tecator()
        yield compare(meat.drop(columns="fat"), meat["fat"], plan)
    else:
        simulated = {
            "gibbs": gibbs_study,
            "figure1": figure_one,
            "calibration": calibration_study.calibration_study,
            "coverage": coverage_study.coverage_study,
        }
        yield simulated[name](plan)


def _deliver(outcome: Outcome, folder: Path) -> None:
    import matplotlib.pyplot as plt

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
        plt.close(figure)
    written = [f"{name}.csv" for name in outcome.results] + [f"{n}.png" for n in outcome.figures]
    typer.echo(f"Wrote {', '.join(written)} in {folder}", err=True)
