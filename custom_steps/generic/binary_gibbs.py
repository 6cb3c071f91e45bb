"""A step for the binary variables of any model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.util import get_value_vars_from_user_vars
from pytensor.compile.mode import get_mode
from pytensor.link.numba.linker import NumbaLinker
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.base.chain_step import Point
from bayesift.custom_steps.generic.trials import Flips, TrialLoop, Trials, TrialStep

# A sweep offers one exchange, and one compiled call for them, for about so many elements. Outside
# numba each trial of the loop costs far more, and plain flips would then outrun many exchanges.
_GENEROUS, _THRIFTY = (2, 4), (6, 32)
_MOST_ROUNDS = 8


class BinaryGibbs(TrialStep):
    """Update variables that are 0 or 1, from the model's log-density alone.

    A sweep offers to exchange ones with zeros, which carries a chain between indicators that stand
    in for each other, and visits each element in random order.

    Parameters
    ----------
    vars : list of variables
        Binary variables of any shapes, such as ``pm.Bernoulli``.
    coefficients : list of variables, optional
        For each of ``vars``, a continuous variable of the same shape whose elements they switch on
        and off. Each sweep then also moves an indicator together with its coefficient, drawn
        from a normal that is fitted during tuning, and an exchange takes the coefficients along.
        NUTS goes on sampling these variables too.
    sweeps : int, optional
        Sweeps for each draw: 1, or 3 with ``coefficients``, where more of them still help.
    **options
        ``model``, ``rng``, ``initial_point`` and ``compile_kwargs``, as for PyMC's own steps.
    """

    name = "binary_gibbs"

    def __init__(
        self,
        vars: TensorVariable | Sequence[TensorVariable],
        *,
        coefficients: Any = None,
        sweeps: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(vars, **options)
        given = [] if coefficients is None else coefficients
        slabs = get_value_vars_from_user_vars(given, self.model)
        _check(self.model, self.vars, slabs, self.initial_point)
        if sweeps is None:
            sweeps = 3 if slabs else 1
        if not isinstance(sweeps, int | np.integer) or sweeps < 1:
            raise ValueError(f"sweeps must be a whole number, at least 1, not {sweeps!r}.")
        self.sweeps = sweeps
        self._indicators = [value.name for value in self.vars]
        self._slabs = [value.name for value in slabs]
        self._loop = TrialLoop(self, self.vars + slabs, flips=not slabs)
        in_numba = isinstance(get_mode(self.compile_kwargs.get("mode")).linker, NumbaLinker)
        self._an_exchange, self._a_round = _GENEROUS if in_numba or slabs else _THRIFTY

    def begin(self, point: Point) -> None:
        super().begin(point)
        self._proposal = _SlabProposal()

    def scatter(self, point: Point) -> Point:
        # Only a few, since a wide model with half its terms in would take long to recover.
        state = _joined(point, self._indicators)
        where = self.rng.permutation(len(state))[
            : self.rng.binomial(min(len(state), 20), 0.5), None
        ]
        return self._offer(point, where, 1 - state[where], np.inf)

    def sweep(self, point: Point) -> Point:
        if self._slabs and self.tune:
            self._proposal.learn(_joined(point, self._indicators), _joined(point, self._slabs))
        for _ in range(self.sweeps):
            # Exchanges keep the number of ones, so the number of rounds may depend on it.
            state = _joined(point, self._indicators)
            size, ones = len(state), int(state.sum())
            wanted = -(-size // self._an_exchange)
            count = min(ones, size - ones, wanted)
            rounds = min(wanted // count, 1 + size // self._a_round, _MOST_ROUNDS) if count else 0
            for _ in range(rounds if self._slabs else rounds - 1):
                point = self._exchange(point, count)
            if self._slabs:
                point = self._flip(self._flip(point, jointly=False), jointly=True)
            else:
                # One call makes the last exchanges and then the flips, which name an element twice.
                singles = self.rng.permutation(size).repeat(2).reshape(size, 2)
                pairs = self._matching(_joined(point, self._indicators), count)
                where = np.concatenate([pairs, singles])
                point = self._loop(point, Flips(where, self._leeway(len(where))))
        return point

    def _flip(self, point: Point, jointly: bool) -> Point:
        """Offer to flip each element once, so that no proposal made in advance goes stale."""
        state = _joined(point, self._indicators)
        order = self.rng.permutation(len(state))
        if not jointly:
            return self._offer(point, order[:, None], 1 - state[order, None], 0.0)
        new, log_ratio = self._proposal.draw(state, _joined(point, self._slabs), self.rng)
        where = np.column_stack([order, order + len(state)])
        return self._offer(point, where, np.column_stack([1 - state, new])[order], log_ratio[order])

    def _matching(self, indicators: np.ndarray, count: int) -> np.ndarray:
        """Pairs of a zero and a one.

        A matching is as likely after any of its exchanges as before, so they are symmetric.
        """
        order = self.rng.permutation(len(indicators))
        on = indicators[order] != 0
        return np.array([order[~on][:count], order[on][:count]]).T.copy()

    def _exchange(self, point: Point, count: int) -> Point:
        """Offer each of some pairs to change places, coefficients included."""
        state = _joined(point, self._indicators + self._slabs)
        size = len(state) // 2 if self._slabs else len(state)
        pairs = self._matching(state[:size], count)
        where = np.hstack([pairs, pairs + size]) if self._slabs else pairs
        partners = np.arange(where.shape[1]) ^ 1
        return self._offer(point, where, state[where][:, partners], 0.0)

    def _offer(
        self, point: Point, where: np.ndarray, values: np.ndarray, log_ratio: np.ndarray | float
    ) -> Point:
        bonus = log_ratio + self._leeway(len(where))
        if not self._slabs:
            return self._loop(point, Flips(where, bonus))
        return self._loop(point, Trials(where, values, bonus, np.zeros(len(where), bool)))

    def _leeway(self, count: int) -> np.ndarray:
        """Noise under which a change of odds r is taken with probability (r + r²) / (1 + r + r²).

        That is reversible, and more often than a draw from the conditional, r / (1 + r). Unlike
        Metropolis's min(1, r), it cannot cycle for ever when r = 1.
        """
        odds = np.exp(self.rng.logistic(size=count))
        return np.log((1 + np.sqrt(1 + 4 * odds)) / (2 * odds))


class _SlabProposal:
    """A normal for each coefficient when its indicator is 0, and another when it is 1."""

    def __init__(self) -> None:
        self._seen = 0
        # Rows are the two states. Columns broadcast until the first draw gives their number.
        self._weight, self._mean, self._squares = np.zeros((3, 2, 1))
        self._centre, self._scale = np.zeros((2, 1)), np.ones((2, 1))

    def learn(self, state: np.ndarray, values: np.ndarray) -> None:
        """Update weighted moments. Later draws weigh more, so the start is soon forgotten."""
        self._seen += 1
        weight = self._seen * np.stack([1 - state, state])
        self._weight = self._weight + weight
        gap = values - self._mean
        self._mean = self._mean + gap * weight / np.maximum(self._weight, 1)
        self._squares = self._squares + weight * gap * (values - self._mean)

        known = (self._weight > 3 * self._seen) & (self._squares > 0)
        spread = 1.2 * np.sqrt(np.abs(self._squares) / np.maximum(self._weight, 1))
        self._centre, self._scale = self._mean.copy(), spread
        # An element that was hardly seen in a state borrows from those that were.
        for centre, scale, seen in zip(self._centre, self._scale, known, strict=True):
            middle = centre[seen].mean() if seen.any() else 0.0
            total = np.mean(scale[seen] ** 2 + (centre[seen] - middle) ** 2) if seen.any() else 1.0
            centre[~seen], scale[~seen] = middle, np.sqrt(total)

    def draw(
        self, state: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients for the opposite states, and the log of each one's Hastings ratio."""
        centre = np.where(state, self._centre[::-1], self._centre)
        scale = np.where(state, self._scale[::-1], self._scale)
        there, back = rng.standard_normal(len(state)), (values - centre[0]) / scale[0]
        log_ratio = (there**2 - back**2) / 2 + np.log(scale[1] / scale[0])
        return centre[1] + scale[1] * there, log_ratio


def _joined(point: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    return np.concatenate([np.ravel(point[name]) for name in names], dtype=float)


def _check(
    model: pm.Model,
    indicators: Sequence[TensorVariable],
    slabs: Sequence[TensorVariable],
    point: Mapping[str, np.ndarray],
) -> None:
    for value in indicators:
        rv = model.values_to_rvs[value]
        if value in model.continuous_value_vars or not _is_binary(model, rv, point):
            raise ValueError(f"{rv.name!r} can be other than 0 or 1. Use GridGibbs for it.")
    if not slabs:
        return
    shapes = [[np.shape(point[value.name]) for value in side] for side in (indicators, slabs)]
    if shapes[0] != shapes[1] or len(set(slabs) & set(model.continuous_value_vars)) < len(slabs):
        raise ValueError(
            "coefficients must hold a different continuous variable for each binary one, of the "
            f"same shape: {shapes[0]}, not {shapes[1]}."
        )


def _is_binary(model: pm.Model, rv: TensorVariable, point: Mapping[str, np.ndarray]) -> bool:
    """Whether no element has prior mass just outside 0 and 1, at the starting point."""
    if isinstance(rv.owner.op, pm.Bernoulli):
        return True
    value = model.rvs_to_values[rv]
    density = model.compile_logp([rv], sum=False, mode="FAST_COMPILE")
    start = point[value.name]
    outside = [density({**point, value.name: np.full_like(start, x)})[0] for x in (-1, 2)]
    return bool(np.isin(start, (0, 1)).all()) and not np.isfinite(outside).any()
