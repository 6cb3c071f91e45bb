"""Windows against their definition, and what the tables and the account make of them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from functional_cases import QUICK, T, stepped
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesift as bs
from bayesift.analysis.functional.steps import Steps, runs, step_functions
from bayesift.analysis.functional.windows import Signs, Window, best_disjoint_stretches, candidates
from bayesift.priors import Adaptive, Region

X, Y, BETA = stepped()
MONTHS = np.arange(1, 13)

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    """Noisy enough that no probability is 1 by default."""
    return bs.functional(X, Y + np.random.default_rng(7).normal(0, 5, len(Y)), T, **QUICK)


def said(result):
    return " ".join(repr(result).split())


def jittered(rng, size, count=400):
    """Draws of two intervals of opposite signs, whose ends are uncertain."""
    first = (rng.integers(size, size=2) + rng.integers(3, size=(count, 2))) % size
    last = first + rng.integers(1, 4, size=(count, 2))
    return Steps(first, last, rng.normal([1, -1], 0.4, (count, 2)))


@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_choice_of_stretches_is_the_best_one(seed, circular):
    rng, size = np.random.default_rng(seed), 9
    lo, hi = candidates(size, circular)
    assert len(lo) == (size**2 if circular else size * (size + 1) // 2)
    some = rng.random(len(lo)) < 0.3
    lo, hi, score = lo[some], hi[some], rng.random(some.sum())
    masks = [sum(1 << (j % size) for j in range(a, b)) for a, b in zip(lo, hi, strict=True)]

    @cache
    def best(taken):
        free = [i for i, mask in enumerate(masks) if not mask & taken]
        return max((score[i] + best(taken | masks[i]) for i in free), default=0.0)

    chosen = best_disjoint_stretches(lo, hi, score, size, circular)
    assert score[chosen].sum() == pytest.approx(best(0))
    assert sum(masks[i] for i in chosen).bit_count() == (hi - lo)[chosen].sum()


def test_a_sure_sum_of_unsure_points_is_a_window():
    at = np.arange(300)[:, None] % 3 + 4
    signs = Signs(Steps(at, at, np.full(at.shape, -2.0)), np.ones(10), False)
    assert signs.windows(0.95) == [Window(4, 6, -1)]
    assert signs.windows(0.6) in ([Window(4, 5, -1)], [Window(5, 6, -1)])
    assert signs.likeliest(3) == []


def test_neighbours_are_joined_only_if_the_sum_is_sure_too():
    at, height = np.tile([2, 3], (100, 1)), np.ones((100, 2))
    height[:4, 0] = height[4:8, 1] = -0.5
    assert Signs(Steps(at, at, height), np.ones(6), False).windows(0.95) == [Window(2, 3, 1)]
    height[height < 0] = -5
    apart = [Window(2, 2, 1), Window(3, 3, 1)]
    assert Signs(Steps(at, at, height), np.ones(6), False).windows(0.95) == apart


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 15))
def test_turning_a_circle_turns_its_windows(seed, turn):
    rng, size = np.random.default_rng(seed), 16
    draws, widths = jittered(rng, size), rng.uniform(0.5, 2, size)
    first = (draws.first + turn) % size
    turned = Steps(first, first + draws.last - draws.first, draws.height)
    found = Signs(draws, widths, True).windows(0.9)
    moved = Signs(turned, np.roll(widths, turn), True).windows(0.9)
    assert {((a + turn) % size, b - a, sign) for a, b, sign in found} == {
        (a, b - a, sign) for a, b, sign in moved
    }


def test_a_long_grid_has_few_candidates_and_still_its_windows():
    size = 12_000
    lo, hi = candidates(size, False)
    assert len(lo) < 200 * size
    assert (hi - lo).max() > 0.97 * size
    # One short interval somewhere in 3,000 points, and one that is certain.
    first = np.c_[np.linspace(2000, 5000, 100).astype(int), np.full(100, 9001)]
    signs = Signs(Steps(first, first + 6, np.tile([1.0, -1.0], (100, 1))), np.ones(size), False)
    vague, sharp = signs.windows(0.95)
    assert sharp == Window(9001, 9007, -1)
    assert vague.last - vague.first == pytest.approx(0.95 * 3000, rel=0.04)


def test_pieces_rebuild_a_function_on_a_line_and_on_a_circle():
    values = step_functions(np.array([1, 3, 8]), np.array([4, 5, 10]), np.array([1.0, 2, 5]), 10)
    assert values.tolist() == [5, 1, 1, 3, 3, 2, 0, 0, 5, 5]
    for circular, count in ((False, 5), (True, 4)):
        pieces = runs(values, circular)
        assert len(pieces.first) == count
        np.testing.assert_array_equal(step_functions(*pieces, 10), values)


def test_each_row_is_what_the_draws_say(fit):
    windows, draws = fit.windows(ci_prob=0.8), fit.beta_draws().reshape(-1, len(T))
    assert list(windows) == ["start", "end", "sign", "probability", "effect", "lower", "upper"]
    assert set(windows["sign"]) == {1, -1}
    for _, row in windows.iterrows():
        inside = (row["start"] <= T) & (row["end"] >= T)
        effects = 2 * draws[:, inside].sum(axis=1)
        assert np.sign(BETA[inside].sum()) == row["sign"]
        assert row["probability"] == np.mean(effects * row["sign"] > 0) >= 0.95
        np.testing.assert_allclose(row[-3:], [effects.mean(), *np.quantile(effects, [0.1, 0.9])])
        named = fit.effect(row["end"], row["start"], ci_prob=0.8)
        pd.testing.assert_series_equal(named, row, check_names=False)
        raised = fit.predict_mean(X[:1] + inside) - fit.predict_mean(X[:1])
        assert raised == pytest.approx(row["effect"])
    table = fit.coefficient()
    np.testing.assert_array_equal(table["positive"], (draws > 0).mean(axis=0))
    np.testing.assert_allclose(table["positive"] + table["negative"], table["support"])
    assert (table["width"] == 2).all()
    pd.testing.assert_frame_equal(fit.windows(0.7), fit.windows(level=0.7))


def test_pieces_are_disjoint_with_an_interval_on_each(fit):
    draws = fit.beta_draws().reshape(-1, len(T))
    for n in (None, 6):
        pieces = fit.intervals(n=n)
        assert (pieces["start"].to_numpy()[1:] > pieces["end"].to_numpy()[:-1]).all()
        for piece in pieces.itertuples():
            average = draws[:, (piece.start <= T) & (piece.end >= T)].mean(axis=1)
            ends = np.quantile(average, [0.025, 0.975])
            np.testing.assert_allclose([piece.lower, piece.upper], ends, atol=1e-12)


def test_bad_requests_are_refused(fit):
    for call, message in [
        (lambda: fit.effect(90, 120), "outside the domain"),
        (lambda: fit.effect(110.5, 111), "no point"),
        (lambda: fit.effect("2024-01-01", "2024-02-01"), "dates"),
        (lambda: fit.windows(level=95), "between 0 and 1"),
        (lambda: fit.windows(by="a"), "no levels"),
        (lambda: fit.sensitivity(priors=["flat"]), "Adaptive"),
    ]:
        with pytest.raises(bs.DataError, match=message):
            call()


def crop(seed, sd):
    rng = np.random.default_rng(seed)
    rain = rng.gamma(4, 15, (25, 12))
    signal = 0.1 * rain[:, 9:].sum(axis=1) - 0.08 * rain[:, 3:5].sum(axis=1)
    return rain, signal + rng.normal(0, sd, 25)


def test_the_last_month_counts_as_much_as_the_others():
    found = bs.functional(*crop(0, 0.1), MONTHS, **QUICK)
    np.testing.assert_allclose(found.coefficient().loc[10:, "mean"], 0.1, atol=0.003)
    assert found.effect(10, 12)["effect"] == pytest.approx(0.3, abs=0.01)


def test_weak_studies_drop_no_supported_stretch_and_say_what_is_likeliest():
    seen = set()
    for seed in range(8):
        found = bs.functional(*crop(seed, 7), MONTHS, **QUICK)
        table, text, sure = found.coefficient(), said(found), len(found.windows()) > 0
        for first, last, _ in zip(*runs(table["support"].to_numpy() >= 0.5, False), strict=True):
            assert table["steps"].iloc[first : last + 1].any()
        assert ("No window" in text) != sure == ("Windows:" in text)
        if not sure:
            assert f"{found.likeliest_windows()['probability'][0]:.3f}" in text
        seen.add(sure)
    assert seen == {True, False}


@pytest.mark.parametrize("strength", [0.8, 0.99, 1.0])
def test_a_belief_is_stated_and_is_no_finding(strength):
    rain, _ = crop(1, 1)
    noise = np.random.default_rng(3).normal(size=25)
    found = bs.functional(rain, noise, MONTHS, regions=[Region(4, 6, strength, "+")], **QUICK)
    (region,) = found.regions().itertuples()
    assert strength - 0.01 < region.prior <= strength + (1 - strength) / 4 + 0.01
    assert region.posterior == np.mean(found.beta_draws()[..., 3:6].sum(axis=-1) > 0)
    assert found.windows().empty
    assert f"4 6 positive effect {strength:g} {region.prior:.3f} {region.posterior:.3f}" in said(
        found
    )


def test_a_belief_does_not_hide_what_the_data_show():
    beliefs = [Region(10, 12, 1.0, "+"), Region(1, 2, 0.5, matters=False)]
    found = bs.functional(*crop(0, 0.5), MONTHS, regions=beliefs, **QUICK)
    assert found.windows()[["start", "end", "sign"]].to_numpy().tolist() == [
        [4, 5, -1],
        [10, 12, 1],
    ]
    assert found.regions()["posterior"][1] > found.regions()["prior"][1] > 0.8
    assert "overlaps a region" in said(found)
    assert found.sensitivity().found["no regions"].all()


def test_a_window_may_cross_the_new_year():
    rain, y = crop(0, 0.5)
    found = bs.functional(np.roll(rain, 1, axis=1), y, MONTHS, period=12, **QUICK)
    for table in (found.windows(), found.intervals()):
        assert table[["start", "end"]].to_numpy().tolist() == [[5, 6], [11, 1]]
    assert found.effect(11, 1)["effect"] == pytest.approx(found.windows()["effect"][1])
    assert found.effect(1, 11)["effect"] == pytest.approx(0.04, abs=0.02)
    assert len(found.plot_coefficient().patches) == 3


def test_sensitivity_tells_windows_that_hold_from_those_that_do_not(fit):
    checked = fit.sensitivity()
    assert list(checked.table) == ["as fitted", "narrow", "wide", "fewer", "more", "holds"]
    np.testing.assert_array_equal(checked.by_prior["as fitted"], fit.windows()["probability"])
    assert "Every window is found" in said(checked)
    one = fit.sensitivity({"one interval": Adaptive(max_intervals=1, width=0.02)})
    assert len(one.unsettled) == 1
    assert one.unsettled[0] in said(one)
    assert one.by_prior.loc[one.unsettled[0], "one interval"] < 0.9


def test_points_are_printed_to_the_grids_precision_and_read_back():
    found = bs.functional(X, Y, np.linspace(0, 10, 30), **QUICK)
    assert "1.72 3.10 positive" in said(found)
    assert found.effect(1.72, 3.10)["effect"] == pytest.approx(found.windows()["effect"][0])
