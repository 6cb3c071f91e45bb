"""What a noise structure answers for: ε ~ N(0, σ²V), where V is the rows' correlation matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import expit

from bayesift.data.rows import Grouping, Rows

if TYPE_CHECKING:
    import pandas as pd
    from pytensor.tensor import TensorVariable

    from bayesift.models.response import ResponseModel

#: Keeps a parameter this far from its bounds in logit, where V would be singular.
MAX_THETA = 30.0


class Conditional(NamedTuple):
    """The noise of some rows given that of others. Variances are in units of σ²."""

    mean: np.ndarray
    variance: np.ndarray
    #: The part of ``variance`` that is about the rows' groups, and so about their expected value.
    shared: np.ndarray


#: From ``values`` and the residuals of the fit's rows, to the noise of some new rows.
Predictor = Callable[[np.ndarray, np.ndarray], Conditional]


class Noise:
    """The correlation between the rows of a Gaussian response.

    A subclass writes :meth:`whiten`, :meth:`log_det` and :meth:`take`, and :meth:`predictor` if
    new rows can be related to the fit's. The other methods have defaults, some of which build an
    n × n matrix. Methods take ``values``, the parameters in the order of ``names``. Samplers and
    quadratures work on ``theta``, which is unbounded. Weighted rows come multiplied by √w.

    Parameters
    ----------
    n : int
        The number of rows.

    Attributes
    ----------
    names : tuple of str
        The parameters of V. A known correlation has none.
    bounds : (low, high)
        Each is a number, or an array with one for each parameter. The prior is uniform between
        them. For another, override :meth:`constrain`, :meth:`log_prior` and :meth:`declare`.
    dependent : bool
        False only if V is the identity.
    groups : tuple of Grouping
        The groupings whose effects the fit reports.
    extensible : bool
        Whether a grouping or a time could be added, so that the residuals are searched for one.
    scope : str
        Where rows are alike, to follow "The terms leave no noise".
    """

    names: tuple[str, ...] = ()
    bounds: tuple[float | np.ndarray, float | np.ndarray] = (0.0, 1.0)
    dependent = True
    groups: tuple[Grouping, ...] = ()
    extensible = False
    scope = "between related rows"

    def __init__(self, n: int) -> None:
        self.n = n

    # The parameters

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        """The ``values`` at ``theta``."""
        low, high = self.bounds
        return low + (high - low) * expit(theta.clip(-MAX_THETA, MAX_THETA))

    def log_prior(self, theta: np.ndarray) -> float:
        """The log prior density of ``theta``: logistic, so that the values are uniform."""
        return sum(-abs(x) - 2 * math.log1p(math.exp(-abs(x))) for x in theta.tolist())

    def admits(self, values: np.ndarray) -> bool:
        """Whether V is defined at ``values``. PyMC's own samplers may try some where it is not."""
        low, high = self.bounds
        return bool(np.all((low < values) & (values < high)))

    @property
    def discrete(self) -> np.ndarray:
        """Marks the entries of ``theta`` of which V depends only on the nearest whole number."""
        return np.zeros(len(self.names), bool)

    # The algebra

    def whiten(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Make the rows independent.

        Parameters
        ----------
        values : ndarray of shape (len(names),)
        columns : ndarray of shape (n,) or (n, k)

        Returns
        -------
        ndarray
            W times ``columns``, for a square W with W'W = V⁻¹. Callers do not write to it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define whiten.")

    def log_det(self, values: np.ndarray) -> float:
        """The log-determinant of V at ``values``."""
        raise NotImplementedError(f"{type(self).__name__} must define log_det.")

    def summarised(self, columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from ``values`` to rows with the cross-products of the whitened ``columns``.

        A structure may reduce the rows here once, so that each value costs less than a pass.
        """
        return partial(self.whiten, columns=columns)

    def solve(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """V⁻¹ times ``columns``."""
        W = self.whiten(values, np.eye(self.n))
        return W.T @ (W @ columns)

    def precisions(self, values: np.ndarray) -> np.ndarray:
        """The diagonal of V⁻¹."""
        return np.square(self.whiten(values, np.eye(self.n))).sum(axis=0)

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw from N(0, V)."""
        return np.linalg.solve(self.whiten(values, np.eye(self.n)), rng.standard_normal(self.n))

    # Prediction

    def predictor(self, new: Rows, index: pd.Index) -> Predictor:
        """How to predict the noise of new rows. By default they are unrelated to the fit's.

        Parameters
        ----------
        new : Rows
            Their groups and times.
        index : Index
            Their labels: those of the new table, or in a fold those of the fit's data. For
            ``fitted`` they are the fit's own rows, to be predicted as if observed again.

        Returns
        -------
        callable
            From ``values`` and the residuals of the fit's rows, to a :class:`Conditional`. It is
            called in order of the last value, so it may keep what depends on that alone.
        """
        count = len(index)
        return lambda *_: Conditional(np.zeros(count), np.ones(count), np.zeros(count))

    def draw_effects(
        self, values: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A posterior draw of all groups' effects, end to end. Both are in units of σ."""
        return np.empty(0)

    def left_out(self, values: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each row's noise, given that of all the others."""
        variance = 1 / self.precisions(values)
        return residuals - variance * self.solve(values, residuals), variance

    # Cross-validation

    def take(self, rows: np.ndarray) -> Self:
        """The same structure over some of the rows. One that is passed as ``noise=`` needs it.

        Parameters
        ----------
        rows : ndarray of int
            Their positions.

        Returns
        -------
        Noise
        """
        raise NotImplementedError(f"{type(self).__name__} must define take.")

    def units(self) -> np.ndarray:
        """A code from 0 for each row. Rows of different codes count as independent.

        By default they are those of the grouping with fewest groups, or else one for each row.
        """
        used = [np.unique(grouping.codes, return_inverse=True)[1] for grouping in self.groups]
        return min(used, key=np.max, default=np.arange(self.n))

    def folds(self, count: int, rng: np.random.Generator, strata: np.ndarray | None) -> np.ndarray:
        """Deal the rows into folds. By default each holds whole :meth:`units`, chosen at random.

        Parameters
        ----------
        count : int
            The number of folds.
        rng : Generator
        strata : ndarray of shape (n,), or None
            The classes of a two-valued response, which folds of single rows share out evenly.

        Returns
        -------
        ndarray of shape (n,)
            The fold of each row.
        """
        units = self.units()
        if strata is not None and units.max() + 1 == self.n:
            return np.argsort(np.lexsort([rng.random(self.n), strata])) % count
        return (rng.permutation(units.max() + 1) % count)[units]

    # The printed fit

    @property
    def reported(self) -> tuple[str, ...]:
        """The parameters that have a row in the fit's ``summary()``."""
        return self.names

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        """Sentences for the printed fit. ``estimate(name)`` is one on a parameter's posterior."""
        opening = f"Rows are correlated by {type(self).__name__}."
        return [" ".join([opening, *map(estimate, self.names)])]

    # PyMC

    def declare(self, response: ResponseModel) -> None:
        """Add the parameters, and any groups' effects, to the PyMC model in context."""
        for name, low, high in np.broadcast(self.names, *self.bounds):
            response.add_parameter(str(name), (low + high) / 2, low, high)

    def observe(self, response: ResponseModel, eta: TensorVariable) -> TensorVariable:
        """Declare the observed response round ``eta``, its linear predictor without effects."""
        return response.observe_correlated(eta, self.names)


def describe_groups(grouping: Grouping, what: str) -> str:
    """A sentence on a grouping for the printed fit, followed by ``what`` was estimated of it."""
    return f"Rows are in {len(np.unique(grouping.codes)):,} groups by {grouping.name}. {what}"
