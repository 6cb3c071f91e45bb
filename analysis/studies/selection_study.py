"""Tables 2 to 7 of Celeux, Marin and Robert: Examples 1 to 4, and body fat."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesift.analysis.studies import published
from bayesift.analysis.studies.outcome import Outcome, Settings, panels
from bayesift.analysis.studies.problem import Design, Method
from bayesift.analysis.studies.result import Study, with_error
from bayesift.analysis.studies.selection_methods import selection
from bayesift.analysis.studies.selection_rivals import dantzig, elastic_net, lasso

DEFAULT = "bayesift"
HEADINGS = {"rmse": "RMSE", "hits": "hits", "false_positives": "false", "size": "size"}


def published_methods() -> dict[str, Method]:
    """Return the 11 published methods, and our default with model averaging."""
    from bayesift.models.selection_priors import HyperG

    priors: list[Any] = ["aic", "bic", "bric", "eb-local", "eb-global"]
    priors += [HyperG(a=3), HyperG(a=4), "jeffreys"]
    methods = [selection("best", prior=prior, model_prior="uniform") for prior in priors]
    methods += [lasso, dantzig, elastic_net, selection()]
    return dict(zip([*published.METHODS, DEFAULT], methods, strict=True))


def reproduce(name: str, design: Design, settings: Settings) -> Outcome:
    """Run the design of the published table `name`, and set our figures beside it."""
    outcome = Outcome()
    repeats = published.published_repeats(name)
    study = outcome.keep(name, settings.run(name, design, published_methods(), repeats))
    metrics = [m for m in ("rmse", *published.COUNTS[name]) if m in study.metrics]
    if not metrics:
        return outcome
    compared = {metric: published.compare_medians(study, name, metric) for metric in metrics}
    title = f"{name}: medians of {study.repeats} repeats, ours ± error (published)"
    outcome.tables[title] = _side_by_side(compared)
    distant = pd.concat(compared, names=["figure"]).swaplevel()
    if name == "bodyfat":
        counts = published.compare_selections(study)
        distant = pd.concat([distant, counts])
        title = f"{name}: splits out of 25 that selected each column, ours (published)"
        cells = pd.Series(map(_count_cell, counts["estimate"], counts["published"]), counts.index)
        outcome.tables[title] = cells.unstack(0, sort=False)
    distant = distant[distant["z"].abs() > 3].rename_axis(["method", "figure"])
    outcome.notes.append(f"{name}: {len(distant)} cells are over three standard errors away.")
    if len(distant):
        outcome.tables[f"{name}: cells over three standard errors away"] = distant.round(3)
    if "DZ" in distant.index.get_level_values("method"):
        _try_refitted_dantzig(name, design, settings, outcome)
    outcome.figures[name] = _figure(study, name, compared["rmse"])
    return outcome


def _try_refitted_dantzig(name: str, design: Design, settings: Settings, outcome: Outcome) -> None:
    methods: dict[str, Method] = {"DZ": partial(dantzig, refit=True)}
    part = f"{name}-refitted"
    study = outcome.keep(
        part, settings.run(part, design, methods, published.published_repeats(name))
    )
    metrics = ("rmse", *published.COUNTS[name])
    compared = {metric: published.compare_medians(study, name, metric) for metric in metrics}
    title = f"{name}: the Dantzig selector with a least-squares refit"
    outcome.tables[title] = _side_by_side(compared)
    outcome.notes.append(
        f"{name}: the source does not say which form of the Dantzig selector it ran, so the "
        "two-stage form is shown too."
    )


def _count_cell(ours: float, theirs: float) -> str:
    return f"{ours:.3g}" + ("" if np.isnan(theirs) else f" ({theirs:.0f})")


def _side_by_side(compared: dict[str, pd.DataFrame]) -> pd.DataFrame:
    columns = {}
    for metric, table in compared.items():
        digits = 3 if metric == "rmse" else 1
        theirs = [
            "" if np.isnan(figure) else f" ({figure:.{3 if metric == 'rmse' else 0}f})"
            for figure in table["published"]
        ]
        columns[HEADINGS[metric]] = with_error(table, digits) + pd.Series(theirs, table.index)
        if metric == "rmse":
            columns["z"] = table["z"].map(lambda z: "" if np.isnan(z) else f"{z:+.1f}")
    return pd.DataFrame(columns)


def _figure(study: Study, name: str, errors: pd.DataFrame) -> Any:
    figure, (ax,) = panels(1, 1, 6.5, 4.5)
    study.plot("rmse", "median", ax)
    ax.plot(errors["published"], np.arange(len(errors)), "x", color="C3", label="published")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1))
    ax.set_title(name, loc="left")
    return figure
