"""``bayesift demo``: one real data set for each method, from the data to a picture."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayesift as bs
from bayesift.analysis.display.printed import Listing, probability
from bayesift.inference.convergence import convergence

SEED = 1
# Right chains put one of 13 estimates this far out about once in 1,000 runs.
_MOST_ERRORS = 4.0


def run(folder: Path, pymc: bool = False) -> None:
    """Print both analyses, and save ``bodyfat.png`` and ``tecator.png`` in ``folder``.

    With ``pymc`` the selection is also sampled by ``pm.sample``, which takes long to compile.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise bs.DataError(f"Cannot keep plots in {folder}: {error.strerror}.") from error
    print("1. Which of 13 measurements explain the body fat of 252 men?\n")
    _progress("The first run compiles, and later ones are quicker.")
    print(_bodyfat(folder / "bodyfat.png", pymc))
    print("\n2. Which wavelengths of a spectrum predict the fat in meat?")
    print("Recorded on a Tecator Infratec Food and Feed Analyzer.\n")
    _progress("Sampling.")
    fit, rmse = fit_tecator()
    print(fit, end="\n\n")
    print(f"On 43 samples left out, the error (RMSE) is {rmse:.2f} percentage points of fat.")
    print(_save(functional_figure(fit), folder / "tecator.png"))


def _bodyfat(path: Path, pymc: bool) -> str:
    data = bs.datasets.bodyfat()
    fit = bs.select("bodyfat ~ .", data, method="exact")
    check = [_through_pymc(data, fit.inclusion)] if pymc else []
    return "\n\n".join([str(fit), *check, _save(selection_figure(fit), path)])


def _through_pymc(data: pd.DataFrame, exact: pd.Series) -> str:
    _progress("Sampling the same model with pm.sample.")
    import pymc as pm

    with bs.models.zellner("bodyfat ~ .", data):
        # Left to choose, the step would enumerate too.
        step = bs.custom_steps.ZellnerStep(sampler="collapsed")
        idata = pm.sample(
            step=step,
            chains=4,
            cores=1,
            random_seed=SEED,
            quiet=True,
            compute_convergence_checks=False,
        )
    return agreement(exact, idata.posterior["gamma"].to_numpy())


def agreement(exact: pd.Series, gamma: np.ndarray) -> str:
    """Exact inclusion beside that in (chain, draw, term) draws, and whether the two agree."""
    sampled = gamma.mean(axis=(0, 1))
    # The exact variance, since a term that never left the model has none in the draws.
    error = np.sqrt(exact * (1 - exact) / convergence(gamma).ess)
    worst = ((sampled - exact).abs() / error.clip(lower=1 / gamma[..., 0].size)).max()
    columns = {
        "": list(exact.index),
        "exact": [probability(value) for value in exact],
        "pm.sample": [probability(value) for value in sampled],
        "Monte Carlo error": [f"{value:.3f}" for value in error],
    }
    verdict = "agree" if worst <= _MOST_ERRORS else "DO NOT agree"
    return (
        f"{Listing('Inclusion, by enumeration and through pm.sample', columns).text()}\n\n"
        f"The two {verdict}: they differ by at most {(sampled - exact).abs().max():.3f}, and by at "
        f"most {worst:.1f} Monte Carlo errors."
    )


def fit_tecator() -> tuple[bs.FunctionalFit, float]:
    """The fit to the customary 172 training rows, and its error on the other 43."""
    meat = bs.datasets.tecator()
    spectra, fat = meat.drop(columns="fat"), meat["fat"]
    fit = bs.functional(spectra[:172], fat[:172], preprocess="snv", random_seed=SEED)
    errors = fit.predict_mean(spectra[172:]) - fat[172:]
    return fit, float(np.sqrt(np.mean(errors**2)))


def selection_figure(fit: bs.SelectionFit) -> Figure:
    figure, (left, right) = _two_panels("Body fat: which measurements matter")
    fit.plot_inclusion(ax=left)
    fit.plot_models(ax=right)
    return figure


def functional_figure(fit: bs.FunctionalFit) -> Figure:
    figure, (left, right) = _two_panels("Fat in meat: which wavelengths matter (Tecator data)")
    fit.plot_curves(ax=left)
    fit.plot_coefficient(ax=right)
    left.set(xlabel="Wavelength (nm)", ylabel="Absorbance, standardised (SNV)")
    right.set(xlabel="Wavelength (nm)")
    return figure


def _two_panels(title: str) -> tuple[Figure, np.ndarray]:
    with plt.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
        figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    return figure, axes


def _save(figure: Figure, path: Path) -> str:
    figure.savefig(path, dpi=130)
    plt.close(figure)
    return f"Saved {path}"


def _progress(message: str) -> None:
    sys.stdout.flush()
    print(f"[{message}]", file=sys.stderr, flush=True)
