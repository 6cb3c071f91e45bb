"""Survival curves: of new rows, and of groups of the fit's own beside their Kaplan-Meier estimate.

Given η, the baseline hazard jumps at each event by an exponential variable whose rate is that
event's denominator in the partial likelihood. Its mean is Breslow's estimate, with Efron's rule.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.responses import Cases, Responses, blocks
from bayesift.analysis.survival.responses import RiskSetResponses
from bayesift.custom_steps.kernels.risk_sets import fill_hazards, sum_at_risk
from bayesift.data.errors import DataError
from bayesift.data.rows import NEW, Rows
from bayesift.data.source import as_numbers, as_series, where

# Rows times times. So many take 1.2 GB as a table, and minutes to find.
_MOST_POINTS = 20_000_000
_USUAL_TIMES, _PLOTTED_DRAWS, _MOST_STEPS = 100, 400, 500


def survival_responses(responses: Responses, what: str) -> RiskSetResponses:
    """The responses, or an error that says that ``what`` needs survival times."""
    if not isinstance(responses, RiskSetResponses) or responses.family.is_binary:
        raise DataError(
            f"{what} is for survival times, as in 'Surv(time, event) ~ terms', and this fit is "
            f"{responses.family.name}."
        )
    return responses


def _baselines(
    responses: RiskSetResponses, draws: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """For each draw: exp(η − top) by row, the baseline's jump by event times exp(top), and top."""
    risk, rng, n = responses.risk, responses.observations.rng(4), len(responses.linear)
    for some in blocks(len(draws), n):
        for eta in responses.linear_predictor(draws[some]).T.copy():
            hazard, totals = np.empty(n), np.empty(len(risk.gone))
            top = fill_hazards(risk, eta, hazard, totals)
            yield hazard, rng.standard_exponential(len(totals)) / totals, top


def _strata(rows: Rows, n: int) -> np.ndarray:
    return np.zeros(n, int) if rows.strata is None else rows.strata.codes


def survival_table(
    responses: RiskSetResponses, cases: Cases, times: ArrayLike | None, levels: np.ndarray
) -> pd.DataFrame:
    """See ``Fit.predict_survival``."""
    seen, events, draws = responses.observations, responses.risk.events[0], responses.few_draws
    own, strata = _strata(seen.cases.rows, len(seen.y)), _strata(cases.rows, len(cases.index))
    at = _checked_times(times, seen.y[events], len(strata))
    if (unknown := (strata == NEW) | ~np.isin(strata, own)).any():
        raise DataError(
            f"Each stratum has its own baseline, and the fit has none for "
            f"{where(cases.index, unknown)}. Give the new rows one of its strata, in their column "
            "or as strata=."
        )
    found = np.empty((len(strata), len(at), 3))
    for stratum in np.unique(strata):
        held, rows = own[events] == stratum, np.flatnonzero(strata == stratum)
        steps, place = np.unique(
            np.searchsorted(seen.y[events][held], at, "right"), return_inverse=True
        )
        with np.errstate(divide="ignore"):
            log_hazard = [
                np.log(np.r_[0.0, np.cumsum(jumps[held])][steps]) - top
                for _, jumps, top in _baselines(responses, draws)
            ]
        for some in blocks(len(rows), len(steps) * len(draws)):
            eta = responses.linear_predictor(draws, cases.take(rows[some]))
            curves = np.exp(-np.exp(np.minimum(eta[:, None] + np.transpose(log_hazard), 700)))
            mean, (lower, upper) = curves.mean(axis=2), np.quantile(curves, levels, axis=2)
            ends = mean, np.minimum(lower, mean), np.maximum(upper, mean)
            found[rows[some]] = np.stack(ends, axis=2)[:, place]
        # Nothing is known of the hazard after the last row has left.
        found[np.ix_(rows, at > seen.y[own == stratum].max(), [1])] = 0.0
    labels = cases.index.to_flat_index().repeat(len(at)), np.tile(at, len(strata))
    index = pd.MultiIndex.from_arrays(labels, names=[cases.index.name, "time"])
    return pd.DataFrame(found.reshape(-1, 3), index, ["mean", "lower", "upper"])


def _checked_times(times: ArrayLike | None, events: np.ndarray, n_rows: int) -> np.ndarray:
    if times is None:
        at = np.unique(np.quantile(events, np.linspace(0, 1, _USUAL_TIMES), method="inverted_cdf"))
    else:
        at = as_numbers(as_series(np.atleast_1d(times), "times"), "times")
    if not len(at) or np.isnan(at).any():
        raise DataError("times must be one or more numbers, in the units of the fit's times.")
    if len(at) * n_rows > _MOST_POINTS:
        raise DataError(f"Rows times times are past the limit of {_MOST_POINTS:,}. Ask for fewer.")
    return at


class GroupCurve(NamedTuple):
    """The share of a group that survives each of some times."""

    times: np.ndarray
    kaplan_meier: np.ndarray
    #: (draws, times): the same estimate with the events that the model expects, if it was asked.
    expected: np.ndarray | None = None


def kaplan_meier(y: np.ndarray, rows: Rows, group: np.ndarray) -> GroupCurve:
    """The curve of the rows in a mask."""
    assert rows.event is not None
    times, deaths = np.unique(y[group & (rows.event > 0)], return_counts=True)
    survival = np.cumprod(1 - deaths / _at_risk(y, rows, group, times))
    first, survival = 0.0 if rows.entry is None else rows.entry[group].min(), np.r_[1.0, survival]
    return GroupCurve(np.r_[first, times, y[group].max()], np.r_[survival, survival[-1]])


def _at_risk(y: np.ndarray, rows: Rows, group: np.ndarray, times: np.ndarray) -> np.ndarray:
    entered = (
        group.sum() if rows.entry is None else np.searchsorted(np.sort(rows.entry[group]), times)
    )
    return entered - np.searchsorted(np.sort(y[group]), times)


def group_curve(responses: RiskSetResponses, group: np.ndarray) -> GroupCurve:
    """The observed and the expected curve of the rows in a mask, at the same times.

    Both follow whoever is at risk at the time, so they agree under late entry and strata too.
    """
    seen, risk = responses.observations, responses.risk
    observed, times = kaplan_meier(seen.y, seen.cases.rows, group), seen.y[risk.events[0]]
    order, exposed = np.argsort(times, kind="stable"), np.empty(len(times))
    # Tied events leave in turn, as in Efron's rule.
    tied = np.bincount(risk.events[1], group[risk.events[0]])[risk.events[1]] * risk.gone
    at_risk = np.maximum(_at_risk(seen.y, seen.cases.rows, group, times) - tied, 1e-9)
    shown = np.union1d(
        np.linspace(observed.times[0], observed.times[-1], _MOST_STEPS),
        observed.times[:_MOST_STEPS],
    )
    steps, expected = np.searchsorted(times[order], shown, "right"), []
    for hazard, jumps, _ in _baselines(responses, responses.spread_out(_PLOTTED_DRAWS)):
        sum_at_risk(risk, hazard * group, exposed)
        expected.append(np.r_[0.0, np.cumsum((exposed * jumps / at_risk)[order])][steps])
    place = np.searchsorted(observed.times, shown, "right") - 1
    return GroupCurve(shown, observed.kaplan_meier[place], np.exp(-np.array(expected)))


def risk_groups(risks: np.ndarray) -> pd.Categorical:
    """The rows in thirds, by their predicted hazards."""
    low, high = np.quantile(risks, [1 / 3, 2 / 3])
    codes = np.where(risks <= low, 0, np.where(risks >= high, 2, 1))
    return pd.Categorical.from_codes(codes, ["Low risk", "Middle", "High risk"])
