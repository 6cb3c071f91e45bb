"""Credible sets against sums over all models, and their plot."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesift as bs
from bayesift.analysis.selection.genomic_plots import plot_positions
from bayesift.analysis.selection.sets import _disjoint

QUICK = {"draws": 400, "tune": 100, "random_seed": 1}


def near_copies(seed, p=12, copies=6, apart=0.003, n=150):
    """The first columns share one effect, and the last has one of its own."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X[:, :copies] = rng.standard_normal((n, 1)) + apart * X[:, :copies]
    X[:, 1] *= -3
    return X, X[:, 0] + X[:, -1] + rng.standard_normal(n)


@pytest.mark.parametrize(("p", "options"), [(12, {}), (300, QUICK)])
def test_six_near_copies_give_one_set(p, options):
    fit = bs.select(*near_copies(0, p), **options)
    sets = fit.credible_sets()
    assert list(sets) == ["terms", "probability", "purity", "lead"]
    assert [set(terms) for terms in sets["terms"]] == [{f"x{p - 1}"}, {f"x{j}" for j in range(6)}]
    assert (sets["probability"] > 0.999).all()
    assert (sets["purity"] > 0.999).all()
    assert sets["lead"][1] == fit.inclusion[:6].idxmax()


def test_sets_serve_a_binary_response():
    X, y = near_copies(1, p=8, n=300)
    sets = bs.select(X, y > 0).credible_sets()
    assert [len(terms) for terms in sets["terms"]] == [1, 6]


@pytest.mark.parametrize("seed", range(4))
def test_a_set_is_the_smallest_that_the_joint_posterior_allows(seed):
    X, y = near_copies(seed, p=12, copies=7, apart=0.3, n=50)
    fit = bs.select(X, y, model_prior="uniform")
    models, names = fit.top_models(2**12), list(fit.inclusion.index)
    held = np.array([[name in terms for name in names] for terms in models["terms"]])
    correlation, weight = np.abs(np.corrcoef(X.T)), models["probability"].to_numpy()

    def measures(members):
        return weight @ held[:, members].any(axis=1), correlation[np.ix_(members, members)].min()

    sets = fit.credible_sets(level=0.99)
    for row in sets.itertuples():
        members = [names.index(term) for term in row.terms]
        assert_allclose([row.probability, row.purity], measures(members), atol=1e-9)
    subsets = [list(c) for size in range(1, 8) for c in combinations(range(7), size)]
    least = min(len(members) for members in subsets if measures(members)[0] >= 0.99)
    assert min(len(terms) for terms in sets["terms"] if terms[0] != "x11") == least
    assert len({term for terms in sets["terms"] for term in terms}) == sets["terms"].map(len).sum()


def test_marginals_that_add_up_are_no_set():
    # The two columns explain nothing apart, so they are in together or not at all.
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 1)) + 0.2 * rng.standard_normal((200, 2))
    signal, noise = X[:, 0] - X[:, 1], rng.standard_normal(200)
    fits = (bs.select(X, size * signal + noise) for size in np.arange(0, 2, 0.05))
    fit = next(fit for fit in fits if fit.inclusion.sum() > 1.1)
    assert fit.credible_sets().empty


def test_purity_bars_terms_that_correlate_too_little():
    fit = bs.select(*near_copies(2, apart=0.05))
    assert len(fit.credible_sets(purity=0.99)) == 2
    assert fit.credible_sets(purity=0.9999)["terms"].tolist() == [("x11",)]


def test_factors_that_nearly_agree_share_a_set_and_forced_terms_have_none():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"f": rng.choice([*"abc"], 90), "u": rng.standard_normal(90)})
    data["h"] = data["f"].map({"a": "z", "b": "x", "c": "y"})
    data["y"] = 2.0 * (data["f"] == "b") + data["u"] + rng.standard_normal(90)
    (row,) = bs.select("y ~ u + f + h", data, always="u").credible_sets().itertuples()
    assert (row.terms, row.purity) == (("f", "h"), pytest.approx(1))


def test_two_small_sets_beat_the_one_that_overlaps_both():
    marked = np.array([[1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 0], [1, 0, 0, 0, 1, 1]], bool)
    assert _disjoint(marked, np.ones(3)).tolist() == [1, 2]


def test_sets_are_disjoint_when_the_solver_runs_out_of_time(monkeypatch):
    monkeypatch.setattr("bayesift.analysis.selection.sets._SOLVER_SECONDS", 0.0)
    rng = np.random.default_rng(0)
    marked = rng.permuted(np.tile(np.arange(60) < 4, (300, 1)), axis=1)
    covered = marked[_disjoint(marked, rng.uniform(0.95, 1, 300))].sum(axis=0)
    assert covered.max() == 1
    assert (marked @ covered > 0).all()


@pytest.mark.parametrize("wrong", [{"level": 95}, {"level": 1}, {"purity": -0.1}, {"purity": "a"}])
def test_bad_arguments_are_named(wrong):
    with pytest.raises(bs.DataError, match=next(iter(wrong))):
        bs.select(*near_copies(0, p=7)).credible_sets(**wrong)


def test_the_plot_puts_each_term_at_its_position():
    inclusion = pd.Series([0.5, 0.5, 0.1, 1.0], ["a", "$b$", "c", "kept"])
    sets = pd.DataFrame({"terms": [("a", "$b$")], "lead": ["a"]})
    for position in ([30, 10, 20], [30, 10, 20, np.nan], {"c": 20, "$b$": 10, "a": 30}):
        axes = plot_positions(inclusion, sets, position, ("kept",))
        assert_allclose(axes.collections[0].get_offsets(), [[20, 0.1]])
        assert_allclose(axes.collections[-1].get_offsets(), [[30, 0.5], [10, 0.5]])
    for position in ([1, 2], {"a": 1}, ["x", "y", "z"]):
        with pytest.raises(bs.DataError, match="position"):
            plot_positions(inclusion, sets, position, ("kept",))
    plt.close("all")


def test_the_legend_names_a_dozen_sets():
    inclusion = pd.Series(1.0, [f"x{j}" for j in range(14)])
    sets = pd.DataFrame({"terms": [(name,) for name in inclusion.index], "lead": inclusion.index})
    axes = plot_positions(inclusion, sets, np.arange(14))
    assert [text.get_text() for text in axes.get_legend().get_texts()[:-1]] == [*sets["lead"][:12]]
