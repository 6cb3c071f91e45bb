"""Simulation-based calibration of every sampler, at full size."""

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from bayesift.analysis.plots.drawing import panels
from bayesift.inference.jobs import progress
from bayesift.studies.calibration import Calibration, calibrate
from bayesift.studies.runner import Outcome, StudyPlan

SIMULATIONS = 500


def calibrate_case(name: str, simulations: int, random_seed: int = 0) -> Calibration:
    """Calibrate one of `calibration_cases.CASES`."""
    from bayesift.studies.calibration_cases import CASES

    with threadpool_limits(1, "blas"):
        options = CASES[name]()._asdict()
        return calibrate(
            **options, simulations=simulations, random_seed=random_seed, progressbar=False
        )


def _attempt(name: str, simulations: int, random_seed: int) -> Calibration | str:
    try:
        return calibrate_case(name, simulations, random_seed)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def calibration_study(settings: StudyPlan) -> Outcome:
    """Rank the truth under each sampler, test the ranks, and draw them."""
    from bayesift.studies.calibration_cases import CASES

    simulations = settings.repeats or SIMULATIONS
    calls = [delayed(_attempt)(name, simulations, settings.random_seed) for name in CASES]
    with progress("calibration", None, settings.progressbar):
        results = Parallel(settings.n_jobs, batch_size=1)(calls)
    axes = panels(len(CASES), (5.2, 2.3), 2)
    outcome, rows, ranks = Outcome(figures={"calibration": axes[0].figure}), {}, {}
    for result, name, ax in zip(results, CASES, axes, strict=False):
        if isinstance(result, str):
            outcome.problems.append(f"{name}: {result}")
            continue
        p_values = result.p_values
        rows[name] = len(p_values), p_values.idxmin(), f"{p_values.min():.2g}", result.passed
        ranks[name] = result.ranks.stack()
        result.plot(ax).set_title(name, loc="left", fontsize=10)
        if not result.passed:
            outcome.problems.append(f"{name}: the ranks of {p_values.idxmin()} are not uniform.")
    if rows:
        headings = ["quantities", "least uniform", "its p-value", "passed"]
        title = f"calibration: {simulations} simulations of each sampler"
        outcome.tables[title] = pd.DataFrame.from_dict(rows, "index", columns=headings)
        tidy = pd.concat(ranks, names=["sampler", "simulation", "quantity"])
        outcome.results["calibration"] = tidy.rename("rank").reset_index()
    return outcome
