"""How well a fit of either method predicts rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import Displayed, Listing, PrintedSummary, counted, number
from bayesift.analysis.responses import Cases, Observations, Responses, offset_of
from bayesift.analysis.survival.curves import kaplan_meier, risk_groups
from bayesift.analysis.survival.scores import concordance, left_out_shares
from bayesift.data.errors import DataError
from bayesift.inference.chains import SamplerOptions, Seed
from bayesift.inference.jobs import checkpoint, progress, run_jobs
from bayesift.inference.t_mixture import tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_BASELINE = "intercept only"
_HEADS = {"rmse": "RMSE", "se": "standard error", "r2": "R²", "brier": "Brier score", "auc": "AUC"}


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Displayed):
    """Errors of prediction, with the whole analysis repeated in each fold.

    Attributes
    ----------
    table : DataFrame
        A row for ``"average"``, a selection's ``"best"`` and ``"median"``, and
        ``"intercept only"``: ``rmse``, its standard error ``se``, and ``r2``, the share of the last
        row's squared error that is removed. Errors are weighted by any ``weights=``. A binary
        or binomial response adds ``brier`` and ``auc``, over its trials. Survival times and
        matched sets have ``concordance`` alone.
    predictions : DataFrame
        Each row's prediction by the fit that left it out, with a column for each row of ``table``.
    pointwise : DataFrame
        For each row: what was ``observed``, its ``log_score``, and whether it was ``covered``.
    folds : Series
        The fold of each row.
    warnings : list of str
    """

    table: pd.DataFrame
    predictions: pd.DataFrame
    pointwise: pd.DataFrame
    folds: pd.Series
    warnings: list[str]
    _observations: Observations

    @property
    def rmse(self) -> float:
        """The root mean squared error of the posterior mean, on the scale that was fitted."""
        return float(self.table.loc["average"].get("rmse", np.nan))

    @property
    def concordance(self) -> float:
        """Harrell's C of survival times or matched sets. Like ``rmse``, missing if undefined."""
        return float(self.table.loc["average"].get("concordance", np.nan))

    @property
    def log_score(self) -> float:
        """The mean log predictive density of a row. Higher is better.

        For a response such as ``log(y)`` it is the density of y itself. For survival times and
        matched sets it is what a row adds to the partial log-likelihood.
        """
        return float(self.pointwise["log_score"].mean())

    @property
    def coverage(self) -> float:
        """The share of the rows that fell in their 95% predictive interval."""
        return float(self.pointwise["covered"].mean())

    def _printed(self) -> PrintedSummary:
        """The printed form."""
        seen, columns = self._observations, {"estimator": list(self.table.index)}
        for name, values in self.table.items():
            rounded = [float(f"{v:.2g}") for v in values] if name == "se" else values
            shown = number if name in ("rmse", "se") else "{:.3f}".format
            columns[_HEADS.get(name, name)] = list(map(shown, rounded))
        error = mean_error(self.pointwise["log_score"].to_numpy(), seen)
        score = f"Log score: {self.log_score:.3f} a row, with standard error {error:.2g}"
        score += ", on the response's original scale" * (seen.cases.rows.log_jacobian is not None)
        if not (seen.family.is_binary or seen.family.has_risk_sets):
            score += f". The 95% intervals cover {self.coverage:.1%} of the rows"
        size = f"{counted(len(self.folds), 'row')} in {counted(self.folds.nunique(), 'fold')}"
        caption = "On" if seen.family.has_risk_sets else "Error on"
        listing = Listing(f"{caption} the rows left out", columns, "estimator")
        return PrintedSummary(f"Cross-validation of {size}", self.warnings, [listing, f"{score}."])

    def plot(self, ax: Axes | None = None) -> Axes:
        """The response against its predictions, or their calibration if they are probabilities.

        For survival times, the Kaplan-Meier curves of three groups by predicted hazard.
        """
        from bayesift.analysis.plots.outcomes import draw_survival
        from bayesift.analysis.plots.response import draw_calibration, draw_predicted

        seen, predicted = self._observations, self.predictions["average"].to_numpy()
        if seen.family.mean_is_probability:
            return draw_calibration(predicted, seen.y, seen.cases.rows.trials, ax)
        if "event" in seen.family.columns:
            groups = risk_groups(predicted).remove_unused_categories()
            curves = {
                g: kaplan_meier(seen.y, seen.cases.rows, groups == g) for g in groups.categories
            }
            return draw_survival(curves, seen.name, ax)
        observed = seen.family.scores(seen.y)
        return draw_predicted(predicted, observed, seen.name, "Predicted when left out", ax)


class Refit(NamedTuple):
    """A fit without one fold, and what it says of that fold's rows, the ``cases``."""

    responses: Responses
    cases: Cases
    weights: np.ndarray | None
    #: The posterior mean of intercept + Xβ under each estimator, ``"average"`` first.
    linear: dict[str, np.ndarray]
    #: Each row's log score and whether its 95% interval holds it, if known without draws.
    scores: np.ndarray | None
    converged: bool


#: From the positions of the training rows and of the test rows.
Refitter = Callable[[np.ndarray, np.ndarray], Refit]


class _Fold(NamedTuple):
    predictions: dict[str, np.ndarray]
    scores: np.ndarray
    converged: bool


def folds_of(seen: Observations, folds: int | ArrayLike, random_seed: Seed) -> pd.Series:
    """The fold of each of a fit's rows: the user's own labels, or those that the noise deals."""
    rng = np.random.default_rng(SamplerOptions(random_seed=random_seed).random_seed)
    index, n = seen.cases.index, len(seen.y)
    if isinstance(folds, Integral) and 2 <= (count := int(folds)) <= n:
        strata = seen.y if seen.cases.rows.classes else seen.cases.rows.event
        return pd.Series(seen.noise.folds(count, rng, strata), index, name="fold")
    if isinstance(folds, pd.Series) and not folds.index.equals(index):
        if not (folds.index.is_unique and index.isin(folds.index).all()):
            raise DataError("The index of folds differs from the data's. Give each row a label.")
        folds = folds.reindex(index)
    if np.shape(folds) != (n,):
        raise DataError(f"folds must be a whole number from 2 to {n}, or {n} labels, one a row.")
    given = pd.Series(np.array(folds), index, name="fold")
    if given.isna().any() or given.nunique() < 2:
        raise DataError("folds must hold at least two different labels, and no missing one.")
    return given


def cross_validate(
    seen: Observations, refit: Refitter, folds: int | ArrayLike, random_seed: Seed
) -> CrossValidation:
    """See ``Fit.cross_validate``."""
    rows, index, options = seen.cases.rows, seen.cases.index, seen.options
    labels = folds_of(seen, folds, random_seed)
    codes, names = pd.factorize(labels)
    with progress("Cross-validating", len(names), options.shows_progress) as advance:
        job = partial(_leave_out, seen, refit, codes)
        done = run_jobs(job, enumerate(names), options.workers, advance)
    back = np.argsort(np.argsort(codes, kind="stable"))
    predictions = pd.DataFrame(
        {
            key: np.concatenate([fold.predictions[key] for fold in done])[back]
            for key in done[0].predictions
        },
        index,
    )
    log_score, covered = np.concatenate([fold.scores for fold in done])[back].T
    if rows.log_jacobian is not None:
        log_score += rows.log_jacobian
    observed = seen.family.scores(seen.y) if rows.original is None else rows.original
    pointwise = pd.DataFrame(
        {"observed": observed, "log_score": log_score, "covered": covered}, index
    )
    warnings = []
    if unsettled := sum(not fold.converged for fold in done):
        warnings = [
            f"The chains did not converge in {counted(unsettled, 'fold')}. Fit with more draws."
        ]
    return CrossValidation(
        _errors(predictions, seen), predictions, pointwise, labels, warnings, seen
    )


def _leave_out(
    seen: Observations, refit: Refitter, codes: np.ndarray, fold: tuple[int, object]
) -> _Fold:
    code, name = fold
    train, test = np.flatnonzero(codes != code), np.flatnonzero(codes == code)
    try:
        part = refit(train, test)
    except DataError as error:
        raise DataError(f"The rows outside fold {name} cannot be fitted. {error}") from error
    cases = part.cases
    if seen.family.has_risk_sets:
        columns, scores = _by_risk_sets(seen, part, train, test)
    elif part.scores is None:
        columns, scores = _by_draws(part, seen.y[test])
    else:
        columns = {key: eta + offset_of(cases) for key, eta in part.linear.items()}
        scores = part.scores
    columns[_BASELINE] = _without_predictors(seen, train, offset_of(cases))
    checkpoint(1)
    return _Fold(columns, scores, part.converged)


def _without_predictors(seen: Observations, train: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Predictions of some rows from their ``offset``, and the mean response at ``train``."""
    if (family := seen.family).is_ordinal:
        return np.full(len(offset), seen.per_trial[train].mean())
    known = seen.y[train], seen.row_weights[train], offset_of(seen.cases)[train]
    intercept = 0.0 if family.has_risk_sets else family.matching_intercept(*known)
    return family.inverse_link(intercept + offset)


def _by_risk_sets(
    seen: Observations, part: Refit, train: np.ndarray, test: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each estimator's hazards of the rows at ``test``, and the rows' scores, with no coverage."""
    eta = np.empty(len(seen.y))
    eta[train] = part.responses.typical.eta[:, 0]
    eta[test] = np.log(part.responses.mean(part.cases).clip(1e-300))
    rest = eta[test] - part.linear["average"]
    columns = {key: seen.family.inverse_link(own + rest) for key, own in part.linear.items()}
    return columns, np.c_[left_out_shares(seen, test, eta), np.full(len(test), np.nan)]


def _by_draws(part: Refit, y: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each estimator's predictions of some rows, and the rows' scores."""
    others = dict(part.linear)
    linear = others.pop("average")
    columns = {key: np.empty(len(y)) for key in ["average", *others]}
    scores, first = np.empty((len(y), 2)), 0
    for forecast in part.responses.forecasts(part.cases, part.weights):
        rows = slice(first, first := first + len(forecast.eta))
        scores[rows] = np.c_[forecast.log_density(y[rows]), forecast.covered(y[rows], tails(0.95))]
        # The other estimators get the same offset, and the same allowance for groups and time.
        rest = (
            forecast.eta
            if part.responses.observations.noise.groups
            else forecast.eta.mean(axis=1, keepdims=True)
        )
        columns["average"][rows] = forecast.mean()
        for key, eta in others.items():
            columns[key][rows] = replace(forecast, eta=rest + (eta - linear)[rows, None]).mean()
    return columns, scores


def mean_error(values: np.ndarray, seen: Observations) -> float:
    """The standard error of a mean over the rows. A group, or a stretch of time, counts once."""
    units, n = seen.noise.units(), len(values)
    totals = np.bincount(units, values - values.mean())
    return float(np.sqrt(totals @ totals * len(totals) / max(len(totals) - 1, 1)) / n)


def _errors(predictions: pd.DataFrame, seen: Observations) -> pd.DataFrame:
    if seen.family.has_risk_sets:
        found = {name: concordance(seen, risks.to_numpy()) for name, risks in predictions.items()}
        return pd.DataFrame({"concordance": found})
    weights, gaps = seen.row_weights, predictions.sub(seen.per_trial, axis=0)
    unit = max(gaps.abs().max(axis=None), 1e-300)
    squares = (gaps / unit).pow(2).mul(weights / weights.mean(), axis=0)
    rmse = np.sqrt(squares.mean())
    se = (squares.apply(lambda s: mean_error(s.to_numpy(), seen)) / (2 * rmse)).fillna(0.0)
    r2 = 1 - (rmse / rmse[_BASELINE]) ** 2
    table = pd.DataFrame({"rmse": unit * rmse, "se": unit * se, "r2": r2})
    if seen.family.mean_is_probability:
        events, others = seen.y, weights - seen.y
        table["brier"] = (events @ (1 - predictions) ** 2 + others @ predictions**2) / weights.sum()
        table["auc"] = [_auc(predictions[name].to_numpy(), events, others) for name in predictions]
    return table


def _auc(probability: np.ndarray, events: np.ndarray, others: np.ndarray) -> float:
    """The chance that an event was given a higher probability than a non-event. Ties count half."""
    place = np.unique(probability, return_inverse=True)[1]
    events, others = np.bincount(place, events), np.bincount(place, others)
    return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))
