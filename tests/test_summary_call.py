"""Fits from summary statistics: equal to those of the rows, and safe from the usual mistakes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesift as bs

QUICK = {"draws": 200, "tune": 60, "chains": 2, "random_seed": 1}
N, CAUSAL = 20_000, ("x10", "x41")


def neighbours(rng, n, p, rho):
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X


def marginals(X, y):
    X, y = X - X.mean(axis=0), y - y.mean()
    squares = (X**2).sum(axis=0)
    bhat = y @ X / squares
    return bhat, np.sqrt((y @ y / squares - bhat**2) / (len(y) - 2))


@pytest.fixture(scope="module")
def study():
    """Scores near 40 and 25 among 80 correlated columns, their own R, and one from 300 others."""
    rng = np.random.default_rng(0)
    X = neighbours(rng, N, 80, 0.95)
    bhat, se = marginals(X, 0.35 * X[:, 10] - 0.25 * X[:, 41] + rng.standard_normal(N))
    return bhat / se, np.corrcoef(X.T), np.corrcoef(neighbours(rng, 300, 80, 0.95).T)


@pytest.fixture(scope="module")
def copies():
    """Four blocks of five near copies, and a response on which the first column alone acts."""
    rng = np.random.default_rng(2)
    X = np.repeat(rng.standard_normal((N, 4)), 5, axis=1) + 0.2 * rng.standard_normal((N, 20))
    return X, 0.09 * X[:, 0] + rng.standard_normal(N), np.corrcoef(X.T)


def true_and_false(fit, causal=CAUSAL):
    hits = [any(term in causal for term in terms) for terms in fit.credible_sets()["terms"]]
    return sum(hits), len(hits) - sum(hits)


@pytest.mark.parametrize("options", [{}, {"prior": "robust", "always": "age", "max_size": 4}])
def test_slopes_and_errors_give_the_fit_of_the_rows(options):
    X = bs.datasets.bodyfat()
    y = X.pop("bodyfat")
    bhat, se = marginals(X.to_numpy(), y.to_numpy())
    R = X.corr().iloc[::-1]
    fit = bs.select_summary(
        bhat=pd.Series(bhat, X.columns), se=se, R=R, n=len(y), var_y=y.var(), **options
    )
    rows = bs.select(X - X.mean(), y - y.mean(), **options)
    assert (fit.n_obs, fit.warnings) == (len(y), [])
    assert_allclose(fit.inclusion_log_bf, rows.inclusion_log_bf, atol=1e-7)
    assert_allclose(fit.summary()[["mean", "sd"]], rows.summary()[["mean", "sd"]], atol=1e-7)
    new = (X - X.mean())[:3]
    assert_allclose(fit.predict(new), rows.predict(new), atol=0.01)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([6, 9, 400]), st.integers(1, 10), st.booleans())
def test_scores_give_the_inclusion_of_the_rows(seed, n, p, copied):
    rng = np.random.default_rng(seed)
    X = neighbours(rng, n, p, 0.7)
    X[:, -1] = -2 * X[:, 0] if copied else X[:, -1]
    y = X[:, 0] + rng.standard_normal(n)
    bhat, se = marginals(X, y)
    fit = bs.select_summary(bhat / se, np.atleast_2d(np.corrcoef(X.T)), n, reference="same")
    assert_allclose(fit.inclusion, bs.select(X, y).inclusion, atol=1e-6)


def test_the_rows_own_correlations_raise_no_alarm(study):
    fit = bs.select_summary(*study[:2], N, **QUICK)
    assert (true_and_false(fit), fit.warnings) == ((2, 0), [])


def test_correlations_from_other_rows_give_no_false_set(study):
    z, _, other = study
    with pytest.warns(UserWarning, match="noisier than R allows, most of all at 'x"):
        fit = bs.select_summary(z, other, N, **QUICK)
    assert true_and_false(fit) == (2, 0)
    assert "noisier" in fit.warnings[0]
    assert true_and_false(bs.select_summary(z, other, N, reference=300, **QUICK)) == (2, 0)
    trusting = bs.select_summary(z, other, N, reference="same", max_size=6, **QUICK)
    assert true_and_false(trusting)[1] > 0


@pytest.mark.parametrize("wrong", [[12], [10, 44], [7, 8, 39]])
def test_reversed_signs_are_named_and_mended(study, wrong):
    z, R, _ = study
    names = ", ".join(f"'x{j}'" for j in wrong)
    with pytest.warns(UserWarning, match=f"scores of {names} contradict"):
        fit = bs.select_summary(np.where(np.isin(np.arange(80), wrong), -z, z), R, N, **QUICK)
    assert_allclose(fit.inclusion, bs.select_summary(z, R, N, **QUICK).inclusion)


def test_many_reversed_signs_are_refused(study):
    z, R, _ = study
    with pytest.raises(bs.DataError, match=r"'x3', 'x7'.*gone unseen"):
        bs.select_summary(np.where(np.arange(80) % 4 == 3, -z, z), R, N)


@pytest.mark.parametrize("seed", range(3))
def test_signs_at_random_are_refused(seed):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.standard_normal((4000, 6)), 8, axis=1) + rng.normal(0, 0.3, (4000, 48))
    z = np.divide(*marginals(X, 0.2 * X[:, 0] + rng.standard_normal(4000)))
    with pytest.raises(bs.DataError, match="Code the alleles alike"):
        bs.select_summary(z * rng.choice([-1, 1], 48), np.corrcoef(X.T), 4000)


@pytest.mark.parametrize("fewer", [[0], [3], [1, 2, 6, 7, 12]])
def test_scores_from_fewer_rows_are_known_by_n_or_by_se(copies, fewer):
    X, y, R = copies
    half = np.isin(np.arange(20), fewer)
    bhat, se = np.where(half, marginals(X[::2], y[::2]), marginals(X, y))
    n = np.where(half, N / 2, N)
    for scores in ({"z": bhat / se, "n": n}, {"bhat": bhat, "se": se, "n": N}):
        fit = bs.select_summary(R=R, **scores)
        assert (true_and_false(fit, ["x0"]), fit.warnings, fit.n_obs) == ((1, 0), [], N)
        assert_allclose(fit.expected_scores()["n"], n, rtol=0.1)


@pytest.mark.parametrize(("place", "factor"), [(0, 0.7), (3, 0.7), (0, 0), (3, 0), (3, 2)])
def test_a_contradicted_score_is_set_aside_and_makes_no_false_set(copies, place, factor):
    X, y, R = copies
    z = np.divide(*marginals(X, y))
    spoiled = np.where(np.arange(20) == place, factor * z, z)
    with pytest.warns(UserWarning, match=f"scores of 'x{place}' contradict their neighbours"):
        fit = bs.select_summary(spoiled, R, N)
    assert true_and_false(fit, ["x0"]) == (1, 0)
    scores = fit.expected_scores()
    row = scores.iloc[place]
    assert (row["observed"], row["treatment"]) == (spoiled[place], "set aside")
    # The neighbours leave it a standard deviation of 0.22, and a causal one is 0.5 above them.
    assert row["expected"] == pytest.approx(z[place], abs=1.2)
    assert scores.index[scores["residual"].abs() > 4].tolist() == [f"x{place}"]


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("factor", [0, 0.7])
def test_of_two_exact_copies_the_contradicted_one_is_set_aside(copies, place, factor):
    X, y = copies[0][:, [0, *range(15)]], copies[1]
    z = np.divide(*marginals(X, y)) * np.where(np.arange(16) == place, factor, 1)
    with pytest.warns(UserWarning, match=f"scores of 'x{place}' contradict"):
        fit = bs.select_summary(z, np.corrcoef(X.T), N)
    assert true_and_false(fit, ["x0"]) == (1, 0)


def test_many_scores_from_unknown_numbers_of_rows_make_no_false_set(copies):
    X, y, R = copies
    rng = np.random.default_rng(0)
    kept = rng.random((20, N)) < rng.uniform(0.4, 1, (20, 1))
    z = [np.divide(*marginals(X[rows], y[rows]))[j] for j, rows in enumerate(kept)]
    with pytest.warns(UserWarning, match="Many scores disagree|noisier"):
        assert true_and_false(bs.select_summary(z, R, N), ["x0"]) == (1, 0)


@pytest.mark.parametrize("cap", [38, 30])
def test_capped_scores_make_no_false_set(study, cap):
    z, R, _ = study
    with pytest.warns(UserWarning, match="'x10'.*set aside"):
        fit = bs.select_summary(np.clip(z, -cap, cap), R, N, **QUICK)
    assert true_and_false(fit) == (2, 0)


@pytest.mark.parametrize("effects", [(0.8, 0.0), (0.5, -0.35)])
def test_a_strong_effect_or_two_that_cancel_are_not_taken_for_errors(copies, effects):
    X, y, R = copies
    y = y + X[:, [5, 6]] @ effects
    fit = bs.select_summary(np.divide(*marginals(X, y)), R, N)
    assert_allclose(fit.inclusion, bs.select(X, y, family="gaussian").inclusion, atol=1e-6)
    assert fit.expected_scores()["residual"].abs().max() < 4


def test_the_plot_of_expected_scores_names_the_contradicted_one(copies):
    X, y, R = copies
    z = pd.Series(np.divide(*marginals(X, y))).add_prefix("$rs$")
    with pytest.warns(UserWarning, match="set aside"):
        fit = bs.select_summary(z.mask(z.index == "$rs$2", 0), R, N)
    ax, row = fit.plot_expected_scores(), fit.expected_scores().loc["$rs$2"]
    assert_allclose(ax.collections[1].get_offsets(), [[row["expected"], 0]])
    assert [text.get_text() for text in ax.texts] == [r"\$rs\$2"]
    with pytest.raises(bs.DataError, match="select_summary"):
        bs.select(X[:50, :3], y[:50]).expected_scores()


@pytest.mark.parametrize("at", [[1003, 1001, 1002], [2, 0, 1], ["c", "a", "b"]])
def test_labels_are_matched_even_if_they_are_numbers_or_name_part_of_r(at):
    z, R = np.array([9, 4.4, 0.3]), np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    n = np.array([5000, 4000, 4500])
    labelled = pd.DataFrame(R, at, at)
    for matrix in (labelled, labelled.sort_index(), labelled.sort_index().sort_index(axis=1)):
        for k in (3, 2):
            scores = pd.Series(z, at)[:k].iloc[::-1]
            fit = bs.select_summary(scores, matrix, pd.Series(n, at).sort_index())
            right = bs.select_summary(z[:k], R[:k, :k], n[:k])
            assert_allclose(fit.inclusion[[str(a) for a in at[:k]]], right.inclusion)


@pytest.mark.parametrize("names", [None, ["a", "b", "c"]])
def test_the_row_numbers_of_a_filtered_table_are_not_labels(names):
    table = pd.DataFrame({"bhat": [0.9, 0.03, 0.4], "se": 0.1}, [0, 2, 7])
    R = pd.DataFrame(np.eye(3), columns=names)
    fit = bs.select_summary(bhat=table["bhat"], se=table["se"], R=R, n=500)
    assert fit.inclusion.index.tolist() == (names or ["x0", "x1", "x2"])
    assert_allclose(fit.inclusion, bs.select_summary([9, 0.3, 4], R, 500).inclusion)


def test_n_may_be_fractional_and_one_se_may_stand_for_all():
    fit = bs.select_summary(bhat=[0.3, 0.1], se=0.1, R=np.eye(2), n=499.7)
    assert fit.n_obs == 500
    assert_allclose(fit.inclusion, bs.select_summary([3, 1], np.eye(2), 500).inclusion, atol=1e-3)


@pytest.mark.parametrize("spoil", [np.square, np.abs, lambda R: (R**2).round(3)])
def test_correlations_without_their_signs_are_refused(spoil):
    rng = np.random.default_rng(1)
    X = neighbours(rng, 2000, 60, 0.8) * rng.choice([-1, 1], 60)
    bhat, se = marginals(X, 0.2 * X[:, 10] + rng.standard_normal(2000))
    with pytest.raises(bs.DataError, match="squared or absolute"):
        bs.select_summary(bhat / se, spoil(np.corrcoef(X.T)), 2000)


def test_a_matrix_that_rounding_left_indefinite_is_mended(study):
    z, R, _ = study
    rounded = (R * 25).round() / 25
    with pytest.warns(UserWarning, match="not positive semidefinite.*at 'x"):
        assert true_and_false(bs.select_summary(z, rounded, N, **QUICK)) == (2, 0)
    rounded[20, 21] = rounded[21, 20] = -0.95
    with pytest.raises(bs.DataError, match=r"too far.*'x2[01]', 'x2[01]'"):
        bs.select_summary(z, rounded, N)


def test_what_needs_rows_is_refused_and_the_rest_is_saved(tmp_path):
    R = 0.9 ** np.abs(np.arange(6) - np.arange(6)[:, None])
    with pytest.warns(UserWarning, match="reversed"):
        fit = bs.select_summary(20 * R[0] * [1, 1, 1, -1, 1, 1], R, 5000)
    fit.save(tmp_path / "fit.nc")
    for other in (fit, bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (other.n_obs, other.warnings, repr(other)) == (5000, fit.warnings, repr(fit))
        pd.testing.assert_frame_equal(other.expected_scores(), fit.expected_scores())
        assert other.expected_scores().loc["x3", "treatment"] == "reversed"
        assert not hasattr(other.idata, "log_likelihood")
        for name in (
            "fitted",
            "residuals",
            "model",
            "outliers",
            "cross_validate",
            "plot_residuals",
        ):
            with pytest.raises(bs.DataError, match="summary statistics"):
                getattr(other, name)()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bhat": [1, 2]}, "either z"),
        ({"n": None}, "number of rows"),
        ({"n": [100, 90, 80]}, "n has 3 values"),
        ({"n": [100, 0]}, "n is under 4 for 'x1'"),
        ({"z": pd.Series([1, 2], [7, 9]), "R": pd.DataFrame(np.eye(2), [7, 8], [7, 8])}, "no '9'"),
        ({"z": [1, 2, 3]}, "3 values"),
        ({"z": [1, np.nan]}, "missing or infinite for 'x1'"),
        ({"z": None, "bhat": [1, 2], "se": [0, 1]}, "se is not positive for 'x0'"),
        ({"R": [[2, 0], [0, 1]]}, "not covariances"),
        ({"R": [[1, 0.5], [0, 1]]}, "not symmetric"),
        (
            {"R": pd.DataFrame(np.eye(2), columns=["a", "b"]), "z": pd.Series({"a": 1, "c": 2})},
            "no 'c'",
        ),
        ({"reference": "panel"}, "reference"),
        ({"prior": "jeffreys"}, "intercept"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select_summary(**{"z": [1.0, 2.0], "R": np.eye(2), "n": 100} | changes)
