"""Many responses on one table: each as its own ``bs.select``, whatever becomes of the others."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesift as bs
from bayesift.analysis.each import runs
from bayesift.custom_steps.selection.regression import Reduction

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 5)), [f"r{i}" for i in range(80)], list("abcde"))
X["copy"], X["kind"] = X["a"] + 0.05 * RNG.normal(size=80), RNG.choice(list("pq"), 80)
NOISE = RNG.normal(size=(6, 80))
Y = pd.DataFrame(
    {
        "plain": X["a"] + NOISE[0],
        "null": NOISE[1],
        "unequal": X["b"] + np.exp(X["c"]) * NOISE[2],
        "binary": np.where(X["b"] + NOISE[3] > 0, "yes", "no"),
        "holes": (X["d"] + NOISE[4]).mask(NOISE[5] > 1),
    }
)
GAUSSIAN = Y[["plain", "null", "unequal"]]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "bayesift"


@pytest.mark.parametrize(
    ("responses", "options"),
    [
        (Y, {"dropna": True}),
        (GAUSSIAN, {"always": ["e"], "prior": "zellner-siow", "weights": np.arange(1, 81)}),
        (GAUSSIAN[["plain"]], {"groups": np.arange(80) % 8}),
    ],
)
def test_each_response_has_the_answer_of_its_own_fit(responses, options):
    result = bs.select_each(X, responses, **options)
    sets = result.credible_sets()
    assert list(result) == list(result.inclusion) == list(responses)
    for name in responses:
        own, about = bs.select(X, responses[name], **options), result.responses.loc[name]
        assert_allclose(result.inclusion[name], own.inclusion, atol=1e-9)
        assert (about["family"], about["n_obs"]) == (own.family, own.n_obs)
        assert list(sets["terms"][sets["response"] == name]) == list(own.credible_sets()["terms"])
        assert_allclose(result[name].coefficients, own.coefficients, atol=1e-9)
    assert {"a", "copy"} in map(set, sets["terms"])


def test_sampled_answers_depend_on_neither_the_other_responses_nor_the_cores():
    options = {"method": "mcmc", "random_seed": 3}
    result = bs.select_each(X, GAUSSIAN, **options)
    alone = bs.select_each(X, GAUSSIAN[["null"]], cores=1, **options)
    assert alone.inclusion["null"].equals(result.inclusion["null"])
    assert (result["null"].inclusion == result.inclusion["null"]).all()
    assert_allclose(result.inclusion, bs.select_each(X, GAUSSIAN).inclusion, atol=0.04)


def test_the_predictors_are_reduced_once(monkeypatch):
    made, reduce = [], Reduction.__init__
    monkeypatch.setattr(Reduction, "__init__", lambda *given: made.append(reduce(*given)))
    bs.select_each(X, NOISE.T, family="gaussian", cores=1)
    assert len(made) == 1


def test_a_response_that_fails_is_marked_and_loses_no_other():
    faulty = Y.assign(constant=1.0, coded=Y["null"].mask(NOISE[0] > 1.5, -9999), a=X["a"])
    with pytest.warns(UserWarning, match="4 responses could not be fitted"):
        result = bs.select_each(X, faulty)
    errors = result.responses["error"].dropna()
    assert list(errors.index) == ["holes", "constant", "coded", "a"]
    assert "dropna" in errors["holes"]
    assert list(result.inclusion.columns[result.inclusion.isna().all()]) == list(errors.index)
    assert_allclose(result.inclusion["plain"], bs.select(X, Y["plain"]).inclusion)
    assert str(result).startswith("Warning: 4 responses")
    with pytest.raises(bs.DataError, match="-9999"):
        result["coded"]


def test_a_response_that_has_not_converged_is_marked_and_gives_no_finding():
    with pytest.warns(bs.ConvergenceWarning, match="did not converge"):
        result = bs.select_each(X, GAUSSIAN, method="mcmc", draws=3, random_seed=0)
    assert not result.responses["converged"].any()
    assert result.inclusion.max(axis=None) > 0.9
    assert result.findings().empty


def test_residuals_are_checked_on_request():
    bent = GAUSSIAN.assign(bent=X["a"] ** 2 + 0.1 * NOISE[0])
    assert "not checked" in str(bs.select_each(X, bent))
    assert "bends" in bs.select_each(X, bent, checks=True).responses["warnings"]["bent"][0]


def test_the_expected_share_of_false_findings_is_met_when_the_prior_is_true():
    rng, n, count = np.random.default_rng(1), 40, 400
    columns = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, 6))])[0][:, 1:]
    real = rng.random((6, count)) < 0.3
    responses = columns @ (real * rng.normal(0, 3, real.shape)) + rng.normal(size=(n, count))
    priors = {"prior": bs.priors.Zellner(9), "model_prior": bs.priors.Bernoulli(0.3)}
    result = bs.select_each(columns, responses, family="gaussian", **priors)
    for threshold in 0.5, 0.8:
        chosen, expected = result.inclusion.to_numpy() > threshold, result.false_share(threshold)
        assert result.findings(threshold)["false_share"].iloc[-1] == pytest.approx(expected)
        error = np.sqrt(expected * (1 - expected) / chosen.sum())
        assert np.mean(~real[chosen]) == pytest.approx(expected, abs=3 * error)
    assert result.false_share(0.5) > 2 * result.false_share(0.8) > 0


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
def test_an_interrupted_run_resumes_with_its_seed(monkeypatch, cache):
    responses, answer, asked = np.tile(NOISE.T, 2), runs._answer, []
    options = {"method": "mcmc", "draws": 100, "tune": 20, "cores": 1}

    def counting(analysis, checks, table):
        asked.append((table.design.response, analysis.options.random_seed))
        if len(asked) == 8:
            raise KeyboardInterrupt
        return answer(analysis, checks, table)

    monkeypatch.setattr(runs, "_answer", counting)
    with pytest.raises(KeyboardInterrupt):
        bs.select_each(X, responses, **options)
    (journal,) = cache.iterdir()
    journal.write_text(journal.read_text() + '[1, [0.5, "cut short')
    result = bs.select_each(X, responses, **options)
    assert (result["y0"].inclusion == result.inclusion["y0"]).all()
    assert [name for name, _ in asked].count("y5") == 1
    assert len({seed for _, seed in asked}) == 1
    assert result.inclusion.notna().all(axis=None)
    assert not list(cache.iterdir())


@pytest.mark.long
def test_memory_grows_by_little_more_than_the_responses_and_their_answers():
    def peak(count):
        responses = np.tile(NOISE.T, count // 6)
        tracemalloc.start()
        bs.select_each(X, responses, family="gaussian", cores=1)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(6)
    assert (peak(150) - peak(30)) / 120 < 10_000


def test_the_result_has_its_own_data_and_pickles():
    both = X.join(GAUSSIAN)
    result = bs.select_each(both, list(GAUSSIAN))
    both.iloc[:] = both.iloc[::-1].to_numpy()
    again = pickle.loads(pickle.dumps(result))
    assert_allclose(again["plain"].inclusion, bs.select(X, Y["plain"]).inclusion)


@pytest.mark.parametrize(
    ("responses", "options", "message"),
    [
        (GAUSSIAN[::-1], {}, "index of Y differs"),
        (GAUSSIAN[1:], {}, "lengths differ"),
        (GAUSSIAN[["null", "null"]], {}, "different name"),
        (["plain"], {}, "no column 'plain'"),
        (GAUSSIAN, {"exposure": "a"}, "takes no 'exposure'"),
        (GAUSSIAN, {"prior": "flat"}, "Unknown prior"),
        (GAUSSIAN, {"family": "poisson"}, "No response could be fitted"),
    ],
)
def test_bad_input_is_refused(responses, options, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select_each(X, responses, **options)
