"""Exact fits against published figures and against a plain fit of each model in turn."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain_selection import Posterior, simulate

import bayesift as bs
from bayesift.inference.selection.engines import enumeration, traversals, tree_plan
from bayesift.models.selection.priors import PRIORS

REFERENCE = json.loads(Path(__file__).with_name("bodyfat_reference.json").read_text())


def assert_agrees(fit, plain, tolerance=1e-7, intervals=2e-3):
    free = [term for term in fit.inclusion.index if term not in fit.always]
    assert_allclose(fit.inclusion[free], plain.inclusion, atol=tolerance)
    assert_allclose(fit.prior_inclusion[free], plain.prior_inclusion, atol=1e-10)
    assert_allclose(fit.joint_inclusion(free), plain.joint, atol=tolerance)
    sizes = fit.model_size()
    assert_allclose(sizes["posterior"][: len(plain.sizes)], plain.sizes, atol=tolerance)
    assert_allclose(sizes["prior"][: len(plain.prior_sizes)], plain.prior_sizes, atol=1e-10)
    prior_odds = np.log(plain.prior_inclusion / (1 - plain.prior_inclusion))
    odds = [plain.log_odds(j) for j in range(len(free))]
    assert_allclose(fit.inclusion_log_bf[free], odds - prior_odds, atol=100 * tolerance)

    top = fit.top_models(len(plain.models) + 5)
    found = [
        plain.subsets.index(tuple(free.index(t) for t in terms if t in free))
        for terms in top["terms"]
    ]
    assert sorted(found) == list(range(len(plain.models)))
    assert top["probability"].diff().max() < 1e-12
    assert_allclose(top["probability"], plain.probability[found], atol=tolerance)
    assert_allclose(top["r2"], [plain.models[i].r2 for i in found], atol=1e-9)

    summary = fit.summary(ci_prob=0.9)
    owner = {column + 1: j for j, term in enumerate(plain.terms) for column in term}
    for i, (unit, (_, row)) in enumerate(
        zip(np.eye(len(summary)), summary.iterrows(), strict=True)
    ):
        for suffix, held in (
            ("", None),
            ("_given_inclusion", plain.held[:, owner[i]] if i in owner else None),
        ):
            mean, sd = plain.moments(unit, held)
            assert_allclose(
                [row["mean" + suffix], row["sd" + suffix]], [mean, sd], atol=30 * tolerance * sd
            )
            for end, level in ("lower", 0.05), ("upper", 0.95):
                below, up_to = plain.mass_below(row[end + suffix], unit, given=held)
                assert below - intervals < level < up_to + intervals


@pytest.fixture(params=["tree", "plain tree", "list"])
def engine(request, monkeypatch):
    """Each engine, cut into many small batches so that merging is exercised."""
    monkeypatch.setattr(enumeration, "_TREE_EXCESS", -9 if request.param == "list" else 40)
    monkeypatch.setattr(tree_plan, "_PLAIN_TERMS", 0 if request.param == "tree" else 14)
    monkeypatch.setattr(tree_plan, "_TAIL_TERMS", 3)
    monkeypatch.setattr(tree_plan, "_TASKS_PER_BATCH", 3)
    monkeypatch.setattr(tree_plan, "_WEIGHED_PER_BATCH", 3)
    monkeypatch.setattr(tree_plan, "_SKIPPING_HEAD", 1)
    monkeypatch.setattr(traversals, "_CELLS_PER_BATCH", 100)


@pytest.mark.parametrize("row", REFERENCE, ids=lambda row: f"{row['prior']}-{row['model_prior']}")
def test_body_fat_matches_the_reference(row):
    prior = bs.priors.HyperG(a=4) if row["prior"] == "hyper-g(a=4)" else row["prior"]
    fit = bs.select(
        "bodyfat ~ .", bs.datasets.bodyfat(), prior=prior, model_prior=row["model_prior"]
    )
    assert fit.method == "exact"
    assert fit.inclusion.to_dict() == pytest.approx(row["inclusion"], abs=1e-6)
    assert fit.summary()["mean"].iloc[1:].to_dict() == pytest.approx(row["mean"], abs=1e-6)


@pytest.mark.parametrize(("seed", "prior"), list(enumerate(PRIORS)))
def test_every_prior_agrees_with_plain_fits(seed, prior, engine):
    X, y = simulate(seed, n=12 + 5 * seed)
    tau = np.random.default_rng(seed).uniform(0.1, 0.9, 5) if seed % 2 else None
    model_prior = "beta-binomial" if tau is None else bs.priors.Bernoulli(tau)
    fit = bs.select(X, y, prior=prior, model_prior=model_prior)
    assert_agrees(fit, Posterior(X, y, prior, tau=tau), 1e-6 if prior == "eb-global" else 1e-7)


def test_the_comparison_fails_under_the_wrong_prior():
    X, y = simulate(0)
    with pytest.raises(AssertionError):
        assert_agrees(bs.select(X, y, prior=bs.priors.HyperG(3.001)), Posterior(X, y, "hyper-g"))


MEAN = np.array([1.5, 0.5, 0.0, -0.4, 0.2, 0.0])
PROPER = (3.0, 2.0, 1.0, 4.0)
FORMS = {
    "informative": (bs.priors.Zellner(5.0, mean=MEAN[1:]), 5.0, {"mean": MEAN}),
    "informative mixture": (bs.priors.HyperG(mean=MEAN[1:]), "hyper-g", {"mean": MEAN}),
    "inside": (bs.priors.Zellner(20, intercept_inside=True), 20.0, {"inside": True}),
    "informative inside": (
        bs.priors.Zellner(2, intercept_inside=True, mean=MEAN),
        2.0,
        {"inside": True, "mean": MEAN},
    ),
    "proper": (
        bs.priors.HyperGN(proper=bs.priors.Proper(*PROPER)),
        "hyper-g/n",
        {"proper": PROPER},
    ),
    "robust": ("robust", "robust", {}),
    "jeffreys": ("jeffreys", "jeffreys", {}),
    "bic": ("bic", "bic", {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_with_weights_and_a_forced_term(form, engine):
    prior, name, options = FORMS[form]
    X, y = simulate(3)
    w = np.random.default_rng(3).uniform(0.2, 5, len(y))
    fit = bs.select(X, y, prior=prior, weights=w, always=["x3"])
    plain = Posterior(X, y, name, w=w, always=[3], **options)
    assert_agrees(fit, plain)
    new = simulate(4, n=3)[0]
    for target, noise in ("mean", 0.0), ("observation", 1 / 0.3):
        predicted = fit.predict(new, 0.8, target=target, weights=0.3)
        for x, (mean, lower, upper) in zip(
            np.c_[np.ones(3), new], predicted.to_numpy(), strict=True
        ):
            assert mean == pytest.approx(plain.moments(x)[0], abs=1e-7)
            masses = [plain.mass_below(end, x, noise)[0] for end in (lower, upper)]
            assert masses == pytest.approx([0.1, 0.9], abs=1e-3)


@pytest.mark.parametrize("form", ["informative inside", "proper"])
def test_evidence_is_the_marginal_density_of_y(form):
    """The closed forms above, checked against the multivariate t that the priors imply."""
    from scipy.stats import multivariate_t

    X, y = simulate(5, n=14)
    n, centred = len(y), X - X.mean(axis=0)

    def log_density(columns):
        projector = centred[:, columns] @ np.linalg.pinv(centred[:, columns])
        if form == "proper":
            a, b, m0, v0 = PROPER
            shape = (np.eye(n) + v0 + 7 * projector) * b / a
            return multivariate_t(np.full(n, m0), shape, df=2 * a).logpdf(y)
        projector += 1 / n
        gap, covariance = y - projector @ (MEAN[0] + X @ MEAN[1:]), np.eye(n) + 7 * projector
        quadratic = gap @ np.linalg.solve(covariance, gap)
        return -np.linalg.slogdet(covariance)[1] / 2 - n / 2 * np.log(quadratic)

    options = (
        {"proper": bs.priors.Proper(*PROPER)}
        if form == "proper"
        else {"mean": MEAN, "intercept_inside": True}
    )
    fit = bs.select(X, y, prior=bs.priors.Zellner(7, **options))
    expected = log_density([0, 2, 4]) - log_density([1])
    assert fit.log_bayes_factor(["x0", "x2", "x4"], ["x1"]) == pytest.approx(expected, abs=1e-9)


def test_jeffreys_is_the_published_hypergeometric_formula():
    X, y = simulate(6, n=1000)
    fit, ones = bs.select(X, y, prior="jeffreys"), np.ones((1000, 1))

    def published(D):
        slopes, k = np.linalg.lstsq(D, y)[0], D.shape[1] - 1
        z = np.sum((D @ slopes) ** 2) / (y @ y)
        f = mpmath.hyp2f1(500, 1, (k + 3) / 2, z)
        shrinkage = 2 * mpmath.hyp2f1(500, 2, (k + 5) / 2, z) / ((k + 3) * f)
        return float(mpmath.log(f / (k + 1))), slopes * float(shrinkage)

    log_evidence, means = published(np.c_[ones, X[:, :2]])
    assert fit.log_bayes_factor(["x0", "x1"]) == pytest.approx(
        log_evidence - published(ones)[0], abs=1e-8
    )
    assert_allclose(fit.model_coefficients(["x0", "x1"])[:3], means, rtol=1e-9)


def factor_data(seed=7, n=60):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "c"])
    data["f"] = rng.choice(["u", "v", "w"], n)
    data["y"] = data.a + 0.4 * data.a * data.b + 0.7 * (data.f == "v") + rng.standard_normal(n)
    return data


@pytest.mark.parametrize("heredity", ["strong", "none"])
@pytest.mark.parametrize("max_size", [None, 3])
def test_factors_heredity_and_a_size_limit(heredity, max_size, engine):
    fit = bs.select("y ~ a*b + a*f + c", factor_data(), heredity=heredity, max_size=max_size)
    names, design = list(fit.inclusion.index), fit.table.design
    needs = {names.index(t): {names.index(p) for p in t.split(":")} for t in names if ":" in t}

    def allowed(subset):
        orphan = heredity == "strong" and any(needs.get(j, set()) - set(subset) for j in subset)
        return not orphan and len(subset) <= (max_size or 99)

    terms = [np.flatnonzero(design.term_of_column == j).tolist() for j in range(len(names))]
    assert_agrees(
        fit, Posterior(fit.table.X, fit.table.y, "hyper-g/n", terms=terms, allowed=allowed)
    )


@pytest.mark.parametrize("heredity", ["strong", "none"])
@pytest.mark.parametrize("options", [{}, {"prior": "jeffreys", "always": "f"}])
def test_the_reference_level_changes_nothing(heredity, options):
    data = factor_data()
    other = data.assign(f=pd.Categorical(data.f, ["w", "u", "v"]))
    fits = [bs.select("y ~ a*f + b", d, heredity=heredity, **options) for d in (data, other)]
    assert_allclose(fits[0].inclusion, fits[1].inclusion, atol=1e-10)
    assert_allclose(fits[0].predict(data[:4]), fits[1].predict(data[:4]), atol=1e-6)


def test_listed_models_are_the_only_ones():
    X, y = simulate(8)
    listed = [(), (0,), (0, 1), (1, 2, 4), (3,)]
    fit = bs.select(
        X,
        y,
        models=[[f"x{j}" for j in model] for model in [*listed, (1, 0)]],
        model_prior="beta-binomial",
    )
    assert_agrees(fit, Posterior(X, y, "hyper-g/n", allowed=listed.__contains__))


def test_stand_ins_give_the_intervals_beyond_the_kept_models(engine, monkeypatch):
    monkeypatch.setattr(enumeration, "_KEPT", 4)
    X, y = simulate(9, p=6)
    # A 5% level from 256 stand-ins has a standard error below √(0.05 · 0.95 / 256) = 0.014.
    assert_agrees(bs.select(X, y), Posterior(X, y, "hyper-g/n"), intervals=0.03)


def test_exact_draws_are_independent_draws_from_the_posterior(engine):
    X, y = simulate(10)
    fit, plain = bs.select(X, y, draws=5000, random_seed=1), Posterior(X, y, "hyper-g/n")
    posterior, count = fit.idata.posterior, 20_000
    codes = posterior["gamma"].to_numpy().reshape(count, 5) @ 2 ** np.arange(5)
    seen = np.bincount(codes, minlength=32)[plain.held @ 2 ** np.arange(5)]
    assert np.all(
        np.abs(seen - count * plain.probability) < 4.5 * np.sqrt(count * plain.probability + 1)
    )
    assert abs(np.corrcoef(codes[1:], codes[:-1])[0, 1]) < 4 / np.sqrt(count)
    draws = np.c_[
        posterior["intercept"].to_numpy().ravel(), posterior["beta"].to_numpy().reshape(count, 5)
    ]
    for x in [*np.eye(6), np.r_[1, X[0]]]:
        mean, sd = plain.moments(x)
        squares = (draws @ x - mean) ** 2
        assert abs((draws @ x).mean() - mean) < 4 * sd / np.sqrt(count)
        assert abs(squares.mean() - sd**2) < 4 * squares.std() / np.sqrt(count)
    variance = posterior["sigma"].to_numpy() ** 2
    expected = plain.probability @ [
        m.weights @ m.sigma2 * m.dof / (m.dof - 2) for m in plain.models
    ]
    assert abs(variance.mean() - expected) < 4 * variance.std() / np.sqrt(count)


def test_one_model_predicts_for_the_best_and_median_estimators():
    X, y = simulate(11)
    fit, plain = bs.select(X, y), Posterior(X, y, "hyper-g/n")
    median = tuple(np.flatnonzero(plain.inclusion >= 0.5))
    for estimator, subset in ("best", plain.subsets[plain.logs.argmax()]), ("median", median):
        assert getattr(fit, f"{estimator}_model") == tuple(f"x{j}" for j in subset)
        only, x = np.array([s == subset for s in plain.subsets]), np.r_[1, X[0]]
        mean, _, upper = fit.predict(X[0], estimator=estimator).iloc[0]
        assert mean == pytest.approx(plain.moments(x, only)[0])
        assert plain.mass_below(upper, x, 1.0, only)[0] == pytest.approx(0.975, abs=1e-4)


def test_results_do_not_depend_on_the_cores_nor_intervals_on_the_seed():
    X, y = simulate(12, n=50, p=19)
    one, three = (bs.select(X, y, cores=cores, random_seed=5) for cores in (1, 3))
    assert one.summary().equals(three.summary())
    assert one.idata.posterior["beta"].equals(three.idata.posterior["beta"])
    unseeded = bs.select(X, y)
    assert unseeded.summary().equals(one.summary())
    assert unseeded.predict(X[:2]).equals(one.predict(X[:2]))


@given(
    st.integers(0, 10_000),
    st.sampled_from([name for name in PRIORS if name not in ("jeffreys", "eb-global")]),
    st.floats(-8, 8),
    st.floats(-1e4, 1e4),
)
def test_units_origins_and_order_change_no_probability(seed, prior, power, shift):
    X, y = simulate(seed)
    rng = np.random.default_rng(seed)
    rows, columns, scales = rng.permutation(30), rng.permutation(5), 10 ** rng.uniform(-8, 8, 5)
    before = bs.select(X, y, prior=prior)
    after = bs.select(
        ((X + shift) * scales)[rows][:, columns], -(y[rows] + shift) * 10**power, prior=prior
    )
    assert_allclose(after.inclusion, before.inclusion.to_numpy()[columns], atol=1e-8)
    slopes = -before.coefficients.to_numpy()[1:] * 10**power / scales
    assert_allclose(after.coefficients[1:], slopes[columns], rtol=1e-6)


def test_eb_global_says_first_when_there_is_no_signal():
    X, y = simulate(13, n=40)
    D = np.c_[np.ones(40), X]
    fit = bs.select(X, y - 0.9 * D @ np.linalg.lstsq(D, y)[0], prior="eb-global")
    assert fit.g == 0
    assert "no signal" in repr(fit)[:120]
    assert_allclose(fit.inclusion, 0.5, atol=1e-9)
    assert np.isfinite(fit.predict(X[:2])).all(axis=None)


def test_a_new_prior_on_g_is_one_class(tmp_path):
    class Exponential(bs.priors.Mixture):
        def log_density(self, g, shape, xp=np):
            return -g / shape.n - xp.log(shape.n)

        def quantile(self, level, shape):
            return -shape.n * np.log1p(-level)

    X, y = simulate(14)
    fit = bs.select(X, y, prior=Exponential())
    u = 1 - np.corrcoef(X[:, 0], y)[0, 1] ** 2
    integral = mpmath.quad(
        lambda g: (1 + g) ** 14 * (1 + g * u) ** -14.5 * mpmath.exp(-g / 30) / 30, [0, 30, 3000]
    )
    assert fit.log_bayes_factor("x0") == pytest.approx(float(mpmath.log(integral)), abs=1e-7)
    fit.save(tmp_path / "fit.nc")
    assert bs.load(tmp_path / "fit.nc").summary().equals(fit.summary())
