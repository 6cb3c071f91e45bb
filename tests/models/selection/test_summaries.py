"""Summaries of the rows have the cross-products of the whitened rows themselves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesift.data.rows import Grouping, Rows, Times
from bayesift.models.noise.autoregressive import Autoregressive
from bayesift.models.noise.exchangeable import Exchangeable


@pytest.mark.parametrize(("width", "groups"), [(3, 40), (3, 150), (150, 10), (150, 150)])
@pytest.mark.parametrize("value", [0.01, 0.6, 0.999999])
def test_cross_products(width, groups, value):
    rng = np.random.default_rng(0)
    columns, times = rng.standard_normal((200, width)), rng.choice([1.0, 1, 1, 2, 9], 200).cumsum()
    grouping = Grouping("site", pd.RangeIndex(groups), rng.integers(groups, size=200))
    grouped = [Rows(groups=(grouping,), precisions=w) for w in (None, rng.lognormal(size=200))]
    serial = Autoregressive(Times("year", rng.permutation(times)))
    for noise in *map(Exchangeable, grouped), serial:
        rows, whole = noise.summarised(columns)(np.array([value])), noise.whiten([value], columns)
        assert_allclose(rows.T @ rows, whole.T @ whole, atol=1e-10 / (1 - value))
        assert len(rows) < 40 or width > 3 or (noise.sizes % 1).any()
