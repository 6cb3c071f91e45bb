"""``bayesift.compare``: fits of one response, ranked on the same folds."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.cross_validation import folds_of, mean_error
from bayesift.analysis.fit import Fit
from bayesift.analysis.responses import Observations
from bayesift.custom_steps.kernels.risk_sets import risk_sets_of
from bayesift.data.errors import DataError
from bayesift.inference.chains import Seed
from bayesift.inference.convergence import ConvergenceWarning


def compare(
    fits: Mapping[str, Fit], folds: int | ArrayLike = 10, random_seed: Seed = None
) -> pd.DataFrame:
    """Rank fits of the same rows by their cross-validated log score.

    Parameters
    ----------
    fits : dict of name to fit
        Of either method. A fit of ``log(y)`` may stand beside one of ``y``.
    folds, random_seed
        As in ``cross_validate``. If any fit has groups or times, the folds follow them.

    Returns
    -------
    DataFrame
        A row for each fit, best first: ``log_score``, the mean over the rows; its ``difference``
        from the best, and that difference's standard error ``se``, from the paired rows; the
        ``coverage`` of the 95% intervals; and ``rmse``, on the scale that was fitted.

    Examples
    --------
    >>> import bayesift as bs
    >>> men = bs.datasets.bodyfat()
    >>> fits = {x: bs.select(f"bodyfat ~ age + {x}", men) for x in ("weight", "abdomen")}
    >>> list(bs.compare(fits, random_seed=1).index)
    ['abdomen', 'weight']
    """
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise DataError("Give compare a dict of fits by name, such as {'small': a, 'full': b}.")
    seen = {name: fit._with_rows("compare").observations for name, fit in fits.items()}
    _check_comparable(seen)
    lead = max(seen.values(), key=lambda s: (bool(s.noise.groups), s.noise.dependent))
    labels = folds_of(lead, folds, random_seed).to_numpy()
    results = {name: fit.cross_validate(labels) for name, fit in fits.items()}
    best = max(results.values(), key=lambda result: result.log_score).pointwise["log_score"]
    rows = []
    for name, result in results.items():
        for warning in result.warnings:
            warnings.warn(f"{name}: {warning}", ConvergenceWarning, stacklevel=2)
        gaps = result.pointwise["log_score"].to_numpy() - best.to_numpy()
        rows.append(
            [result.log_score, gaps.mean(), mean_error(gaps, lead), result.coverage, result.rmse]
        )
    table = pd.DataFrame(rows, list(results), ["log_score", "difference", "se", "coverage", "rmse"])
    return table.sort_values("log_score", ascending=False, kind="stable")


def _check_comparable(seen: Mapping[str, Observations]) -> None:
    def original(one: Observations) -> np.ndarray:
        rows = one.cases.rows
        if rows.original is None or rows.log_jacobian is None:
            return one.family.scores(one.y)
        return rows.original

    def risk_sets(one: Observations) -> list[np.ndarray]:
        if not one.family.has_risk_sets:
            return [np.zeros(0)]
        return list(risk_sets_of(one.family.likelihood(one.y, one.cases.rows)))

    (first, reference), *others = seen.items()
    for name, other in others:
        if not np.array_equal(original(reference), original(other)):
            raise DataError(
                f"{first!r} and {name!r} differ in their response or their rows, so their scores "
                "cannot be compared. Fit the same rows, and write any transform in the formula."
            )
        if not all(map(np.array_equal, risk_sets(reference), risk_sets(other))):
            raise DataError(
                f"{first!r} and {name!r} do not have the same risk sets or matched sets, so their "
                "scores cannot be compared. Give them the same events, entries and strata."
            )
        # At whole numbers a density stands for the probability of a cell of width 1.
        families = reference.family, other.family
        if any(f.is_binary for f in families) and not all(f.is_discrete for f in families):
            raise DataError(
                f"Of {first!r} and {name!r}, one gives two values probabilities and the other "
                "densities, which cannot be compared. Compare their cross_validate().rmse."
            )
