"""The evidence and importance samples of models that hold a factor of many levels.

The kernels' columns are centred, so each Newton step there costs rows × columns². Here a factor's
indicators stay sparse. Their coefficients b are a linear function of the kernels' θ.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import logsumexp, softmax

from bayesift.custom_steps.kernels.dense import DEPENDENT
from bayesift.custom_steps.kernels.likelihood import MAX_LOG_SHAPE
from bayesift.custom_steps.kernels.selection.glm import newton
from bayesift.custom_steps.kernels.selection.glm.laplace import (
    DEPTH,
    Integrand,
    shape_of,
    with_shape,
)
from bayesift.custom_steps.kernels.selection.glm.prior import X_START, X_STEP
from bayesift.custom_steps.kernels.selection.glm.sparse import cross_products, row_variances
from bayesift.custom_steps.selection.glm.indicators import MANY
from bayesift.custom_steps.selection.glm.levels import QuantileMap, nearest_quadratic
from bayesift.custom_steps.selection.glm.target import GlmTarget

_MOST_STEPS, _TOLERANCE = 50, 0.01
# A normal serves for another g if it tells the log evidence there to within this.
_MISFIT = 0.15


class _Start(NamedTuple):
    """Coefficients, the standard deviation of each row's η, and the index of a node in g."""

    b: np.ndarray
    sd: np.ndarray
    node: int


class _Normal(NamedTuple):
    """The posterior at one r, as a mixture over the nodes in g of independent normals in z."""

    log_shape: float
    #: The coefficients are ``start.b + basis @ z``.
    start: _Start
    basis: np.ndarray
    #: b'·gram·b is its value at the start, plus 2·``tilt``·z, plus ``scales``·z².
    tilt: np.ndarray
    scales: np.ndarray
    quantiles: QuantileMap
    #: By node in g: its log evidence, and that less the log joint density at the mean of z.
    log_weight: np.ndarray
    log_volume: np.ndarray


class FactorModel:
    """One model, given by its columns ``members``. ``log_evidence`` is on the kernels' scale."""

    def __init__(self, target: GlmTarget, f: Integrand, members: np.ndarray) -> None:
        q, prior, trials = target.q, target.prior, target.likelihood.trials
        self._f, self._k = f, len(members) - q
        columns, self._lines = target.indicators.design(target.columns.values, members)
        self._columns, self._X = columns, columns.T.tocsr()
        self._rows = self._X.indptr, self._X.indices, self._X.data
        # θ is ``base @ b`` for the base, and then b over ``scale``.
        self._base = base = (columns @ (target.columns.values[:q] * trials).T).T
        self._scale = target.indicators.scale[members[q:]]
        products = cross_products(*self._rows, trials, len(members))
        self._gram = np.zeros(products.shape)
        self._gram[q:, q:] = products[q:, q:] - base[:, q:].T @ base[:, q:]
        self._precision = (base.T * prior.base_precision / f.c) @ base
        self._linear_term = prior.base_precision * prior.base_mean / f.c @ base

        root, failed = linalg.lapack.dpotrf(self._gram[q:, q:])
        pivots = np.diag(root)
        self.log_evidence = -np.inf
        if failed or (pivots**2 <= DEPENDENT * products.diagonal()[q:]).any():
            return
        if self._k >= len(prior.least):
            return
        self._x_step = 1 / np.sqrt(self._k + 4)
        self._x, log_prior = np.array([-np.inf]), np.zeros(1)
        if len(prior.table):
            self._x = np.arange(prior.top[self._k] - self._x_step / 2, X_START, -self._x_step)
            table = prior.table[min(self._k, len(prior.table) - 1)]
            log_prior = np.interp((self._x - X_START) / X_STEP, np.arange(len(table)), table)
            log_prior += np.log(self._x_step)
        self._ridge = 1 / ((prior.least[self._k] + np.exp(self._x)) * f.c)
        self._log_prior = log_prior + self._k / 2 * np.log(self._ridge / (2 * np.pi))
        self._log_prior += np.log(pivots).sum() + np.log(np.abs(base.diagonal())).sum()
        normals, self._r_step = self._walk()
        if self._k > MANY:  # The levels' prior then depends on g.
            normals = [piece for normal in normals for piece in self._pieces(normal)]
        self._normals = normals
        self.log_evidence = float(logsumexp([normal.log_weight for normal in self._normals]))
        self.log_evidence += np.log(self._r_step)

    def _walk(self) -> tuple[list[_Normal], float]:
        """The normals at the nodes of a quadrature in log r, and its step."""
        f, b = self._f, np.zeros(len(self._linear_term))
        b[0] = f.start[0] / self._base[0, 0]
        node = int(np.abs(self._x - np.log(f.response.likelihood.trials.sum())).argmin())
        shape = shape_of(f.response)
        first = self._fit(np.log(shape), _Start(b, np.zeros(len(f.offset)), node))
        if not len(f.response.parameters):
            return [first], 1.0

        def loss(log_shape: float) -> float:
            (response, constant), (b, sd, _) = with_shape(f, log_shape), first.start
            return -constant - nearest_quadratic(response, f.offset + self._X @ b, sd).mean

        for _ in range(_MOST_STEPS):
            best = optimize.minimize_scalar(loss, bounds=(-10, MAX_LOG_SHAPE)).x
            curvature = 16 * (loss(best - 0.25) - 2 * loss(best) + loss(best + 0.25))
            step = 1.3 / np.sqrt(max(curvature, 1.69))
            if abs(best - first.log_shape) < step:
                break
            first = self._fit(best, first.start)
        normals, top = [first], logsumexp(first.log_weight)
        for move in (step, -step):
            last = first
            while (
                logsumexp(last.log_weight) > top - DEPTH and last.log_shape + move < MAX_LOG_SHAPE
            ):
                last = self._fit(last.log_shape + move, last.start)
                normals.append(last)
                top = max(top, logsumexp(last.log_weight))
        return normals, step

    def _log_prior_of(self, b: np.ndarray, ridge: float) -> float:
        return float(b @ (self._linear_term - (self._precision @ b + ridge * (self._gram @ b)) / 2))

    def _newton(self, response: newton.Response, start: _Start) -> _Start:
        """Newton's method on the mean of the log-likelihood under the normal itself.

        That is variational Bayes. With few rows to a level, the posterior's mode is far from the
        bulk of it, in g and in the other coefficients too.
        """
        (b, sd, node), offset = start, self._f.offset
        ridge = self._ridge[node]
        precision = self._precision + ridge * self._gram
        for turn in range(_MOST_STEPS):
            here = nearest_quadratic(response, offset + self._X @ b, sd)
            curvature = cross_products(*self._rows, here.weight, len(b)) + precision
            covariance = linalg.inv(curvature)
            slope = self._columns @ here.gradient + self._linear_term - precision @ b
            step = covariance @ slope
            if turn and not slope @ step > _TOLERANCE:
                break
            before = here.mean + self._log_prior_of(b, ridge)
            for _ in range(_MOST_STEPS):
                there = nearest_quadratic(response, offset + self._X @ (b + step), sd)
                if there.mean + self._log_prior_of(b + step, ridge) >= before:
                    break
                step /= 2
            b, sd = b + step, np.sqrt(row_variances(*self._rows, covariance))
        return _Start(b, sd, node)

    def _pieces(self, normal: _Normal) -> list[_Normal]:
        """Normals that share out the nodes in g, if this one does not serve for them all."""
        nodes, centre = np.arange(len(self._x)), normal.start.node
        stride = int(1.5 * np.sqrt(softmax(normal.log_weight) @ (nodes - centre) ** 2)) + 1
        pieces, least = [normal], normal.log_weight.max() - DEPTH
        for way in (-stride, stride):
            last = normal
            while (
                0 <= (node := last.start.node + way) < len(nodes) and last.log_weight[node] > least
            ):
                new = self._fit(normal.log_shape, last.start._replace(node=node), centred=False)
                if abs(new.log_weight[node] - last.log_weight[node]) < _MISFIT:
                    break
                pieces.append(last := new)
            if len(pieces) == 1:  # It serves for a greater g, where the levels are more skewed.
                return pieces
        nearest = np.abs([piece.start.node - nodes for piece in pieces]).argmin(axis=0)
        return [
            piece._replace(log_weight=np.where(nearest == j, piece.log_weight, -np.inf))
            for j, piece in enumerate(pieces)
        ]

    def _fit(self, log_shape: float, start: _Start, centred: bool = True) -> _Normal:
        """The normal about the start's g, or if ``centred``, about the posterior's mean log g."""
        (response, constant), tried = with_shape(self._f, log_shape), set()
        while True:
            b, sd, node = start = self._newton(response, start)
            eta, ridge = self._f.offset + self._X @ b, self._ridge[node]
            here = nearest_quadratic(response, eta, sd)
            curvature = cross_products(*self._rows, here.weight, len(b))
            curvature += self._precision + ridge * self._gram
            scales, basis = linalg.eigh(self._gram, curvature)
            tilt, change = self._gram @ b @ basis, (self._ridge - ridge)[:, None]
            precision = np.maximum(1 + change * scales, 1e-12)
            log_volume = np.log(2 * np.pi / precision).sum(axis=1) / 2
            log_volume += np.linalg.slogdet(basis)[1]
            gain = change * ((change * tilt**2 / precision).sum(axis=1, keepdims=True))
            gain = (gain - change * (b @ self._gram @ b)).ravel() / 2
            log_weight = self._log_prior + log_volume + gain
            tried.add(node)
            best = round(softmax(log_weight) @ np.arange(len(log_weight)))
            if best in tried or not centred:
                break
            start = start._replace(node=best)
        directions = self._lines @ curvature @ basis
        lengths = np.linalg.norm(directions, axis=1)[:, None]
        moves = sparse.diags_array(1 / lengths.ravel()) @ (self._lines @ self._columns)
        quantiles = QuantileMap(response, eta, directions / lengths, moves.tocsr())
        log_weight += constant + here.value + self._log_prior_of(b, ridge) + quantiles.log_mass
        return _Normal(log_shape, start, basis, tilt, scales, quantiles, log_weight, log_volume)

    def draw(self, pairs: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Antithetic pairs: θ, g, r, and the log of the exact density over the proposal's."""
        f, weight = self._f, softmax([normal.log_weight for normal in self._normals])
        chosen = np.repeat(rng.choice(weight.size, pairs, p=weight.ravel()), 2)
        which, nodes = np.divmod(chosen, len(self._x))
        noise = np.kron(rng.standard_normal((pairs, len(self._linear_term))), [[1], [-1]])
        b, log_ratio = np.empty(noise.shape), (noise**2).sum(axis=1) / 2
        point = np.empty((4, len(f.offset)))
        for j in np.unique(which):
            normal, draws = self._normals[j], np.flatnonzero(which == j)
            node, (response, constant) = nodes[draws], with_shape(f, normal.log_shape)
            change = (self._ridge[node] - self._ridge[normal.start.node])[:, None]
            precision = np.maximum(1 + change * normal.scales, 1e-12)
            z = noise[draws] / np.sqrt(precision) - change * normal.tilt / precision
            log_ratio[draws] += normal.quantiles.apply(z) + constant
            log_ratio[draws] += (self._log_prior + normal.log_volume - normal.log_weight)[node]
            b[draws] = normal.start.b + z @ normal.basis.T
            for s in draws:
                point[newton.ETA] = f.offset + self._X @ b[s]
                log_ratio[s] += newton.evaluate(response, point)
        prior = b @ self._precision + self._ridge[nodes, None] * (b @ self._gram)
        log_ratio += (b * (self._linear_term - prior / 2)).sum(axis=1)
        jitter = rng.random((2, len(b))) - 0.5
        g = f.prior.least[self._k] + np.exp(self._x[nodes] + self._x_step * jitter[0])
        log_shape = np.array([normal.log_shape for normal in self._normals])[which]
        theta = np.c_[b @ self._base.T, b[:, len(self._base) :] / self._scale]
        return theta, g, np.exp(log_shape + self._r_step * jitter[1]), log_ratio
