"""Prediction intervals in the data's units."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesift.analysis.selection.gaussian import GaussianSolution
from bayesift.analysis.selection.solution import Solution
from bayesift.analysis.t_mixture import tails
from bayesift.data.errors import DataError
from bayesift.data.source import as_numbers, as_series, check_same_rows, is_labelled


class Predictor:
    def __init__(self, solution: Solution) -> None:
        self.solution, self.table = solution, solution.problem.table

    def intervals(
        self, X: np.ndarray, noise: np.ndarray, ci_prob: float, model: np.ndarray | None
    ) -> np.ndarray:
        """The ends, (rows, 2), under one ``model`` or the average. ``noise`` is in units of σ²."""
        solution = self.solution if model is None else self.solution.given(model[0])
        assert isinstance(solution, GaussianSolution)
        return solution.intervals(X, noise, tails(ci_prob))

    def weights(self, new: Any, index: pd.Index, given: Any) -> np.ndarray:
        """The precision of each new observation."""
        named = isinstance(new, pd.DataFrame | pd.Series | Mapping)
        if given is None and named and self.table.weights_name in new:
            given = self.table.weights_name
        if given is None:
            if self.table.weights is not None:
                warnings.warn(
                    "The fit has weights and the new rows have none, so the intervals are for "
                    "observations of weight 1. Pass weights= to predict.",
                    stacklevel=3,
                )
            return np.ones(len(index))
        if isinstance(given, str):
            if not named or given not in new:
                raise DataError(f"weights: the new data have no column {given!r}. Add it.")
            given = new[given]
        if np.ndim(given) == 0:
            given = np.full(len(index), given)
        rows = new if isinstance(new, pd.DataFrame) and is_labelled(given) else range(len(index))
        check_same_rows({"the new data": rows, "weights": given})
        values = as_numbers(as_series(given, "weights"), "weights")
        if not (np.isfinite(values) & (values > 0)).all():
            raise DataError("The new rows' weights must be positive and finite. Correct them.")
        return values
