"""A variance that differs between rows, as a function of a few of their features.

Row i has the variance σ²vᵢ. log vᵢ is a sum over the features, each of which is constant beyond the
range of the data, and a floor keeps any row from counting for too much.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self, cast

import numpy as np

from bayesift.data.rows import Rows

_KEY = "variance_model"


@dataclass(frozen=True)
class Feature:
    """A column or a combination of columns, and what it adds to log v at some of its values."""

    #: What the printed fit calls it.
    name: str
    columns: list[int]
    centre: list[float]
    slopes: list[float]
    knots: list[float]
    log_variance: list[float]

    def values(self, columns: np.ndarray) -> np.ndarray:
        """The feature of each row. A column that is not known counts as its centre."""
        centred = np.nan_to_num(columns[:, self.columns] - self.centre)
        # Rows with the same entries must tie, and a matrix product may round them differently.
        return (centred * self.slopes).sum(axis=1)

    def described(self) -> str:
        """How the noise depends on it, to follow "The noise"."""
        low, middle, high = np.array(self.log_variance)[[0, len(self.knots) // 2, -1]]
        if len(self.knots) == 2:
            return f"is {'larger' if high > low else 'smaller'} where {self.name}"
        if (low - middle) * (high - middle) > 0 and 0.25 < (low - middle) / (high - middle) < 4:
            return f"is {'largest' if low > middle else 'smallest'} at both ends of {self.name}"
        return f"{'grows' if high > low else 'falls'} with {self.name}"


@dataclass(frozen=True)
class VarianceModel:
    """v is exp(``intercept`` + the features' terms), kept above ``floor``. 1/v averages 1.

    With the probability ``fallback_share``, a new row has twice the data's mean variance instead.
    Otherwise one wild row, where the noise was thought to be small, would count as impossible.
    """

    features: list[Feature]
    intercept: float
    floor: float
    fallback_share: float

    def precisions(self, columns: np.ndarray) -> np.ndarray:
        """1/v for each row of ``columns``."""
        terms = (np.interp(f.values(columns), f.knots, f.log_variance) for f in self.features)
        return 1 / np.hypot(np.exp(sum(terms, np.full(len(columns), self.intercept))), self.floor)

    def described(self) -> str:
        """Such as "grows with age, and is larger where sex is f"."""
        return ", and ".join(feature.described() for feature in self.features)

    @classmethod
    def of(cls, rows: Rows) -> Self | None:
        """The model that was learnt for a fit's rows, if any was."""
        if (stored := cast(dict[str, Any] | None, rows.recipe.get(_KEY))) is None:
            return None
        features = [Feature(**feature) for feature in stored["features"]]
        return cls(features, stored["intercept"], stored["floor"], stored["doubt"])

    def attached(self, rows: Rows, columns: np.ndarray) -> Rows:
        """The rows with this model, and with the precisions that it gives them."""
        stored = asdict(self)
        stored["doubt"] = stored.pop("fallback_share")  # Its name in saved fits.
        recipe = {**rows.recipe, _KEY: stored}
        return replace(rows, precisions=self.precisions(columns), recipe=recipe)


def with_equal_variance(rows: Rows) -> Rows:
    """Undo :meth:`VarianceModel.attached`."""
    recipe = {key: value for key, value in rows.recipe.items() if key != _KEY}
    return replace(rows, precisions=None, recipe=recipe)
