"""How well a variable selection predicts rows that it has not seen."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.display.account import Account, Displayed, Listing, counted, number
from bayesift.analysis.sampling import SamplerOptions
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit

_BASELINE = "intercept only"


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Displayed):
    """Errors of prediction, with the whole selection repeated in each fold.

    Attributes
    ----------
    table : DataFrame
        For ``"average"``, ``"best"``, ``"median"`` and ``"intercept only"``: ``rmse``, its
        standard error ``se`` over the rows, and ``r2``, the share of the last row's squared error
        that is removed. Errors are weighted as the rows are.
    predictions : DataFrame, shape (n, 4)
        Each row's prediction by the fit that left it out.
    folds : Series, shape (n,)
        The fold of each row.
    warnings : list of str
    """

    table: pd.DataFrame
    predictions: pd.DataFrame
    folds: pd.Series
    warnings: list[str]

    @property
    def rmse(self) -> float:
        """The root mean squared error of the model average."""
        return float(self.table.loc["average", "rmse"])

    def account(self) -> Account:
        columns = {
            "estimator": list(self.table.index),
            "RMSE": [number(value) for value in self.table["rmse"]],
            "standard error": [number(float(f"{value:.2g}")) for value in self.table["se"]],
            "R²": [f"{value:.3f}" for value in self.table["r2"]],
        }
        size = f"{counted(len(self.folds), 'row')} in {counted(self.folds.nunique(), 'fold')}"
        listing = Listing("Error on the rows left out", columns, "estimator")
        return Account(f"Cross-validation of {size}", self.warnings, [listing])


def cross_validate(fit: SelectionFit, folds: Any = 10, random_seed: Any = None) -> CrossValidation:
    """Refit without each fold in turn, and predict it.

    Parameters
    ----------
    folds : int or array of shape (n,), default 10
        How many folds to deal the rows into at random, or a label for each row. Rows with the
        same label, such as one patient's, are left out together.
    random_seed : int or Generator, optional
        Fixes the deal.
    """
    table = fit.table
    labels = _labels(folds, table.index, random_seed)
    codes, names = pd.factorize(labels)
    weights = np.ones(len(codes)) if table.weights is None else table.weights
    predictions, unsettled = np.empty((len(codes), 4)), 0
    for code, name in enumerate(names):
        out = codes == code
        try:
            part = fit.refit(table=table.take(~out))
        except DataError as error:
            raise DataError(f"The rows outside fold {name} cannot be fitted. {error}") from error
        chosen = [part.model_coefficients(terms) for terms in (part.best_model, part.median_model)]
        for column, means in enumerate([part.coefficients, *chosen]):
            slopes = means.iloc[1:].reindex(table.design.columns, fill_value=0.0).to_numpy()
            predictions[out, column] = means.iloc[0] + table.X[out] @ slopes
        predictions[out, 3] = np.average(table.y[~out], weights=weights[~out])
        unsettled += not part.converged

    frame = pd.DataFrame(predictions, table.index, ["average", "best", "median", _BASELINE])
    squares = frame.sub(table.y, axis=0).pow(2).mul(weights / weights.mean(), axis=0)
    rmse = np.sqrt(squares.mean())
    se = (squares.sem() / (2 * rmse)).fillna(0.0)
    errors = pd.DataFrame({"rmse": rmse, "se": se, "r2": 1 - (rmse / rmse[_BASELINE]) ** 2})
    warning = f"The chains did not converge in {counted(unsettled, 'fold')}. Fit with more draws."
    return CrossValidation(errors, frame, labels, [warning] if unsettled else [])


def _labels(folds: Any, index: pd.Index, random_seed: Any) -> pd.Series:
    n = len(index)
    rng = np.random.default_rng(SamplerOptions(random_seed=random_seed).random_seed)
    if isinstance(folds, Integral) and 2 <= int(folds) <= n:
        return pd.Series(rng.permutation(n) % int(folds), index, name="fold")
    if isinstance(folds, pd.Series) and not folds.index.equals(index):
        if not (folds.index.is_unique and index.isin(folds.index).all()):
            raise DataError("The index of folds differs from the data's. Give each row a label.")
        folds = folds.reindex(index)
    if np.shape(folds) != (n,):
        raise DataError(f"folds must be a whole number from 2 to {n}, or {n} labels, one a row.")
    labels = pd.Series(np.array(folds), index, name="fold")
    if labels.isna().any() or labels.nunique() < 2:
        raise DataError("folds must hold at least two different labels, and no missing one.")
    return labels
