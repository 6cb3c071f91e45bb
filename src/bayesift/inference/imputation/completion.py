"""One chain's completed table, and the step that draws its missing cells again.

Each incomplete variable in turn draws the parameters of its own regression, and then its cells. If
the present model holds the variable, a cell is chosen among candidates by the response's
likelihood, with the formula evaluated on each (after Bartlett and others 2015). If not, the
response says nothing of it.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from bayesift.inference.imputation.response import RowLikelihood
from bayesift.models.imputation.model import Incomplete, PredictorModel, by_unit
from bayesift.models.imputation.unequal import UnequalNoise

_CANDIDATES = 6
# Tuning shortens the candidates' steps until no more than this share of the cells stay, and
# shrinks the blocks of related rows until this share of them is accepted.
_STAYING, _ACCEPTED = 0.4, 0.7
# Where a variable's cells matter little, it is drawn with a chance of so many times its share of
# missing cells, but no less than this.
_CHANCE_BY_SHARE, _LEAST_CHANCE = 5.0, 0.1
# On wide data that chance is cut to this part, and raised by so much for each model of tuning that
# holds the variable.
_WIDE_PART, _RAISE = 0.15, 0.1


class Given(NamedTuple):
    """One draw of everything but the missing cells."""

    slopes: np.ndarray
    likelihood: RowLikelihood
    unequal: UnequalNoise | None
    #: The log prior density of the coefficients as a function of the columns, if it is one.
    log_prior: Callable[[np.ndarray], float] | None = None


class Completion:
    """A completed table: its ``values``, and its columns ``X``. The ``X`` given is not changed.

    It begins at the ``current`` cells of the model's gaps.
    """

    def __init__(self, model: PredictorModel, X: np.ndarray, rng: np.random.Generator) -> None:
        self.model, self._rng = model, rng
        self.values, self._features = model.values.copy(order="F"), model.features.copy()
        self._states = list(map(_State, model.variables))
        current = model.gaps.completed(model.gaps.current)
        for state in self._states:
            variable = state.variable
            first = variable.rows[np.unique(variable.cell, True)[1]]
            self._write(state, variable.scale.scores(current[first, variable.number]))
        self.X = model.filler.matrix(X, self.values)
        shares = np.array([len(variable.rows) / len(X) for variable in model.variables])
        self._chance = np.maximum(_CHANCE_BY_SHARE * shares, _LEAST_CHANCE)
        self._chance *= _WIDE_PART if model.is_wide else 1
        #: Which variables the last sweep drew.
        self.drawn = np.zeros(len(shares), bool)
        reach = [model.filler.reach[variable.number] for variable in model.variables]
        self._reached = np.concatenate([np.zeros(0, int), *reach])
        self._reaching = np.repeat(np.arange(len(reach)), list(map(len, reach)))

    @property
    def cells(self) -> np.ndarray:
        """The missing cells, as ``Gaps`` counts them."""
        return self.values[self.model.gaps.cells]

    @property
    def features(self) -> np.ndarray:
        """The missing cells, standardised, as the model's ``holes`` count them."""
        return self._features[self.model.holes[1:]]

    def held_by(self, slopes: np.ndarray) -> np.ndarray:
        """Which incomplete variables reach a column whose slope is not 0."""
        return np.bincount(self._reaching, slopes[self._reached] != 0, len(self._states)) > 0

    def advance(self, given: Given, tuning: bool) -> None:
        """Draw the variables on which the response's mean or variance now depends, given it."""
        read = (given.slopes != 0) | (given.unequal.reads if given.unequal else False)
        wanted = self.held_by(read)
        self._chance[wanted] += _RAISE * (tuning and self.model.is_wide)
        self.sweep(wanted, given, tuning)

    def sweep(self, wanted: np.ndarray, given: Given | None = None, tuning: bool = False) -> None:
        """Draw the ``wanted`` variables given the response, if any, and others now and then."""
        rng, self.X = self._rng, self.X.copy(order="F")
        due, informed = rng.random(len(wanted)) < self._chance, list[_State]()
        self.drawn = wanted | due
        for j in np.flatnonzero(self.drawn).tolist():
            state, tied = self._states[j], given is not None and wanted[j]
            variable, features = state.variable, self._predictors(state.variable)
            if due[j] or not state.learnt:
                # Cells that owe nothing to the response can be integrated out.
                units = slice(None) if tied else variable.observed
                state.regression.update(features[:, units], state.scores[units], rng)
                state.learnt = True
            if tied:
                informed.append(state)
            else:
                fresh = state.regression.draw(features[:, variable.missing], 1, rng)
                self._draw(state, fresh[:, 0])
        if given and informed:
            self._follow_response(informed, given, tuning)

    def _follow_response(self, states: list["_State"], given: Given, tuning: bool) -> None:
        """In a random order the choices are reversible, and are accepted on the prior."""
        rng, X = self._rng, self.X.copy(order="F")
        old = [state.scores[state.variable.missing] for state in states]
        for j in rng.permutation(len(states)).tolist():
            self._choose(states[j], given, tuning)
        log_ratio = given.log_prior(self.X) - given.log_prior(X) if given.log_prior else 0.0
        if not log_ratio > -rng.standard_exponential():
            self.X = X
            for state, scores in zip(states, old, strict=True):
                self._write(state, scores)

    def _predictors(self, variable: Incomplete) -> np.ndarray:
        return by_unit(self._features[variable.predictors], variable.averaging)

    def _columns(self, variable: Incomplete, scores: np.ndarray) -> np.ndarray:
        """The columns that a variable reaches at scores (cells, k): (rows, k, columns)."""
        values, count = variable.scale.undone(scores)[variable.cell], scores.shape[1]
        rows = np.repeat(variable.rows, count)
        columns = self.model.filler.columns(variable.number, values.ravel(), self.values, rows)
        return columns.reshape(*values.shape, -1)

    def _write(self, state: "_State", scores: np.ndarray) -> None:
        variable = state.variable
        state.scores[variable.missing], own = scores, scores[variable.cell]
        self.values[variable.rows, variable.number] = variable.scale.undone(own)
        self._features[variable.own, variable.rows] = variable.scale.features(own)

    def _place(self, variable: Incomplete) -> tuple[np.ndarray, np.ndarray]:
        return variable.rows[:, None], self.model.filler.reach[variable.number]

    def _draw(self, state: "_State", scores: np.ndarray) -> None:
        """Take the scores, but for those at which the formula is undefined."""
        variable = state.variable
        columns = self._columns(variable, scores[:, None])[:, 0]
        if (undefined := np.isnan(columns).any(axis=1)).any():
            stay = np.bincount(variable.cell, undefined) > 0
            scores[stay] = state.scores[variable.missing][stay]
            columns[stay[variable.cell]] = self.X[self._place(variable)][stay[variable.cell]]
        self.X[self._place(variable)] = columns
        self._write(state, scores)

    def _choose(self, state: "_State", given: Given, tuning: bool) -> None:
        """Choose each cell among its candidates, by the response's likelihood."""
        variable, rng, place = state.variable, self._rng, self._place(state.variable)
        own = state.scores[variable.missing]
        features = self._predictors(variable)[:, variable.missing]
        scores = state.regression.candidates(features, own, _CANDIDATES, state.step, rng)
        columns, before = self._columns(variable, scores), self.X[place]
        columns[:, 0] = before
        changes = np.einsum("rkc,c->rk", columns - before[:, None], given.slopes[place[1]])
        if given.unequal:
            growth = given.unequal.log_changes(self.X, variable.rows, place[1], columns)
            changes = np.dstack([changes, growth])
        choose = _chosen_alone if given.likelihood.additive else _chosen_in_blocks
        chosen = choose(state, given.likelihood, changes, rng, tuning)
        if tuning:
            state.step = min(state.step * np.exp(_STAYING - np.mean(chosen == 0)), 1.0)
        self.X[place] = columns[np.arange(len(columns)), chosen[variable.cell]]
        self._write(state, scores[np.arange(len(scores)), chosen])


class _State:
    """What a chain holds of one variable."""

    def __init__(self, variable: Incomplete) -> None:
        self.variable, self.regression, self.learnt = variable, copy(variable.start), False
        self.scores = variable.scores.copy()
        #: The length of the candidates' steps, and the cells that move at once if rows are related.
        self.step, self.block = 1.0, np.sqrt(len(self.scores))


def _gains(
    variable: Incomplete,
    likelihood: RowLikelihood,
    rows: np.ndarray,
    cell: np.ndarray,
    changes: np.ndarray,
) -> np.ndarray:
    """By cell and candidate, what the ``changes`` of its rows' η add to the log-likelihood."""
    together, undefined = variable.averaging is not None, np.isnan(changes)
    gains = likelihood.gains(rows, np.where(undefined, 0.0, changes), together)
    gains[np.nonzero(undefined)[:2]] = -np.inf
    return np.column_stack([np.bincount(cell, column) for column in gains.T]) if together else gains


def _picked(gains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (gains - np.log(rng.standard_exponential(gains.shape))).argmax(axis=1)


def _chosen_alone(
    state: _State,
    likelihood: RowLikelihood,
    changes: np.ndarray,
    rng: np.random.Generator,
    tuning: bool,
) -> np.ndarray:
    """A candidate for each cell, where rows are independent. η moves there."""
    rows, cell = state.variable.rows, state.variable.cell
    gains = _gains(state.variable, likelihood, rows, cell, changes)
    # Proposing among the others, and accepting as Liu (1996) does, moves more cells than a draw.
    weights, other = np.exp(gains - gains.max(axis=1)[:, None]), 1 + _picked(gains[:, 1:], rng)
    forth = weights[:, 1:].sum(axis=1)
    back = np.where(np.arange(gains.shape[1]) == other[:, None], 0.0, weights).sum(axis=1)
    chosen = np.where(rng.random(len(other)) * back < forth, other, 0)
    likelihood.move(rows, changes[np.arange(len(rows)), chosen[cell]])
    return chosen


def _chosen_in_blocks(
    state: _State,
    likelihood: RowLikelihood,
    changes: np.ndarray,
    rng: np.random.Generator,
    tuning: bool,
) -> np.ndarray:
    """The same where rows are related. A block's choices are then only a proposal."""
    variable, count = state.variable, len(state.variable.missing)
    blocks, chosen = int(np.ceil(count / state.block)), np.zeros(count, int)
    turn = rng.permutation(count) % blocks
    for block in range(blocks):
        cells, some = np.flatnonzero(turn == block), np.flatnonzero(turn[variable.cell] == block)
        cell, rows = np.searchsorted(cells, variable.cell[some]), variable.rows[some]
        forth = _gains(variable, likelihood, rows, cell, changes[some])
        picked = _picked(forth, rng)
        moved = changes[some, picked[cell]]
        log_ratio = likelihood.move(rows, moved)
        back = _gains(variable, likelihood, rows, cell, changes[some] - moved[:, None])
        log_ratio += np.sum(back[:, 0] - forth[np.arange(len(cells)), picked])
        log_ratio += np.sum(np.logaddexp.reduce(forth, 1) - np.logaddexp.reduce(back, 1))
        if log_ratio > -rng.standard_exponential():
            chosen[cells] = picked
        else:
            likelihood.move(rows, -moved)
        if tuning:
            change = (np.exp(min(log_ratio, 0)) - _ACCEPTED) / blocks
            state.block = np.clip(state.block * np.exp(change), 1, count)
    return chosen
