"""The compiled kernels against exact posteriors and dense formulas."""

from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from functional_exact import (
    Z_LIMIT,
    arc_sets,
    cells,
    chain_of,
    exact,
    exact_published,
    geometric,
    interval_sets,
    placements,
    prepare,
    sample,
    statistics,
    term_sets,
    tiny,
    worst_z,
)
from hypothesis import given
from hypothesis import strategies as st

import bayesift as bs
from bayesift.custom_steps.kernels.functional import proposals as moves
from bayesift.custom_steps.kernels.functional.collapsed import RESCALE, Crowding
from bayesift.custom_steps.kernels.functional.projection import best_disjoint
from bayesift.custom_steps.kernels.functional.slots import MovePlan
from bayesift.inference.functional.steps import project, step_functions
from bayesift.priors import NIG, Adaptive, Proper, Region

PUBLISHED = NIG([0.3, -0.2], [[1.0, 0.3], [0.3, 0.5]], 2.0, 1.5, 0.5, 2.0)


@cache
def one_curve():
    X, y, t = tiny(size=5, uneven=True)
    data, layout = prepare(X, y, t, prior=Adaptive(width=0.5, max_intervals=3))
    family = interval_sets(X, t, layout.units[0], geometric(3), placements(t, 0.5))
    return data, layout, y, exact(y, [family])[0]


def test_the_default_sampler_matches_enumeration():
    data, layout, y, means = one_curve()
    assert worst_z(statistics(sample(chain_of(data, layout, y), layout)), means) < Z_LIMIT


@cache
def one_circle():
    """Cells of unequal width, and an effect on the last point and the first."""
    X, y, t = tiny(size=5, uneven=True)
    X, period = np.roll(X, -1, axis=1), np.ptp(t) + 0.7
    data, layout = prepare(X, y, t, period=period, prior=Adaptive(width=0.5, max_intervals=2))
    widths = (np.diff(t, append=t[0] + period) + np.diff(t, prepend=t[-1] - period)) / 2
    family = arc_sets(X, widths, layout.units[0], geometric(2), 0.5)
    return data, layout, y, exact(y, [family])[0]


@pytest.mark.parametrize("domain", [one_curve, one_circle])
@pytest.mark.parametrize(
    "move",
    [
        "STRETCH",
        "SHIFT",
        "RELOCATE",
        "SPLIT",
        "CUT",
        "REPAIR",
        "SHIFT_PAIR",
        "STRETCH_PAIR",
    ],
)
def test_each_move_keeps_the_posterior(move, domain):
    data, layout, y, means = domain()
    chain = chain_of(data, layout, y, moves=150)
    chain._menu = np.array([getattr(moves, move)] * 12 + [moves.BIRTH] * 2 + [RESCALE])
    assert worst_z(statistics(sample(chain, layout, 6000)), means) < Z_LIMIT


@pytest.mark.parametrize(("slope", "share"), [(1.5, 0.4), (3.5, 0.2)])
@pytest.mark.long
def test_a_bonus_for_more_intervals_leaves_the_posterior_as_it_is(slope, share):
    """Under the steeper one, many draws are given up."""
    data, layout, y, means = one_curve()
    chain = chain_of(data, layout, y)
    chain._move_plan = MovePlan(50, Crowding(0, slope), share)
    assert worst_z(statistics(sample(chain, layout, 1600 if slope > 2 else 8000)), means) < Z_LIMIT


@pytest.mark.parametrize("fault", ["birth ratio", "degrees of freedom"])
def test_enumeration_catches_a_wrong_kernel(fault):
    data, layout, y, means = one_curve()
    chain = chain_of(data, layout, y)
    target = chain._target
    wrong = {"log_count": np.log(layout.count_prior)}
    chain._target = target._replace(
        **wrong if fault == "birth ratio" else {"shape": target.shape + 0.5}
    )
    assert worst_z(statistics(sample(chain, layout)), means) > Z_LIMIT


def test_a_fixed_number_of_intervals_under_the_proper_prior():
    X, y, t = tiny()
    prior = Adaptive(proper=Proper(3.0, 2.0, -1.0, 0.2))
    data, layout = prepare(X, y, t, prior=prior, n_intervals=2, max_half_width=1)
    places = placements(t, weight=lambda a, b: b - a <= 2)
    family = interval_sets(X, t, layout.units[0], [0, 0, 1], places)
    means, _ = exact(y, [family], proper=(3.0, 2.0, -1.0, 0.2))
    assert worst_z(statistics(sample(chain_of(data, layout, y), layout)), means) < Z_LIMIT


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("gibbs", [False, True])
def test_both_samplers_match_the_published_posterior(gibbs, uneven):
    X, y, t = tiny(size=6, uneven=uneven)
    data, layout = prepare(X, y, t, prior=PUBLISHED, max_half_width=2 * np.ptp(t) / 5)
    means, _ = exact_published(X, y, t, PUBLISHED, 2)
    chain = chain_of(data, layout, y, moves=10 if gibbs else 100, gibbs=gibbs)
    assert worst_z(statistics(sample(chain, layout)), means) < Z_LIMIT
    if gibbs:
        # The shape of σ²'s conditional, without the (K + 1)/2 that μ and β* add to it.
        chain._target = chain._target._replace(a=PUBLISHED.a - 1.5)
        assert worst_z(statistics(sample(chain, layout)), means) > Z_LIMIT


@pytest.mark.long
def test_two_curves_and_selected_covariates_share_one_posterior():
    (A, y, s), (B, _, t) = tiny(size=3, slope=0.7), tiny(size=2, seed=1)
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"always": rng.normal(size=16), "proxy": A[:, 1] + rng.normal(size=16)})
    table["factor"] = list("abc" * 6)[:16]
    data, layout = prepare(
        {"a": A, "b": 50 * B},
        y,
        {"a": s, "b": t},
        table,
        select=["proxy", "factor"],
        prior=Adaptive(max_intervals=1),
    )
    fixed = np.c_[np.ones(16), table["always"]]
    dummies = pd.get_dummies(table["factor"], dtype=float).to_numpy()[:, 1:]
    families = [
        interval_sets(A, s, layout.units[0], geometric(1), placements(s), "a", "a"),
        interval_sets(50 * B, t, layout.units[1], geometric(1), placements(t), "b", "b"),
        term_sets([table[["proxy"]].to_numpy(), dummies], fixed),
    ]
    means, _ = exact(y, families, fixed)
    posterior = sample(chain_of(data, layout, y, moves=60), layout)
    views = {"a": (0, ((-1, 1),)), "b": (1, ((-1, 1),))}
    assert worst_z(statistics(posterior, views), means) < Z_LIMIT

    # Given the rest, the always-in coefficients have the least-squares mean and variance.
    rest = y - posterior.linear(data).T
    white = rest @ np.linalg.qr(fixed)[0] / posterior.draws["sigma"][0, :, None]
    assert (
        worst_z({"mean": white, "square": white**2}, {"mean": [0, 0], "square": [1, 1]}) < Z_LIMIT
    )


def test_departures_match_enumeration():
    X, y, t = tiny(size=3, n=20)
    by = np.arange(20) % 2
    y = y + by * X[:, 0]
    data, layout = prepare(X, y, t, by=by, prior=Adaptive(max_intervals=2))
    unit, places = layout.units[0], placements(t)
    families = [interval_sets(X, t, unit, geometric(2), places)] + [
        interval_sets(X * (by == i)[:, None], t, unit, geometric(1, 0.5**0.5), places, name=str(i))
        for i in (0, 1)
    ]
    means, _ = exact(y, families, np.c_[np.ones(20), by])
    views = {"beta": (0, ((-1, 1),)), "0": (0, ((0, 1),)), "1": (0, ((1, 1),))}
    posterior = sample(chain_of(data, layout, y, moves=60), layout)
    assert worst_z(statistics(posterior, views), means) < Z_LIMIT


@pytest.mark.parametrize(("strength", "sign"), [(0.7, 1), (0.7, -1), (1.0, -1)])
def test_regions_match_enumeration(strength, sign):
    """The effect at t = 1 is positive, so a sign of −1 goes against the data."""
    X, y, t = tiny(slope=0.8)
    regions = [Region(0, 1, strength, sign), Region(3, 3, 0.6, matters=False)]
    data, layout = prepare(X, y, t, regions=regions, prior=Adaptive(max_intervals=1))
    unit, w = layout.units[0], cells(t)

    def weight(a, b):
        return (1 - strength / 2 * (a <= 1)) * (0.4 if b == 3 else 1)

    def positive(a, b):
        return 0.5 if a > 1 else (1 if sign > 0 else 1 - strength) / (2 - strength)

    own = {(a, b): w[a] * w[b] * w[a : b + 1].sum() ** 2 for a, b in [(0, 0), (0, 1), (1, 1)]}
    own = {ends: p / sum(own.values()) for ends, p in own.items()}
    families = [
        interval_sets(X, t, unit, geometric(1), placements(t, weight=weight), positive=positive),
        interval_sets(X, t, unit, [1 - strength, strength], own, positive=lambda a, b: sign > 0),
    ]
    means, _ = exact(y, families)
    chain = chain_of(data, layout, y, moves=60)
    assert worst_z(statistics(sample(chain, layout, 6000)), means) < Z_LIMIT
    if sign < 0:
        chain._target = chain._target._replace(positive=np.full_like(layout.positive, 0.5))
        assert worst_z(statistics(sample(chain, layout, 6000)), means) > Z_LIMIT


def test_the_evidence_keeps_its_digits_on_collinear_spectra():
    """The factor after 20,000 updates, against a QR factorisation of the columns themselves."""
    meat = bs.datasets.tecator()
    X, y = meat.drop(columns="fat").to_numpy(), meat["fat"].to_numpy()
    data, layout = prepare(X, y, np.linspace(850, 1050, 100))
    chain = chain_of(data, layout, y, moves=20_000)
    chain._menu = chain._menu[chain._menu != RESCALE]
    state, target = chain._state, chain._target
    for _ in range(5):
        chain.advance(tune=False)
        size, scaled = state.sizes[0], (X - X.mean(axis=0)) * layout.weights[0] * layout.units[0]
        columns = np.array([scaled[:, lo:hi].sum(axis=1) for _, lo, hi in state.items[:size]]).T
        ridge = np.eye(size, size + 1) / np.sqrt(state.g[0])
        diagonal = np.abs(np.diag(np.linalg.qr(np.r_[np.c_[columns, y - y.mean()], ridge], "r")))
        dense = np.log(diagonal[:-1]).sum() + target.shape * np.log(diagonal[-1] ** 2)
        rest = target.total - np.sum(state.solved[:size] ** 2)
        fast = np.log(np.diag(state.factor)[:size]).sum() + target.shape * np.log(rest)
        assert fast == pytest.approx(dense, abs=0.01)


def loss_of(ends, f, w):
    basis = np.array([(a <= np.arange(len(f))) & (np.arange(len(f)) <= b) for a, b in ends]).T
    return w @ (f - basis @ np.linalg.lstsq(basis * w[:, None] ** 0.5, f * w**0.5)[0]) ** 2


@given(st.integers(0, 10_000), st.integers(1, 3), st.sampled_from([3, 7]))
def test_the_annealer_and_the_disjoint_optimum_match_brute_force(seed, K, longest):
    rng = np.random.default_rng(seed)
    f, w = rng.normal(size=7).cumsum(), rng.uniform(0.5, 2, 7)
    reach = np.minimum(np.arange(7) + longest, 7)
    allowed = [(a, b) for a, b in combinations_with_replacement(range(7), 2) if b < reach[a]]
    losses = {ends: loss_of(ends, f, w) for k in range(K) for ends in combinations(allowed, k + 1)}
    steps = project(f, w, K, reach)
    assert w @ (f - step_functions(*steps, 7)) ** 2 == pytest.approx(min(losses.values()), abs=1e-7)

    apart = [v for ends, v in losses.items() if (np.diff(np.ravel(ends))[1::2] > 0).all()]
    found = best_disjoint(np.r_[0, w.cumsum()], np.r_[0, (w * f).cumsum()], reach, K) - [0, 1]
    assert loss_of(found, f, w) == pytest.approx(min(apart), abs=1e-9)


def test_the_annealer_finds_overlapping_intervals_on_a_long_grid():
    truth = np.array([10, 30, 50]), np.array([80, 60, 95]), np.array([1.0, 2.0, -2.5])
    steps = project(step_functions(*truth, 120), np.ones(120), 3, np.full(120, 120))
    np.testing.assert_allclose(steps, truth)
