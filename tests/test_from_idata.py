"""``bs.from_idata``, and that ``pm.sample`` and the one-call functions give one posterior."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from functional_exact import tiny
from plain_selection import simulate

import bayesift as bs
from bayesift.custom_steps.base.compat import groups_of, make_idata
from bayesift.inference.convergence import convergence

PYTHON = {"mode": "FAST_COMPILE"}
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "cores": 1}
X, Y = simulate(2, n=40, p=4)
TABLE = pd.DataFrame(X, list(range(100, 140)), list("abcd")).assign(
    y=Y, kind=list("uvwu" * 10), site=list("pqrst" * 8)
)
FORMULA = "y ~ a + log(b + 9) + kind + (1 | site)"
CURVES, RESPONSE, GRID = tiny(size=6, n=24)
OF_CURVES = {"grid": GRID[::-1], "period": 6, "preprocess": "snv"}

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.inference.convergence.ConvergenceWarning")


@pytest.fixture(scope="module")
def idata():
    with pm.Model():
        bs.models.add_zellner(FORMULA, TABLE, prefix="rows")
        bs.models.add_histogram(CURVES[:, ::-1], RESPONSE, prefix="curves", **OF_CURVES)
        return pm.sample(400, tune=100, chains=2, compile_kwargs=PYTHON, **QUIET)


def worst_z(first, second, names):
    def stacked(fit):
        draws = np.dstack([fit.idata.posterior[name].to_numpy() for name in names]).astype(float)
        return draws.mean(axis=(0, 1)), convergence(draws).mcse

    (a, a_error), (b, b_error) = stacked(first), stacked(second)
    return np.max(np.abs(a - b) / (np.hypot(a_error, b_error) + 1e-3))


def test_both_routes_give_one_selection(idata):
    fit, names = bs.from_idata(idata, "rows"), ["gamma", "beta", "sigma", "rho", "effects"]
    direct = bs.select(FORMULA, TABLE, method="mcmc", random_seed=0)
    assert worst_z(fit, direct, names) < 4
    assert worst_z(fit, bs.select(FORMULA, TABLE, prior=bs.priors.Zellner(0.5)), names) > 4
    assert list(fit.summary().index) == list(direct.summary().index)
    pd.testing.assert_index_equal(fit.residuals.index, TABLE.index)
    np.testing.assert_allclose(fit.predict(TABLE), direct.predict(TABLE), atol=0.4)


def test_both_routes_give_one_functional_fit(idata):
    fit, names = bs.from_idata(idata, "curves_"), ["beta", "sigma", "intercept"]
    options = {"draws": 400, "tune": 100, "random_seed": 0, **OF_CURVES}
    direct = bs.functional(CURVES[:, ::-1], RESPONSE, **options)
    assert worst_z(fit, direct, names) < 4
    assert worst_z(fit, bs.functional(CURVES[:, ::-1], 2 * RESPONSE, **options), names) > 4
    np.testing.assert_array_equal(fit.idata.posterior["height"], idata.posterior["curves_height"])
    np.testing.assert_allclose(
        fit.idata.posterior["beta"], idata.posterior["curves_beta"], atol=1e-9
    )
    for own in fit, direct:
        found = pm.compute_log_likelihood(
            own.idata.isel(draw=[0, 1]),
            model=own.model,
            extend_inferencedata=False,
            progressbar=False,
            compile_kwargs=PYTHON,
        )
        np.testing.assert_allclose(found["y"], own.idata.log_likelihood["y"][:, :2])


def test_draws_from_a_file_serve_and_the_fit_can_be_saved(idata, tmp_path):
    idata.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    for prefix in "rows", "curves":
        fit = bs.from_idata(az.from_netcdf(tmp_path / "draws.nc", engine="h5netcdf"), prefix)
        fit.save(tmp_path / "fit.nc")
        for other in bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
            assert str(other) == str(bs.from_idata(idata, prefix))


def test_what_is_not_one_whole_part_is_refused(idata):
    for given, prefix, message in [
        (idata, None, "prefix=: 'rows' or 'curves'"),
        (idata, "row", "prefix="),
        (
            idata.isel(rows_term=[0], missing_dims="ignore")
            if hasattr(idata, "children")
            else idata.isel(rows_term=[0]),
            "rows",
            "along 'rows_term'",
        ),
        (bs.select(X, Y).idata, None, "no part"),
        (TABLE, None, "what pm.sample returned"),
    ]:
        with pytest.raises(bs.DataError, match=message):
            bs.from_idata(given, prefix)


def changed(idata, change):
    return make_idata({name: change(group) for name, group in groups_of(idata).items()})


def shuffled(group):
    """Every dimension but chain and draw in another order, and the dimensions themselves too."""
    rng = np.random.default_rng(0)
    own = [dim for dim in group.dims if dim not in ("chain", "draw")]
    return group.isel(
        {dim: np.roll(rng.permutation(group.sizes[dim]), 1) for dim in own}
    ).transpose()


def assert_same_fit(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary())
    pd.testing.assert_series_equal(first.fitted, second.fitted)


@pytest.mark.parametrize("prefix", ["rows", "curves"])
def test_draws_are_read_by_their_labels(idata, prefix):
    assert_same_fit(bs.from_idata(changed(idata, shuffled), prefix), bs.from_idata(idata, prefix))


@pytest.mark.parametrize(
    ("prefix", "selection"),
    [
        ("rows", {"rows_term": 0}),
        ("rows", {"rows_term": [0, 0, 1]}),
        ("rows", {"rows_effect": [0, 1]}),
        ("rows", {"rows_obs": slice(5, None)}),
        ("curves", {"curves_slot": [0, 1]}),
    ],
)
def test_part_of_a_dimension_is_refused(idata, prefix, selection):
    part = changed(idata, lambda group: group.isel(selection, missing_dims="ignore"))
    with pytest.raises(bs.DataError, match=f"along '{next(iter(selection))}'"):
        bs.from_idata(part, prefix)


@pytest.mark.parametrize("prefix", ["rows", "curves"])
def test_padding_is_not_taken_for_draws(idata, prefix):
    def padded(group):
        return group.where((group.chain == 0) | (group.draw < 250)) if "draw" in group else group

    with pytest.warns(UserWarning, match="first 250 of each"):
        fit = bs.from_idata(changed(idata, padded), prefix)
    assert_same_fit(fit, bs.from_idata(idata.isel(draw=slice(250), missing_dims="ignore"), prefix))


def test_matched_bayes_factors_of_draws_are_the_exact_ones():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100, 3)), range(200, 100, -1), ["a", "b", "y"])
    data["y"] += data["a"]
    with pm.Model(coords={"obs": data.index}):
        bs.models.add_zellner("y ~ a * b", data)
        idata = pm.sample(1500, tune=50, chains=2, compile_kwargs=PYTHON, **QUIET)
    fit = bs.from_idata(idata)
    # With 100 draws or more on each side, the log of their ratio has an error of 0.14 at most.
    exact = bs.select("y ~ a * b", data).matched_log_bf()
    np.testing.assert_allclose(fit.matched_log_bf(), exact, atol=3 * 0.14)
    assert fit.matched_log_bf()["b"] != exact["b"]
    assert_same_fit(bs.from_idata(changed(idata, shuffled)), fit)


@pytest.mark.parametrize("add", [bs.models.add_zellner, bs.models.add_histogram])
def test_a_sampled_offset_enters_the_residuals_only_if_it_is_known(add):
    z = np.linspace(-1, 1, 40)
    with pm.Model() as model:
        shift = pm.Bernoulli("shifted", 0.5)
        add(X, Y + 9 * z, offset=9 * shift * pm.Data("z", z))
        start = {"shifted": 1}
        idata = pm.sample(30, tune=10, chains=2, initvals=start, compile_kwargs=PYTHON, **QUIET)
        inside = bs.from_idata(idata)
        pm.compute_log_likelihood(idata, progressbar=False, compile_kwargs=PYTHON)
    np.testing.assert_allclose(inside.idata.log_likelihood["y"], idata.log_likelihood["y"])
    assert inside.residuals.std() < Y.std()
    pm.set_data({"z": -z}, model=model)
    for after in bs.from_idata(idata), bs.from_idata(idata, model=model):
        pd.testing.assert_series_equal(after.summary()["mean"], inside.summary()["mean"])
        assert str(after)
        with pytest.raises(bs.DataError, match="offset"):
            after.outliers()
        with pytest.raises(bs.DataError, match="offset"):
            after.predict(X[:2])
        low, high = (after.predict_mean(X[:2], offset=shift) for shift in (0.0, 3.0))
        np.testing.assert_allclose(high - low, 3)
    with pytest.raises(bs.DataError):
        inside.cross_validate()
