"""Survival times with proportional hazards, and matched sets, which have the same likelihood."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

import numpy as np

from bayesift.custom_steps.kernels import likelihood as rowwise
from bayesift.custom_steps.kernels.risk_sets import (
    fill_row_shares,
    risk_sets,
    risk_sets_of,
    with_risk_sets,
)
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.source import listing
from bayesift.models.families.base import CodedResponse, Family, UnseenEffects
from bayesift.models.families.bernoulli import Bernoulli


class Cox(Family):
    """A row's hazard is exp(η) times a baseline, which Efron's partial likelihood leaves out.

    y is the time of the event or of censoring. η is 0 for the average row, and has no intercept.
    """

    name, row_formula = "cox", rowwise.PARTIAL
    link, link_units, ratio_name, c = "log", "the log hazard", "hazard ratio", 1.0
    columns: ClassVar[tuple[str, ...]] = ("y", "event", "entry", "strata")
    has_risk_sets, has_intercept = True, False

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if rows.event is None:
            raise DataError(
                "family='cox' needs to know which times are events and which are censored. Write "
                "Surv(time, event) on the left of the formula, or pass event=."
            )
        if not rows.event.any():
            raise DataError(f"{what} is censored in every row: there are no events to explain.")

    def encode(self, y: np.ndarray, rows: Rows) -> CodedResponse:
        return CodedResponse(self, y, replace(rows, original=None, log_jacobian=None))

    def describe(self, name: str, y: np.ndarray, rows: Rows) -> str:
        assert rows.event is not None
        sentence = (
            f"Family: cox, with proportional hazards. The event is {rows.recipe['event']}, in "
            f"{rows.event.sum():,.0f} of {len(y):,} rows"
        )
        if rows.strata is not None:
            count = len(np.unique(rows.strata.codes))
            sentence += f". Each of {count:,} strata by {rows.strata.name} has its own baseline"
        return sentence

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, rowwise.MAX_LOG_RATE))

    def predicted_mean(self, eta: np.ndarray, unseen: UnseenEffects) -> np.ndarray:
        """The ratio to the average row, as a geometric mean, like a coefficient's ratio."""
        return self.inverse_link(eta.mean(axis=1))

    def rough_intercept(self, y: np.ndarray, trials: np.ndarray, offset: np.ndarray) -> float:
        """In the kernels y holds the events, and their mean η is held near 0."""
        return float(-np.average(offset, weights=y))

    def rough_predictor(self, y: np.ndarray, rows: Rows) -> np.ndarray:
        """The martingale residuals of the model with no predictors."""
        likelihood = self.likelihood(y, rows)
        return likelihood.y - row_shares(likelihood, np.zeros((len(y), 1)))[0][:, 0]

    def likelihood(self, y: np.ndarray, rows: Rows) -> rowwise.Likelihood:
        assert rows.event is not None
        risk = risk_sets(y, rows.event, rows.entry, rows.strata_codes)
        return with_risk_sets(super().likelihood(rows.event, rows), risk)

    def tails(self, event: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The range of the distribution function in which each row's outcome lies."""
        reached = -np.expm1(-expected)
        return reached, np.where(event, reached, 1.0)

    def deal(
        self, rng: np.random.Generator, y: np.ndarray, rows: Rows, eta: np.ndarray
    ) -> np.ndarray:
        """Deal each stratum's responses out again, in an order that is drawn from the model."""
        if rows.entry is not None or not (rows.event is None or rows.event.all()):
            raise DataError(
                "The Cox model says nothing of censoring or entry, so it cannot draw new data "
                "like these. Use the fit's predict_survival or plot_survival."
            )
        strata, dealt = np.zeros(len(y)) if rows.strata is None else rows.strata.codes, y.copy()
        order = np.lexsort([-rng.gumbel(eta), strata])
        dealt[order] = y[np.lexsort([-y if self.is_binary else y, strata])]
        return dealt


class ConditionalLogistic(Cox):
    """In each matched set, the case is a row with a chance in proportion to exp(η)."""

    name, columns = "conditional-logistic", ("y", "strata")
    link_units, ratio_name, is_discrete, is_binary = "the log odds", "odds ratio", True, True

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if rows.strata is None or len(np.unique(y)) != 2:
            raise DataError(
                f"family={self.name!r} needs a response of two values, and the matched sets as "
                "strata(set) in the formula or as strata=."
            )
        cases, controls = _cases_and_controls(y == y.max(), rows.strata.codes)
        if (several := (cases > 1) & (controls > 0)).any():
            event = rows.classes[1] if rows.classes else f"{y.max():g}"
            raise DataError(
                f"{several.sum():,} of the sets by {rows.strata.name!r} have several cases, where "
                f"{what[0].lower()}{what[1:]} is {event}: {listing(rows.strata.levels[several])}. "
                "Conditional logistic regression takes one case in each. If the other class is "
                f"the case, swap them. For large sets, use (1 | {rows.strata.name}) instead."
            )
        if not ((cases == 1) & (controls > 0)).any():
            raise DataError(
                f"No set by {rows.strata.name!r} has both a case and a control, so there is "
                "nothing to compare. Check which column labels the matched sets."
            )

    def encode(self, y: np.ndarray, rows: Rows) -> CodedResponse:
        return super().encode(*Bernoulli().encode(y, rows)[1:])

    def describe(self, name: str, y: np.ndarray, rows: Rows) -> str:
        assert rows.strata is not None
        assert rows.classes is not None
        cases, controls = _cases_and_controls(y, rows.strata.codes)
        sets = np.count_nonzero(cases * controls)
        uninformative = np.count_nonzero(cases + controls) - sets
        return (
            f"Family: conditional-logistic. The case is {name} = {rows.classes[1]}, in {sets:,} "
            f"matched sets by {rows.strata.name}"
            + f". Another {uninformative:,} lack a case or a control, and say nothing"
            * bool(uninformative)
        )

    def likelihood(self, y: np.ndarray, rows: Rows) -> rowwise.Likelihood:
        assert rows.strata is not None
        alone = _cases_and_controls(y, rows.strata.codes)[0][rows.strata.codes] == 1
        return super().likelihood(np.ones(len(y)), replace(rows, event=y * alone))

    def tails(self, event: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = np.clip(1 - expected, 0, 1)
        return event * chance, np.where(event, 1.0, chance)


def row_shares(likelihood: rowwise.Likelihood, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's expected number of events, and its share of the partial log-likelihood.

    Like ``eta``, both are (rows, draws), and take in all the rows.
    """
    found = np.empty((2, *eta.T.shape))
    fill_row_shares(risk_sets_of(likelihood), np.ascontiguousarray(eta.T), *found)
    return found[0].T, found[1].T


def _cases_and_controls(y: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = sets.max() + 1
    return np.bincount(sets, y, size), np.bincount(sets, 1.0 - y, size)
