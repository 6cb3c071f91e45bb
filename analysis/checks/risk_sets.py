"""Checks that hazards are proportional, and that matched sets were not fitted as plain rows."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayesift.analysis.checks.working import Finding, WorkingFit
from bayesift.analysis.display.printed import listed, number
from bayesift.analysis.survival.responses import RiskSetResponses
from bayesift.custom_steps.kernels.risk_sets import fill_hazards, sum_at_risk, sum_while_at_risk
from bayesift.data.least_squares import ranges
from bayesift.data.rows import NEW
from bayesift.data.source import quoted

_ALARM = 0.005
# With very many events a drift can be sure and yet too small to matter. The least gain for each:
_LEAST_GAIN = 0.002
# Of more terms, the likeliest are tried, and as many that seem to drift most.
_MOST_TRIED, _WIDEST, _FEWEST_EVENTS = 16, 20, 10
# A variable with so few values can be made strata.
_MOST_STRATA = 10
_FEWEST_SETS = 10


class _Drift:
    """Score tests that an effect changes with the rank of time (Grambsch and Therneau 1994)."""

    def __init__(self, responses: RiskSetResponses) -> None:
        self._risk, eta = responses.risk, responses.typical.eta[:, 0].copy()
        self.rows = self._risk.events[0]
        self._hazard, self._totals = np.empty(len(eta)), np.empty(len(self.rows))
        fill_hazards(self._risk, eta, self._hazard, self._totals)
        times = responses.observations.y[self.rows]
        self._clock = (2 * pd.Series(times).rank().to_numpy() - 1) / len(times) - 1

    @cached_property
    def _expected(self) -> np.ndarray:
        """Each row's expected events, weighted by the clock to the powers 0, 1 and 2."""
        found = np.empty((3, len(self._hazard)))
        for power, row in enumerate(found):
            sum_while_at_risk(self._risk, self._clock**power / self._totals, row)
        return found * self._hazard

    @property
    def residuals(self) -> np.ndarray:
        """A column's product with these is its score."""
        return np.bincount(self.rows, self._clock, len(self._hazard)) - self._expected[1]

    def test(self, held: np.ndarray, columns: np.ndarray) -> tuple[float, float, float]:
        """The p-value and χ² of some columns' drift beside those held, and their first's slope."""
        X = np.column_stack([held, columns])
        X = (X - X.mean(axis=0)) / ranges(X)
        means, own = np.empty((X.shape[1], len(self.rows))), slice(-columns.shape[1], None)
        for column, mean in zip(X.T, means, strict=True):
            sum_at_risk(self._risk, self._hazard * column, mean)
        means, clock = (means / self._totals).T, self._clock[:, None]
        plain, mixed, timed = (
            (X.T * weights) @ X - means.T @ (means * clock**power)
            for power, weights in enumerate(self._expected)
        )
        along = np.linalg.pinv(plain, 1e-10, hermitian=True) @ mixed[:, own]
        schoenfeld = X[self.rows] - means
        terms = schoenfeld[:, own] * clock - schoenfeld @ along
        score = terms.sum(axis=0)
        # Few events with a rare level have a score that is far from normal, and a large own spread.
        variances = (
            timed[own, own] - mixed[own] @ along + 1e-9 * np.eye(len(score)),
            terms.T @ terms,
        )
        chi2 = min(score @ np.linalg.pinv(v, 1e-10, hermitian=True) @ score for v in variances)
        return float(chdtrc(len(score), max(chi2, 0))), float(chi2), float(score[0])


def unproportional_hazards(fit: WorkingFit) -> Finding | None:
    """Terms that are out are tried too, since hazards that cross have no effect on average."""
    responses, known = fit.responses, fit.regressors
    if not isinstance(responses, RiskSetResponses) or responses.family.is_binary:
        return None
    terms = {name: [j] for name, j in zip(known.names, known.variables, strict=True)}
    terms |= {name: list(held) for name, held in known.factors.items() if len(held) <= _WIDEST}
    drift, names = _Drift(responses), list(terms)
    if len(drift.rows) < _FEWEST_EVENTS:
        return None
    if len(names) > 2 * _MOST_TRIED:
        scores = np.abs(drift.residuals @ known.matrix) / known.matrix.std(axis=0).clip(1e-300)
        ranked = sorted(names, key=lambda name: -scores[terms[name]].max())
        names = list(dict.fromkeys([*names[:_MOST_TRIED], *ranked[:_MOST_TRIED]]))
    held = fit.columns[:, -2 * _MOST_TRIED :]
    tests = {name: drift.test(held, known.matrix[:, terms[name]]) for name in names}
    least = 2 * _LEAST_GAIN * len(drift.rows)
    found = [n for n, (p, chi2, _) in tests.items() if p * len(terms) < _ALARM and chi2 > least]
    if not found:
        return None
    found.sort(key=lambda name: tests[name][0])
    (_, chi2, slope), columns = tests[found[0]], known.matrix[:, terms[found[0]]]
    way = "changes" if columns.shape[1] > 1 else "rises" if slope > 0 else "falls"
    others = f" So may that of {listed(found[1:])}." * (len(found) > 1)
    few = len(np.unique(columns, axis=0)) <= _MOST_STRATA
    message = (
        f"The hazards are not proportional: the hazard ratio of {found[0]} {way} with time, so one "
        f"ratio is only an average over the follow-up, and can hide a real effect.{others} "
        f"{_refit(fit, found[0], few, float(np.median(fit.seen.y[drift.rows])))}"
    )
    return Finding(message, chi2 / 2, fit)


def _refit(fit: WorkingFit, name: str, few: bool, middle: float) -> str:
    at = number(middle).replace(",", "")
    if not fit.formula:
        apart = f"the follow-up before and after {at} apart: censor at it, then enter at it"
        return f"Refit with {name} as strata=, not a predictor." if few else f"Fit {apart}."
    term = quoted(name) if "(" not in name else name
    if few and ("(" not in name or name.startswith(("C(", "factor("))):
        return f'Refit with the formula "{fit.formula} - {term} + strata({term})".'
    response, _, terms = (side.strip() for side in fit.formula.partition("~"))
    return (
        f'Refit with the formula "Surv(start, stop, event) ~ {terms} + {term}:late + strata(late)" '
        f"on the table bs.split_follow_up(data, {response!r}, at={at})."
    )


def matched_sets(fit: WorkingFit) -> Finding | None:
    """Labels that each have exactly one event, which chance does not give."""
    seen, rows = fit.seen, fit.seen.cases.rows
    if not seen.family.is_binary or seen.family.has_risk_sets:
        return None
    for grouping in (*rows.groups, *rows.labels):
        codes = grouping.codes - NEW
        sizes, cases = np.bincount(codes)[1:], np.bincount(codes, seen.y)[1:]
        cases = cases[sizes > 1]
        if len(cases) >= _FEWEST_SETS and np.mean(cases == 1) >= 0.95:
            term = f"strata({quoted(grouping.name)})"
            remedy = fit.advice(term, "strata=")
            if grouping in rows.groups:
                remedy = f"{term}, or strata=, in place of the grouping"
            message = (
                f"Each {grouping.name!r} has one case, as in a matched study, and this fit ignores "
                f"the matching, which biases the odds ratios towards 1. Refit with {remedy}."
            )
            return Finding(message, np.inf, None)
    return None
