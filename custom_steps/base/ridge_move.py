"""A move of a part's coefficients together with the effects in its offset that can imitate them.

Random effects u can stand in for the intercept, and for any column that varies mostly between
their groups. The posterior then has a long ridge, along which steps that take turns crawl.

Let the linear predictor be Zθ + Au + the rest, with row precisions W, and let u have the prior
precision Q. With D = (A'WA + Q)⁻¹A'WZ, the variable u + Dθ is independent of θ in a Gaussian model.
The move holds it fixed, which has a unit Jacobian, and proposes θ from its Gaussian conditional.
It is accepted on the model's own log-density, so it is exact whether or not that is Gaussian.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.tensor import TensorVariable
from scipy.linalg import LinAlgError, cho_factor, cho_solve, cholesky, solve_triangular

from bayesift.custom_steps.base.chain_step import Point
from bayesift.custom_steps.base.parts import BoundPart, marked_in
from bayesift.custom_steps.base.point_function import PointFunction

# A move evaluates the offset once for each effect, and multiplies rows by effects squared. A draw
# gets at most this much of each, and the move is left out if it would come too seldom.
_EVALUATIONS, _PRODUCTS, _LONGEST_WAIT = 100, 2e8, 20
_MOST_CELLS = 2e7
_STEP = 2.0**-10


class RidgeMove:
    """The model's compiled log-density and offset, for ridge moves. See :func:`ridge_move`."""

    def __init__(
        self,
        bound: BoundPart,
        model: pm.Model,
        effects: list[TensorVariable],
        gradient: TensorVariable,
        compile_kwargs: Mapping[str, Any] | None,
    ) -> None:
        self.bound, self.keys = bound, [value.name for value in effects]
        offset, eta = model.replace_rvs_by_values(
            [marked_in(model, bound.part, role) for role in ("offset", "eta")]
        )
        self._probe = PointFunction(model, [offset, gradient], compile_kwargs)
        self.density = PointFunction(model, [model.logp(), eta], compile_kwargs)

    def begin(self) -> None:
        """Start a chain, on the part's present data."""
        self._y, weights, rows, _ = self.bound.observed
        self._trials, self._weights = rows.trials, 1.0 if weights is None else weights
        self._anchor: np.ndarray | None = None
        self._draws = 0

    def effects(self, point: Point) -> np.ndarray:
        """u: the values of the variables that the offset is linear in, end to end."""
        return np.concatenate([point[key].ravel() for key in self.keys])

    def with_effects(self, point: Point, effects: np.ndarray) -> Point:
        """A copy of the point with another u."""
        point, first = dict(point), 0
        for key in self.keys:
            old = point[key]
            point[key], first = (
                effects[first : first + old.size].reshape(old.shape),
                first + old.size,
            )
        return point

    def due(self, point: Point) -> bool:
        """Whether this draw gets a move."""
        n, m = len(self._y), len(self.effects(point))
        wait = int(np.ceil(max(m / _EVALUATIONS, n * m**2 / _PRODUCTS)))
        self._draws += 1
        return wait <= _LONGEST_WAIT and n * m <= _MOST_CELLS and self._draws % wait == 0

    def _linearise(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A', Q, and the gradient of the effects' log prior at 0. None depends on the effects."""
        m = len(self.effects(point))
        probes = [self._probe(self.with_effects(point, u)) for u in _STEP * np.eye(m + 1, m, -1)]
        offsets, gradients = (np.array(values) for values in zip(*probes, strict=True))
        A = np.broadcast_to((offsets[1:] - offsets[0]).reshape(m, -1), (m, len(self._y))) / _STEP
        Q = (gradients[0] - gradients[1:]) / _STEP
        return A, (Q + Q.T) / 2, gradients[0]

    def walk(
        self,
        point: Point,
        drawn: Mapping[str, np.ndarray | float],
        Z: np.ndarray,
        theta: np.ndarray,
        tuning: bool,
    ) -> "RidgeWalk | None":
        """Prepare moves from ``point``, where the part's variables are ``drawn``, by role.

        The columns ``Z`` have the coefficients ``theta`` there. Returns None if the effects have
        no Gaussian approximation.
        """
        family, (logp, eta) = self.bound.part.family, self.density(point)
        # A proposal may not depend on the present η, except while the chain tunes.
        if tuning or self._anchor is None:
            self._anchor = eta.copy()
        left = 1 - sum(value for role, value in drawn.items() if role.startswith("rho"))
        own = np.array([drawn[name] for name in family.parameter_names], float)
        sd = drawn.get("sigma", 1.0) * np.sqrt(left)
        z, W = family.working(self._y, self._trials, self._anchor, own, float(sd))
        W = W * self._weights
        A, Q, slope = self._linearise(point)
        try:
            D = cho_solve(cho_factor((A * W) @ A.T + Q), (A * W) @ Z)
        except (LinAlgError, ValueError):
            return None
        rest = Z - A.T @ D
        H = (rest.T * W) @ rest + D.T @ Q @ D
        linear_term = (W * (z - eta)) @ rest - (slope - Q @ self.effects(point)) @ D + H @ theta
        return RidgeWalk(self, point, float(logp), theta, D, H, linear_term)


class RidgeWalk:
    """Moves that keep u + Dθ fixed, and propose θ from N(precision⁻¹·linear_term, precision⁻¹).

    The caller adds its prior's terms to ``precision`` and ``linear_term``.
    """

    def __init__(
        self,
        move: RidgeMove,
        point: Point,
        logp: float,
        theta: np.ndarray,
        D: np.ndarray,
        precision: np.ndarray,
        linear_term: np.ndarray,
    ) -> None:
        self._move, self._D, self._logp = move, D, logp
        self.point, self.theta = point, theta
        self.precision, self.linear_term = precision, linear_term

    def _conditional(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """R and R times the mean, where R'R is the precision of the coefficients in use."""
        root = cholesky(self.precision[np.ix_(used, used)], check_finite=False)
        return root, solve_triangular(root, self.linear_term[used], trans="T", check_finite=False)

    def attempt(
        self,
        before: np.ndarray,
        after: np.ndarray,
        write: Callable[[np.ndarray], Point],
        rng: np.random.Generator,
        log_ratio: float = 0.0,
    ) -> bool:
        """Offer a new θ, and return whether it was taken.

        The masks ``before`` and ``after`` say which coefficients are not zero. ``write`` gives the
        part's changes to the point for a θ, and ``log_ratio`` is the Hastings ratio of the others.
        """
        try:
            (old, old_mean), (new, new_mean) = map(self._conditional, (before, after))
        except LinAlgError:
            return False
        back, there = old @ self.theta[before] - old_mean, rng.standard_normal(len(new))
        theta = np.zeros(len(after))
        theta[after] = solve_triangular(new, new_mean + there, check_finite=False)
        log_ratio += (there @ there - back @ back + (len(new) - len(old)) * np.log(2 * np.pi)) / 2
        log_ratio += np.log(old.diagonal()).sum() - np.log(new.diagonal()).sum()
        effects = self._move.effects(self.point) - self._D @ (theta - self.theta)
        point = self._move.with_effects({**self.point, **write(theta)}, effects)
        logp = float(self._move.density(point)[0])
        if taken := bool(logp - self._logp + log_ratio > -rng.standard_exponential()):
            self.point, self.theta, self._logp = point, theta, logp
        return taken


def ridge_move(
    bound: BoundPart, model: pm.Model, point: Point, compile_kwargs: Mapping[str, Any] | None
) -> RidgeMove | None:
    """The move for a part, if its offset is linear in some variables that have a smooth prior."""
    has_ridge = bound.moving and not bound.part.family.has_risk_sets
    effects = _linear_variables(bound, model, point) if has_ridge else []
    own = {bound.part.likelihood, *bound.part.variables.values()}
    others = [term for term in [*model.basic_RVs, *model.potentials] if term.name not in own]
    if not effects:
        return None
    try:
        gradients = pt.grad(model.logp(others), effects, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError):
        return None
    gradient = pt.concatenate([entry.ravel() for entry in gradients])
    return RidgeMove(bound, model, effects, gradient, compile_kwargs)


def _linear_variables(bound: BoundPart, model: pm.Model, point: Point) -> list[TensorVariable]:
    """Value variables that the offset is jointly linear in, the largest tried first."""
    read = [v for v in model.continuous_value_vars if v.name in bound.offset_function.reads]
    rng = np.random.default_rng(0)
    centre = point | {v.name: point[v.name] + rng.normal(0, 0.3, point[v.name].shape) for v in read}
    found: list[TensorVariable] = []
    for value in sorted(read, key=lambda v: -point[v.name].size):
        way = {v.name: rng.standard_normal(point[v.name].shape) for v in [*found, value]}
        # Far out too, since an offset that is cut off somewhere is linear only near by.
        steps = np.array([0.0, 1.0, -1.0, 1e3, -1e3])
        with np.errstate(all="ignore"):
            offsets = np.array(
                [
                    bound.offset_function(centre | {k: centre[k] + t * way[k] for k in way})[0]
                    for t in steps
                ]
            ).reshape(len(steps), -1)
            line = offsets[0] + np.outer(steps, offsets[1] - offsets[0])
            if np.abs(offsets - line).max() < 1e-9 * np.abs(offsets).max():
                found.append(value)
    return found
