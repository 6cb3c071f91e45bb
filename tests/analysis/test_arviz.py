"""ArviZ's main summaries and plots work on the ``idata`` of every kind of fit."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesift as bs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y, SITE = X[:, 0] + RNG.normal(size=40), np.arange(40) % 4
COUNTS = RNG.poisson(np.exp(X[:, 0] / 2))
DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")
SHORT = {"draws": 50, "tune": 20, "chains": 2, "random_seed": 0}

FITS = {
    "exact": lambda: bs.select(X, Y, **SHORT),
    "sampled": lambda: bs.select(X, Y, method="mcmc", **SHORT),
    "criterion": lambda: bs.select(X, Y, prior="bic", **SHORT),
    "grouped in time": lambda: bs.select(X, Y, groups=SITE, time=np.arange(40), **SHORT),
    "laplace": lambda: bs.select(X, Y > 0, **SHORT),
    "grouped counts": lambda: bs.select(
        X, COUNTS, family="negative-binomial", groups=SITE, **SHORT
    ),
    "student": lambda: bs.select(X, Y, family="student", **SHORT),
    "zoned dates": lambda: bs.functional(X, Y, DAYS, **SHORT),
    "published": lambda: bs.functional(X, Y, sampler="gibbs", max_half_width=1, **SHORT),
    "levels and covariates": lambda: bs.functional(
        {"rain": X}, Y, covariates=pd.DataFrame({"z": X[:, 0] ** 2}), by=SITE % 2, **SHORT
    ),
    "grouped binary curves": lambda: bs.functional(X, Y > 0, groups=SITE, **SHORT),
}


def ridge(idata, **options):
    if hasattr(az, "plot_ridge"):
        return az.plot_ridge(idata, **options)
    return az.plot_forest(idata, kind="ridgeplot", **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FITS)
def test_summaries_and_plots(kind):
    idata = FITS[kind]().idata
    posterior = idata.posterior
    names = list(posterior.data_vars)
    assert len(az.summary(idata)) == sum(posterior[name][0, 0].size for name in names)
    assert np.isfinite(az.loo(idata, pointwise=True).pareto_k).any()
    # A plot fails on the name or the labels of a dimension, so one entry along each will do.
    by_dims = {posterior[name].dims: name for name in reversed(names) if posterior[name].std() > 0}
    first = idata.isel(**{dim: [0] for dim in posterior.dims if dim not in ("chain", "draw", "t")})
    az.plot_forest(first, var_names=list(by_dims.values()))
    beta = [next(name for name in names if name.startswith("beta"))]
    for plot in ridge, az.plot_trace, az.plot_rank:
        plot(first, var_names=beta)
    plt.close("all")
