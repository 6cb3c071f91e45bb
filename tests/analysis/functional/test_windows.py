"""Windows against their definition, and what the tables and the summary make of them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from functional_cases import QUICK, T, stepped
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesift as bs
from bayesift.analysis.functional.cores import Signs, Stretch, best_disjoint_stretches, candidates
from bayesift.analysis.functional.windows import WindowSearch
from bayesift.inference.functional.steps import Steps, runs, step_functions
from bayesift.priors import Adaptive, Region

X, Y, BETA = stepped()
MONTHS = np.arange(1, 13)
EFFECTS = ["effect", "lower", "upper"]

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
    arguments = Steps(at, at, np.full(at.shape, -2.0)), np.ones(10), False
    signs, search = Signs(*arguments), WindowSearch(*arguments)
    assert signs.cores(0.95) == [Stretch(4, 6, -1)]
    assert signs.cores(0.6) in ([Stretch(4, 5, -1)], [Stretch(5, 6, -1)])
    assert search.windows(0.95) == [(Stretch(4, 6, -1), Stretch(4, 6, -1))]
    assert search.likeliest(3) == []


def test_a_core_that_borrows_its_sign_does_not_lengthen_a_window():
    """Points 20 to 29 are sure. Half the draws add 2 to 19, and others a point of 17 to 19."""
    first = np.r_[np.full(150, 2), np.tile([17, 18, 19], 51)][:, None]
    first[150:] = np.where(np.arange(153)[:, None] < 20, 20, first[150:])
    draws = Steps(first, np.full(first.shape, 29), np.ones(first.shape))
    search = WindowSearch(draws, np.ones(40), False)
    (window,) = search.windows(0.9)
    assert window.core == Stretch(19, 29, 1)
    assert window.extent == Stretch(17, 29, 1)
    assert search.posterior(window.extent)[0].ends([0.025, 0.975]).tolist() == [[2, 20], [29, 29]]


def test_two_effects_of_one_sign_stay_two_and_a_low_shoulder_is_kept():
    first, last = np.tile([2, 6, 14], (100, 1)), np.tile([5, 9, 17], (100, 1))
    last[:30, 1] = 13
    draws = Steps(first, last, np.tile([10.0, 1, 1], (100, 1)))
    search = WindowSearch(draws, np.ones(20), False)
    high, low = (window.extent for window in search.windows(0.95))
    assert (high, low) == (Stretch(2, 9, 1), Stretch(14, 17, 1))
    assert set(search.posterior(high)[1]) == {44}
    assert set(search.posterior(low)[1]) == {4, 8}


@pytest.mark.parametrize("circular", [False, True])
def test_runs_are_those_of_a_plain_walk_from_the_peak(circular):
    rng, size = np.random.default_rng(0), 30
    first = rng.integers(10, 16, (200, 3))
    draws = Steps(first, first + rng.integers(2, 7, first.shape), rng.gamma(1, 1, first.shape))
    draws.height[:, 1:] *= rng.choice([0, 1, -0.02], (200, 2))
    widths, turn = rng.uniform(0.5, 2, size), 15 * circular
    beta = step_functions(*draws, size)
    moved = (first + turn) % size
    turned = Steps(moved, moved + draws.last - first, draws.height)
    search = WindowSearch(turned, np.roll(widths, turn), circular)
    ((extent, _),) = search.windows(0.95)
    found, totals = search.posterior(extent)
    assert (beta > 0).mean(axis=0).max() < 0.95
    for draw in np.flatnonzero(found.exists):
        a = b = peak = (found.peak[draw] - turn) % size
        assert beta[draw, peak] >= beta[draw, (extent.points(size) - turn) % size].max()
        while beta[draw, a - 1] > beta[draw, peak] / 4:
            a -= 1
        while beta[draw, b + 1] > beta[draw, peak] / 4:
            b += 1
        assert (found.first[draw] - turn) % size == a
        assert (found.last[draw] - turn) % size == b
        assert totals[draw] == pytest.approx(beta[draw, a : b + 1] @ widths[a : b + 1])
    assert found.exists.mean() >= 0.95


def test_neighbours_are_joined_only_if_the_sum_is_sure_too():
    at, height = np.tile([2, 3], (100, 1)), np.ones((100, 2))
    height[:4, 0] = height[4:8, 1] = -0.5
    assert Signs(Steps(at, at, height), np.ones(6), False).cores(0.95) == [Stretch(2, 3, 1)]
    height[height < 0] = -5
    apart = [Stretch(2, 2, 1), Stretch(3, 3, 1)]
    assert Signs(Steps(at, at, height), np.ones(6), False).cores(0.95) == apart


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 15))
def test_turning_a_circle_turns_its_windows(seed, turn):
    rng, size = np.random.default_rng(seed), 16
    draws, widths = jittered(rng, size), rng.uniform(0.5, 2, size)
    first = (draws.first + turn) % size
    turned = Steps(first, first + draws.last - draws.first, draws.height)
    found = WindowSearch(draws, widths, True).windows(0.9)
    moved = WindowSearch(turned, np.roll(widths, turn), True).windows(0.9)
    assert {((a + turn) % size, b - a, sign) for window in found for a, b, sign in window} == {
        (a, b - a, sign) for window in moved for a, b, sign in window
    }


def test_a_long_grid_has_few_candidates_and_still_its_windows():
    size = 12_000
    lo, hi = candidates(size, False)
    assert len(lo) < 200 * size
    assert (hi - lo).max() > 0.97 * size
    # One short interval somewhere in 3,000 points, and one that is certain.
    first = np.c_[np.linspace(2000, 5000, 100).astype(int), np.full(100, 9001)]
    signs = Signs(Steps(first, first + 6, np.tile([1.0, -1.0], (100, 1))), np.ones(size), False)
    vague, sharp = signs.cores(0.95)
    assert sharp == Stretch(9001, 9007, -1)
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
    assert list(windows) == [
        *("start", "end", "sign", "probability", "effect", "lower", "upper"),
        *("start_lower", "start_upper", "end_lower", "end_upper", "core_start", "core_end"),
    ]
    assert set(windows["sign"]) == {1, -1}
    per_sd = fit.windows(ci_prob=0.8, per_sd=True)
    for (i, row), totals in zip(windows.iterrows(), fit.effect_draws(windows), strict=True):
        assert row["start_lower"] <= row["start"] <= min(row["start_upper"], row["core_start"])
        assert row["end_upper"] >= row["end"] >= max(row["end_lower"], row["core_end"])
        assert row["probability"] == np.mean(totals * row["sign"] > 0) >= 0.95
        np.testing.assert_allclose(row[EFFECTS], [totals.mean(), *np.quantile(totals, [0.1, 0.9])])
        assert row["lower"] < 2 * BETA[BETA * row["sign"] > 0].sum() < row["upper"]

        inside = (row["start"] <= T) & (row["end"] >= T)
        effects = 2 * draws[:, inside].sum(axis=1)
        named = fit.effect(row["end"], row["start"], ci_prob=0.8)
        assert np.sign(BETA[inside].sum()) == row["sign"] == named["sign"]
        assert named["probability"] == np.mean(effects * row["sign"] > 0) >= 0.95
        ends = np.quantile(effects, [0.1, 0.9])
        np.testing.assert_allclose(named[EFFECTS], [effects.mean(), *ends])
        np.testing.assert_allclose(fit.effect_draws(windows[["start", "end"]])[i], effects)
        raised = fit.predict_mean(X[:1] + inside) - fit.predict_mean(X[:1])
        assert raised == pytest.approx(named["effect"])
        sd = X[:, inside].mean(axis=1).std(ddof=1)
        np.testing.assert_allclose(per_sd.loc[i, EFFECTS], sd * row[EFFECTS])
    whole, sd = 2 * draws.sum(axis=1).mean(), X.mean(axis=1).std(ddof=1)
    assert fit.effect(per_sd=True)["effect"] == pytest.approx(whole * sd)
    assert f"whole curve {whole:.4g} (" in said(fit)
    assert f") {whole * sd:.4g} (" in said(fit)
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
