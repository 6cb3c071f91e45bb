"""Predictions of y itself from a fit of log(y), or of another transform.

Undoing the transform gives y's quantiles, but not its mean. That is the average of the undone
values over the distribution of the errors, whose shape is taken from the residuals, since the
transform magnifies any departure from a normal (Duan's smearing estimate).
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from bayesift.analysis.responses import Responses, offset_of
from bayesift.data.errors import DataError
from bayesift.data.tables.expression import Tree

_BINS, _LARGEST = 48, 1e300
_INVERSES: dict[str, Callable[..., np.ndarray]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda v: 10.0**v,
    "log1p": np.expm1,
    "sqrt": lambda v: np.maximum(v, 0) ** 2,
    "cbrt": lambda v: v**3,
    "arcsinh": np.sinh,
    "Add": np.subtract,
    "Sub": np.add,
    "Mult": np.divide,
    "Div": np.multiply,
}


def transform_of(responses: Responses) -> Tree | None:
    """The expression of a response that is a transform of one column, or None."""
    return cast(Tree | None, responses.observations.cases.rows.recipe.get("transform"))


def inverse_steps(responses: Responses) -> list[tuple[str, list[float]]] | None:
    """Each function to undo, with its constant if it has one. None if y cannot be had back."""
    if not (transform := transform_of(responses)) or not responses.family.has_scale:
        return None
    steps = []
    while "call" in transform:
        name, (inner, *others) = transform["call"], transform["args"]
        if name in ("Add", "Mult") and "value" in inner:
            inner, others = others[0], [inner]
        if name not in _INVERSES or not all("value" in other for other in others):
            return None
        steps.append((name, [other["value"] for other in others]))
        transform = inner
    return steps


class OriginalScale:
    """Undoes the transform of a fit's response.

    Attributes
    ----------
    sd : float
        That of the residuals at a weight of 1, with any groups' effects left in them.
    """

    def __init__(self, responses: Responses) -> None:
        seen, steps = responses.observations, inverse_steps(responses)
        if not steps:
            raise DataError(
                "scale='original' is for a response such as log(y), log(y + 1) or sqrt(y), fitted "
                f"as gaussian or student by 0.4 or later. This one is {seen.name}. Leave scale out."
            )
        errors = (seen.y - responses.linear - offset_of(seen.cases)) * seen.root_weights
        self._steps, self.sd = steps, float(errors.std()) or 1.0
        z = (errors - errors.mean()) / self.sd
        counts, sums = (np.histogram(z, _BINS, weights=w)[0] for w in (None, z))
        self._z, self._shares = sums[counts > 0] / counts[counts > 0], counts[counts > 0] / len(z)

    def undone(self, values: np.ndarray) -> np.ndarray:
        """The y of which these are the transform."""
        with np.errstate(over="ignore"):
            for name, constants in self._steps:
                values = _INVERSES[name](values, *constants)
        return values.clip(-_LARGEST, _LARGEST)

    def mean(self, centre: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """That of y, where its transform has this mean and this standard deviation."""
        total = np.zeros(centre.shape)
        for z, share in zip(self._z, self._shares, strict=True):
            total += share * self.undone(centre + sd * z)
        return total
