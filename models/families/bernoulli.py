"""One of two classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models.families.base import CodedResponse
from bayesift.models.families.binomial import Binomial

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable as Tensor


class Bernoulli(Binomial):
    """A binomial response with one trial in each row. The event is the greater of two values."""

    name, columns, is_binary = "bernoulli", ("y",), True

    def check(self, y: np.ndarray, rows: Rows, what: str) -> None:
        if (count := len(np.unique(y))) == 1:
            raise DataError(f"{what} has one class only, so there is nothing to explain.")
        if count > 2:
            raise DataError(
                f"{what} has {count:,} distinct values, and family='bernoulli' needs two classes. "
                "Merge classes, or give trials= if these are counts of successes."
            )

    def encode(self, y: np.ndarray, rows: Rows) -> CodedResponse:
        if rows.classes is None:
            low, high = np.unique(y)
            y = (y == high).astype(float)
            rows = replace(rows, classes=(f"{low:.15g}", f"{high:.15g}"))
        return CodedResponse(self, y, rows)

    def declare(
        self, trials: Tensor | None, eta: Tensor, parameters: Sequence[Tensor], sigma: Tensor
    ) -> Tensor:
        import pymc as pm

        return pm.Bernoulli.dist(logit_p=eta)
