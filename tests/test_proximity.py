"""Fits of rows that are neighbours or relatives, against dense matrices."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from plain_noise import DensePosterior, related, spatial
from plain_proximity import TERMS, great_circles, over_rows, plots, species
from scipy import stats

import bayesift as bs
from bayesift.models.noise.spatial import Spatial
from bayesift.models.noise.spectral import Spectral

PLOTS, DISTANCES = plots(0)
SPECIES, K = species(0)
SPATIAL = "y ~ a + b + c + space(east, north)"
SHORT = {"draws": 250, "tune": 100, "chains": 2, "cores": 1, "random_seed": 1}
CALLS = {
    "space": (PLOTS, {"space": ["east", "north"]}),
    "covariance": (SPECIES, {"covariance": {"species": K}}),
}


def select(kind, data=None, **options):
    own, arguments = CALLS[kind]
    return bs.select("y ~ a + b + c", own if data is None else data, **arguments, **options)


@pytest.fixture(scope="module", params=list(CALLS))
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fit(kind):
    return select(kind)


@pytest.fixture(scope="module")
def dense(kind):
    nodes = spatial(DISTANCES) if kind == "space" else related(over_rows(K, SPECIES), high=13)
    data = CALLS[kind][0]
    return DensePosterior(data[TERMS], data["y"], nodes)


def test_an_enumeration_has_the_dense_posterior(kind, fit, dense):
    assert fit.method == "exact"
    assert_allclose(fit.inclusion, dense.inclusion, atol=1e-4)
    assert_allclose(fit.summary()["mean"][:4], dense.means, atol=2e-4)
    drawn, found = fit.idata.posterior, []
    found += [drawn["rho"].values, *([np.log(drawn["range"].values)] if kind == "space" else [])]
    for values, wanted in zip(found, np.atleast_1d(dense.noise_mean), strict=True):
        assert values.mean() == pytest.approx(wanted, abs=4 * values.std() / np.sqrt(values.size))


def test_a_wrong_determinant_would_be_noticed(kind, dense, monkeypatch):
    def without_repeats(self, values):
        return np.log(self._at(values)[1]).sum()

    monkeypatch.setattr(Spectral, "log_det", without_repeats)
    assert np.abs(select(kind).inclusion - dense.inclusion).max() > 1e-3


def test_one_model_agrees_with_nlme():
    """gls(..., corExp(form = ~x + y, nugget = TRUE), method = "ML"), by nlme 3.1."""
    formula = "log(zinc) ~ sqrt(distance) + elevation + space(x, y)"
    fit = bs.select(formula, bs.datasets.meuse(), family="gaussian", prior=bs.priors.Zellner(1e6))
    estimates, errors = [8.794593, -0.05907208, -0.2474154], [0.2442000, 0.006948310, 0.03106059]
    table = fit.summary()
    assert (np.abs(table["mean"][:3] - estimates) < 0.25 * np.array(errors)).all()
    assert_allclose(table["sd"][:3], errors, rtol=0.12)
    for name, likeliest in {"range": 154.6658, "rho": 1 - 0.02725163}.items():
        assert table["lower"][name] < likeliest < table["upper"][name]

    # At its ρ and range, the whitened rows give its estimates and its likelihood.
    noise, values = Spatial(fit.table.rows.proximity), np.array([1 - 0.02725163, 154.6658])
    noise._ranges[:] = values[1]
    white = noise.whiten(values, np.c_[np.ones(155), fit.table.X, fit.table.y])
    slopes, (squares,) = np.linalg.lstsq(white[:, :3], white[:, 3])[:2]
    assert_allclose(slopes, estimates, rtol=1e-6)
    deviance = 155 * (np.log(2 * np.pi * squares / 155) + 1) + noise.log_det(values)
    assert -deviance / 2 == pytest.approx(-50.343189, abs=1e-5)


def test_a_sampled_selection_agrees(kind, fit):
    sampled = select(kind, method="mcmc", random_seed=0)
    assert sampled.converged
    assert_allclose(sampled.inclusion, fit.inclusion, atol=4 * sampled.diagnostics()["mcse"].max())
    for name in {"rho", "range"} & set(fit.summary().index):
        exact, found = (np.log(f.idata.posterior[name].values) for f in (fit, sampled))
        assert found.mean() == pytest.approx(exact.mean(), abs=4 * exact.std() / np.sqrt(200))


@pytest.mark.parametrize("east", [10, 172, 340])
def test_degrees_are_on_the_globe_wherever_they_lie(east):
    lon, lat = east + PLOTS["east"] / 60, 55 + PLOTS["north"] / 40
    data = PLOTS.assign(Longitude=(lon + 180) % 360 - 180 if east < 300 else lon, site_lat=lat)
    found = bs.select("y ~ a + b + c + space(site_lat, Longitude)", data)
    wanted = DensePosterior(data[TERMS], data["y"], spatial(great_circles(lon, lat), 9, 14))
    assert_allclose(found.inclusion, wanted.inclusion, atol=5e-4)
    ranges = np.log(found.idata.posterior["range"].values)
    assert ranges.mean() == pytest.approx(wanted.noise_mean[1], abs=0.06)
    assert "in km on the globe" in " ".join(str(found).split())


def test_the_range_is_in_the_units_of_the_data():
    metres = bs.select(SPATIAL, PLOTS)
    miles = bs.select(SPATIAL, PLOTS.assign(**PLOTS[["east", "north"]] / 1609 + 4000))
    assert_allclose(miles.inclusion, metres.inclusion, atol=1e-7)
    ratio = metres.summary().loc["range", "mean"] / miles.summary().loc["range", "mean"]
    assert ratio == pytest.approx(1609)


def matrix_at(kind, drawn, data):
    """V at one draw, over the fit's rows and any further ones."""
    if kind == "space":
        xy = data[["east", "north"]].to_numpy()
        alike = np.exp(-np.linalg.norm(xy[:, None] - xy, axis=2) / drawn["range"])
    else:
        alike = over_rows(K, data) / over_rows(K, SPECIES).diagonal().mean()
    return drawn["rho"] * alike + (1 - drawn["rho"]) * np.eye(len(data))


def new_rows(kind):
    new = CALLS[kind][0].head(3)
    if kind == "space":
        return new.assign(east=new["east"] + [5, 60, 1e5])
    return new.assign(species=K.index[[0, -2, -1]])


def test_a_new_row_borrows_from_the_residuals_near_it(kind, fit):
    old, new, n = CALLS[kind][0], new_rows(kind), len(PLOTS)
    both, posterior, means, variances = pd.concat([old, new]), fit.idata.posterior, [], []
    for at in np.ndindex(4, 250):
        drawn = {name: values.values[at] for name, values in posterior.items()}
        V, eta = matrix_at(kind, drawn, both), drawn["intercept"] + both[TERMS] @ drawn["beta"]
        gain = np.linalg.solve(V[:n, :n], V[:n, n:]).T
        means.append(eta[n:] + gain @ (old["y"] - eta[:n]))
        variances.append(drawn["sigma"] ** 2 * np.diag(V[n:, n:] - gain @ V[:n, n:]))
    found, sd = fit.predict(new), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))
    assert_allclose(found["mean"], np.mean(means, axis=0), atol=4 * sd.max() / np.sqrt(1000))
    assert_allclose(found["upper"] - found["lower"], 2 * 2.0 * sd, rtol=0.06)


def test_a_new_row_without_a_place_or_a_label_is_unrelated_and_says_so(kind, fit):
    new = new_rows(kind)
    with pytest.warns(bs.NewGroupWarning):
        found = fit.predict_mean(new[TERMS])
    means = fit.summary()["mean"]
    assert_allclose(found, means["Intercept"] + new[TERMS] @ means[TERMS])


def test_new_places_may_be_passed():
    xy = PLOTS[["east", "north"]]
    by_name = bs.select(SPATIAL, PLOTS).predict_mean(PLOTS.head(3))
    arrays = bs.select(PLOTS[TERMS].to_numpy(), PLOTS["y"].to_numpy(), space=xy.to_numpy())
    X = PLOTS[TERMS].to_numpy()[:3]
    for space in xy[:3].to_numpy(), xy[:3].to_numpy().tolist(), tuple(xy[:3].to_numpy().T):
        assert_allclose(arrays.predict_mean(X, space=space), by_name)
    assert_allclose(arrays.predict_mean(X[0], space=tuple(xy.iloc[0])), by_name[:1])


def test_folds_keep_neighbours_and_relatives_together(kind, fit):
    result, data = fit.cross_validate(4, random_seed=0), CALLS[kind][0]
    fold = result.folds.to_numpy()
    apart = DISTANCES if kind == "space" else K.max(axis=None) - over_rows(K, SPECIES)
    together = fold[:, None] == fold
    assert together[apart < 1e-9].all()
    assert apart[together].mean() < 0.65 * apart[~together].mean()
    assert np.bincount(fold).min() >= 4
    refit = select(kind, data[fold != 0]).predict_mean(data[fold == 0])
    assert_allclose(result.predictions["average"][fold == 0], refit, atol=0.05)


def test_a_fit_is_saved_and_pickled_whole(kind, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for again in bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert str(again) == str(fit)
        assert_allclose(again.predict(new_rows(kind)), fit.predict(new_rows(kind)))


@pytest.mark.parametrize("grouped", [False, True])
def test_the_declaration_has_the_dense_density_and_gradient(kind, grouped):
    data, arguments = CALLS[kind]
    codes = np.arange(len(data)) % 5
    with pm.Model() as model:
        shift = pm.Normal("shift")
        options = {"offset": shift * data["b"].values, "groups": codes if grouped else None}
        bs.models.add_zellner("y ~ a + b + c", data, **arguments, **options)
    # The range starts at the middle of its logarithm, which is a node.
    names = ["intercept", "beta", "sigma", "rho", "range", "rho_group", "effects"]
    names = [name for name in names if name in model.named_vars]
    logp = model.logp([model["y"]])
    outputs = [logp, pm.pytensorf.gradient(logp, [model.rvs_to_values[shift]])]
    outputs += model.replace_rvs_by_values([model[name] for name in names])
    options = {"on_unused_input": "ignore", "mode": "FAST_COMPILE"}
    compiled = model.compile_fn(outputs, inputs=model.value_vars, **options)
    density, gradient, *values = compiled(model.initial_point() | {"shift": 0.4})

    drawn = dict(zip(names, values, strict=True))
    V = drawn["sigma"] ** 2 * (1 - drawn.get("rho_group", 0)) * matrix_at(kind, drawn, data)
    errors = data["y"] - drawn["intercept"] - data[TERMS] @ drawn["beta"] - 0.4 * data["b"]
    errors -= drawn["effects"][codes] if grouped else 0
    assert density == pytest.approx(stats.multivariate_normal.logpdf(errors, cov=V), abs=1e-8)
    assert gradient == pytest.approx(data["b"] @ np.linalg.solve(V, errors), abs=1e-8)


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
def test_pymc_samples_the_posterior_and_its_draws_give_the_fit(kind, fit):
    data, arguments = CALLS[kind]
    with bs.models.zellner("y ~ a + b + c", data, **arguments):
        idata = pm.sample(progressbar=False, compute_convergence_checks=False, **SHORT)
    again = bs.from_idata(idata)
    assert_allclose(again.inclusion, fit.inclusion, atol=4 * 0.5 / np.sqrt(250))
    new = new_rows(kind)
    assert_allclose(again.predict_mean(new), fit.predict_mean(new), atol=0.15)


@pytest.mark.long
def test_a_functional_fit_has_the_noise_of_a_selection_on_its_sure_window(kind):
    data, arguments = CALLS[kind]
    X = np.random.default_rng(0).normal(size=(len(data), 8))
    data = data.assign(window=X[:, 2:5].sum(axis=1), y=data["y"] + 20 * X[:, 2:5].sum(axis=1))
    exact = bs.select("y ~ window", data, **arguments)
    roles = data.drop(columns=[*TERMS, "y", "window"])
    found = bs.functional(X, data["y"], covariates=roles, n_intervals=1, random_seed=0, **arguments)
    assert found.converged
    for name in {"rho", "range", "sigma"} & set(exact.idata.posterior):
        wanted, drawn = (np.log(f.idata.posterior[name].values) for f in (exact, found))
        assert drawn.mean() == pytest.approx(wanted.mean(), abs=0.3 * wanted.std())
    new = new_rows(kind).assign(window=data["window"][:3])
    assert_allclose(found.predict_mean(X[:3], new[list(roles)]), exact.predict_mean(new), atol=0.1)


def test_a_hole_is_filled_from_the_neighbours():
    data = plots(1, 120, 120, rho=0.97, effects=(0, 0, 0))[0]
    holes = data.assign(a=data["a"].mask(np.arange(120) % 5 == 0))
    found = bs.select(SPATIAL, holes, impute=True, **SHORT).imputed("a")
    assert np.corrcoef(found.mean(axis=1), data["a"][::5])[0, 1] > 0.6


def test_an_independent_fit_names_the_formula_with_space_first():
    data = plots(0, 150, 150)[0]
    for names in ("east", "north"), ("X_UTM", "Y_UTM"), ("decimalLongitude", "decimalLatitude"):
        renamed = data.assign(
            **dict(zip(names, data[["east", "north"]].T.values / 100, strict=True))
        )
        first = bs.select("y ~ a + b + c", renamed[[*TERMS, "y", *names]]).warnings[0]
        assert f'"y ~ a + b + c + space({", ".join(names)})"' in first
    assert not bs.select(SPATIAL, data).warnings
    unnamed = data.rename(columns={"east": "x1", "north": "y1"})
    assert not any("Moran" in warning for warning in bs.select("y ~ a + b", unnamed).warnings)
    counts = data.assign(y=data["y"] > 0)
    assert "add_zellner" in bs.select("y ~ a", counts).warnings[0]


def test_independent_rows_seldom_get_that_warning():
    fits = (bs.select("y ~ a + b", plots(seed, 60, 50, rho=0.0)[0]) for seed in range(60))
    assert sum(any("Moran" in warning for warning in fit.warnings) for fit in fits) <= 1


@pytest.mark.parametrize("family", ["bernoulli", "student", "auto"])
def test_other_families_are_pointed_to_pymc(kind, family):
    data = CALLS[kind][0]
    with pytest.raises(bs.DataError, match="add_zellner"):
        select(kind, data if family == "student" else data.assign(y=data["y"] > 0), family=family)
