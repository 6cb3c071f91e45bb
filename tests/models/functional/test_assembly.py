"""Cells, circles and the families' priors, as the layout holds them."""

import numpy as np
import pandas as pd
import pytest
from functional_exact import prepare, tiny
from hypothesis import given
from hypothesis import strategies as st

import bayesift as bs
from bayesift.analysis.storage.migrations import upgraded
from bayesift.custom_steps.functional.quadrature import cell_widths, trapezoid_weights
from bayesift.data.curves.inputs import make_predictors
from bayesift.data.rows import Grouping, Rows, Times
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.description import describe
from bayesift.models.functional.prior_draws import draw_intervals
from bayesift.models.functional.settings import Settings, make_settings
from bayesift.priors import NIG, Region

X, Y, T = tiny(size=12, n=30)


def test_a_cell_reaches_halfway_to_its_neighbours():
    grid = np.array([0.0, 1, 3, 7])
    assert cell_widths(grid).tolist() == [1, 1.5, 3, 4]
    assert cell_widths(grid, 10).tolist() == [2, 1.5, 3, 3.5]
    np.testing.assert_allclose(trapezoid_weights(grid), np.trapezoid(np.eye(4), grid))


def test_settings_from_before_cells_keep_the_trapezoid_rule_through_another_save():
    data, _ = prepare(X, Y, T)
    stored = make_settings(data).to_dict()
    assert make_layout(data, Y, Settings.from_dict(stored)).weights[0][0] == 1
    old = {k: v for k, v in stored.items() if k not in ("family", "period", "quadrature")}
    record = describe(data, pd.Series(Y), make_settings(data))
    record.meta["settings"], record.arrays["draws.intercept"] = old, np.ones((2, 3))
    record.format = 1
    again = Settings.from_dict(Settings.from_dict(upgraded(record).meta["settings"]).to_dict())
    assert make_layout(data, Y, again).weights[0][[0, 1, -1]].tolist() == [0.5, 1, 0.5]


@given(st.integers(1, 11), st.integers(0, 11), st.integers(0, 11), st.sampled_from([None, 2.0]))
def test_turning_a_circle_turns_its_prior(turn, start, end, half_width):
    grid, period = np.cumsum(np.random.default_rng(0).uniform(0.9, 1.1, 12)), 12.0

    def layout(by):
        turned = np.append(grid[by:], grid[:by] + period)
        regions = [Region(grid[start], grid[end], 0.6, -1), Region(*grid[[3, 4]], matters=False)]
        choices = {"period": period, "regions": regions, "max_half_width": half_width}
        y = 1.0 * (Y > 1)
        return prepare(np.roll(X, -by, axis=1), y, turned, family="bernoulli", **choices)[1]

    plain, turned = layout(0), layout(turn)
    np.testing.assert_allclose(turned.units, plain.units)
    np.testing.assert_allclose(turned.scales, plain.scales)
    for ours, theirs in zip(
        (*turned.weights, *turned.coverage), (*plain.weights, *plain.coverage), strict=True
    ):
        np.testing.assert_allclose(ours, np.roll(theirs, -turn), atol=1e-12)


def test_prior_draws_cover_each_point_as_the_layout_says():
    _, layout = prepare(X, Y, T, period=12, regions=[Region(10, 1, 0.7, "+")])
    ends, active, sign = draw_intervals(layout, np.random.default_rng(0), 4000)
    covers = (np.arange(12) - ends[..., :1]) % 12 <= ends[..., 1:] - ends[..., :1]
    limit = 4.5 * 0.5 / np.sqrt(4000)
    np.testing.assert_allclose(covers[:, 0].mean(axis=0), layout.coverage[0], atol=limit)
    assert np.flatnonzero(covers[:, -1].any(axis=0)).tolist() == [0, 1, 10, 11]
    assert active[:, -1].mean() == pytest.approx(0.7, abs=limit)
    assert (sign[:, -1] == 1).all()


@pytest.mark.parametrize("period", [10, 365, -1, "year"])
def test_a_period_that_is_not_one_turn_of_the_grid_is_refused(period):
    with pytest.raises(bs.DataError, match="period"):
        prepare(X, Y, T, period=period)


@pytest.mark.parametrize("published", [{"prior": NIG()}, {"sampler": "gibbs"}])
@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("the student family", {"family": "student"}),
        ("period", {"period": 12}),
        ("groups", {"rows": Rows(groups=(Grouping("g", pd.RangeIndex(3), np.arange(30) % 3),))}),
        ("time", {"rows": Rows(time=Times("day", np.arange(30.0)))}),
    ],
)
def test_the_published_model_refuses_by_name_what_it_lacks(published, name, choices):
    with pytest.raises(bs.DataError, match=f"published .* not {name}"):
        prepare(X, Y, T, **published, **choices)


def test_the_ceiling_without_sigma_lets_collinear_curves_have_their_contrasts():
    meat = bs.datasets.tecator()
    spectra, fatty = meat.drop(columns="fat").to_numpy(), 1.0 * (meat["fat"].to_numpy() > 20)
    rough = np.random.default_rng(0).normal(size=spectra.shape)
    high, low = (
        prepare(x, fatty, None, family="bernoulli")[1].scales[0, 2] for x in (spectra, rough)
    )
    assert high > 1e6
    assert 100 < low < 1000


def test_a_chain_of_its_own_gram_matrix_halves_the_limit_on_points():
    wide = np.random.default_rng(0).normal(size=(8, 6001))
    data, _ = make_predictors(wide, Y[:8])
    make_settings(data)
    for choices in ({"family": "student"}, {"period": 6001}):
        with pytest.raises(bs.DataError, match="count twice"):
            make_settings(data, **choices)
