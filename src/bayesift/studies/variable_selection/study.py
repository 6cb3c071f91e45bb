"""Tables 2 to 7 of Celeux, Marin and Robert: Examples 1 to 4, and body fat."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesift.analysis.plots.drawing import panels
from bayesift.models.selection.priors import Prior
from bayesift.studies.problem import Method, StudyDesign
from bayesift.studies.result import Study, with_error
from bayesift.studies.runner import Outcome, StudyPlan
from bayesift.studies.variable_selection import published
from bayesift.studies.variable_selection.methods import selection
from bayesift.studies.variable_selection.rivals import dantzig, elastic_net, lasso

DEFAULT = "bayesift"
HEADINGS = {"rmse": "RMSE", "hits": "hits", "false_positives": "false", "size": "size"}
DANTZIG_FORMS: dict[str, Method] = {
    "refitted": partial(dantzig, refit=True),
    "small-bounds": partial(dantzig, widest=0.01),
}


def published_methods() -> dict[str, Method]:
    """Return the 11 published methods, and our default with model averaging."""
    from bayesift.models.selection.priors import HyperG

    priors: list[str | Prior] = ["aic", "bic", "bric", "eb-local", "eb-global"]
    priors += [HyperG(a=3), HyperG(a=4), "jeffreys"]
    methods = [selection("best", prior=prior, model_prior="uniform") for prior in priors]
    methods += [lasso, dantzig, elastic_net, selection()]
    return dict(zip([*published.METHODS, DEFAULT], methods, strict=True))


def reproduce(name: str, design: StudyDesign, plan: StudyPlan) -> Outcome:
    """Run the design of the published table `name`, and set our figures beside it."""
    outcome = Outcome()
    repeats = published.published_repeats(name)
    study = outcome.keep(name, plan.run(name, design, published_methods(), repeats))
    if study.table.empty:
        return outcome
    title = f"{name}: medians of {study.repeats} repeats, ours ± error (published)"
    outcome.tables[title] = _side_by_side(study, name)
    if name == "bodyfat":
        counts = published.compare_selections(study)
        title = f"{name}: splits out of 25 that selected each column, ours (published)"
        cells = pd.Series(map(_count_cell, counts["estimate"], counts["published"]), counts.index)
        outcome.tables[title] = cells.unstack(0, sort=False)
    distant = _distant(study, name)
    outcome.notes.append(f"{name}: {len(distant)} cells are over three standard errors away.")
    if len(distant):
        outcome.tables[f"{name}: cells over three standard errors away"] = distant.round(3)
    if "DZ" in distant.index.get_level_values("method"):
        forms = {}
        for form, method in DANTZIG_FORMS.items():
            part = f"{name}-{form}"
            other = outcome.keep(part, plan.run(part, design, {"DZ": method}, repeats))
            if not other.table.empty:
                forms[form] = _side_by_side(other, name).assign(distant=len(_distant(other, name)))
        if forms:
            title = f"{name}: other forms of the Dantzig selector; the source does not name its own"
            outcome.tables[title] = pd.concat(forms)
    outcome.figures[name] = _figure(study, name)
    return outcome


def _medians(study: Study, name: str) -> dict[str, pd.DataFrame]:
    metrics = ("rmse", *published.COUNTS[name])
    return {metric: published.compare_medians(study, name, metric) for metric in metrics}


def _distant(study: Study, name: str) -> pd.DataFrame:
    cells = pd.concat(_medians(study, name)).swaplevel()
    if name == "bodyfat":
        cells = pd.concat([cells, published.compare_selections(study)])
    return cells[cells["z"].abs() > 3].rename_axis(["method", "figure"])


def _count_cell(ours: float, theirs: float) -> str:
    return f"{ours:.3g}" + ("" if np.isnan(theirs) else f" ({theirs:.0f})")


def _side_by_side(study: Study, name: str) -> pd.DataFrame:
    columns = {}
    for metric, table in _medians(study, name).items():
        digits = 3 if metric == "rmse" else 1
        theirs = [
            "" if np.isnan(figure) else f" ({figure:.{3 if metric == 'rmse' else 0}f})"
            for figure in table["published"]
        ]
        columns[HEADINGS[metric]] = with_error(table, digits) + pd.Series(theirs, table.index)
        if metric == "rmse":
            columns["z"] = table["z"].map(lambda z: "" if np.isnan(z) else f"{z:+.1f}")
    return pd.DataFrame(columns)


def _figure(study: Study, name: str) -> Figure:
    errors = published.compare_medians(study, name, "rmse")
    (ax,) = panels(1, (6.5, 4.5))
    study.plot("rmse", "median", ax)
    ax.plot(errors["published"], np.arange(len(errors)), "x", color="C3", label="published")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1))
    ax.set_title(name, loc="left")
    return ax.figure
