"""Figure 1 of Grollemund and others, and the comparison with other methods that they announce."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesift.analysis.plots.drawing import panels
from bayesift.custom_steps.functional.quadrature import trapezoid_weights
from bayesift.studies.functional_regression import rivals
from bayesift.studies.functional_regression.designs import curves
from bayesift.studies.functional_regression.methods import fit_curves, functional
from bayesift.studies.problem import Method
from bayesift.studies.result import Study, with_error
from bayesift.studies.runner import Outcome, StudyPlan
from bayesift.studies.variable_selection.designs import splits

OURS = "bayesift"
SHAPES = ("step", "smooth")
# A heading, and 1 where smaller is better.
MEASURES = {
    "coefficient_error": ("L² error", 1),
    "support_accuracy": ("support right", -1),
    "rmse": ("test RMSE", 1),
}


def figure_one(plan: StudyPlan) -> Outcome:
    """Draw the step estimate over the truth, for a step and a smooth coefficient."""
    from bayesift.models.functional.priors import NIG

    methods = {
        "published, K = 5": {"prior": NIG(), "sampler": "gibbs", "n_intervals": 5},
        "default": {},
    }
    axes = panels(4, (4.5, 2.8), 2)
    figure = axes[0].figure
    outcome, rows = Outcome(figures={"figure1": figure}), []
    for column, shape in enumerate(SHAPES):
        rng = np.random.default_rng([plan.random_seed, column])
        problem = curves(shape)(rng)
        task = problem.task()
        t = rivals.curve_grid(task)
        for (name, arguments), ax in zip(methods.items(), axes[column::2], strict=True):
            fit = fit_curves(task, rng, arguments | {"progressbar": plan.progressbar and None})
            beta = fit.coefficient()
            ax.fill_between(t, beta["lower"], beta["upper"], color="0.92", label="95% band")
            ax.plot(t, problem.coefficients, "k", linewidth=1.2, label="truth")
            ax.plot(t, beta["mean"], "C0", linewidth=1, label="posterior mean")
            ax.step(t, beta["steps"], "C3", where="mid", label="step estimate")
            ax.set_title(f"{shape} coefficient: {name}", loc="left", fontsize=10)
            ax.set(xlabel="t", ylabel="β(t)")
            gaps = beta[["mean", "steps", "mode"]].sub(problem.coefficients, axis=0)
            errors = np.sqrt(gaps.pow(2).T @ trapezoid_weights(t))
            r_hat = fit.diagnostics()["r_hat"].max()
            rows.append({"coefficient": shape, "method": name, **errors, "R-hat": r_hat})
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    outcome.results["figure1"] = table = pd.DataFrame(rows)
    title = "figure1: L² error of each estimator, on one data set each"
    outcome.tables[title] = table.set_index(["coefficient", "method"]).round(3)
    return outcome


def compare(spectra: pd.DataFrame, fat: pd.Series, plan: StudyPlan) -> Outcome:
    """Run our default and five rivals on simulated curves and on the Tecator spectra."""
    methods: dict[str, Method] = {
        OURS: functional(),
        "spline": rivals.penalised_spline,
        "PCR": rivals.principal_components,
        "PLS": rivals.partial_least_squares,
        "FLiRTI": rivals.flirti,
        "fused lasso": rivals.bayesian_fused_lasso,
    }
    grid = spectra.columns.astype(float).to_numpy()
    studies = {shape: plan.run(shape, curves(shape), methods, 20) for shape in SHAPES}
    studies["tecator"] = plan.run("tecator", splits(spectra, fat, 172, grid=grid), methods, 10)
    usual = splits(spectra, fat, 172, grid=grid, shuffle=False)
    studies["tecator-usual"] = replace(plan, repeats=None).run("tecator-usual", usual, methods, 1)

    outcome = Outcome()
    for name, study in studies.items():
        if not outcome.keep(name, study).table.empty:
            title = f"{name}: means of {study.repeats} repeats ± errors, and median processor time"
            outcome.tables[title] = _table(study)
            outcome.notes += [f"{name}: {sentence}" for sentence in losses(study)]
    shown = [("step", "coefficient_error"), ("step", "support_accuracy")]
    shown += [("smooth", "coefficient_error"), ("tecator", "rmse")]
    axes = panels(4, (4.5, 2.6), 2)
    outcome.figures["functional"] = axes[0].figure
    for (name, metric), ax in zip(shown, axes, strict=True):
        if metric in studies[name].metrics:
            studies[name].plot(metric, ax=ax).set_title(name, loc="left")
            ax.set_xlabel(f"{MEASURES[metric][0]}: mean ± 2 errors")
    return outcome


def losses(study: Study) -> list[str]:
    """Name each rival that beats us by more than two standard errors of the paired difference."""
    sentences = []
    for metric, (heading, sign) in MEASURES.items():
        if metric in study.metrics and OURS in study.values(metric):
            gaps = study.summary(metric, baseline=OURS)
            better = gaps[sign * gaps["estimate"] < -2 * gaps["error"]].abs()
            for rival, margin in with_error(better).items():
                sentences.append(f"{rival} beats {OURS} on {heading}, by {margin}.")
    return sentences


def _table(study: Study) -> pd.DataFrame:
    columns = {
        heading: with_error(study.summary(metric))
        for metric, (heading, _) in MEASURES.items()
        if metric in study.metrics
    }
    if "r_hat" in study.metrics:
        columns["worst R-hat"] = study.values("r_hat").max().round(3)
    columns["seconds"] = study.values("seconds").median().round(2)
    return pd.DataFrame(columns, study.methods)
