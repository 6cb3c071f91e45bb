"""R-hat, effective sample size and Monte Carlo error of arrays of draws, through ArviZ."""

import warnings
from dataclasses import dataclass

import numpy as np

#: Above this R-hat, a fit says first that it has not converged.
R_HAT_LIMIT = 1.05


class ConvergenceWarning(UserWarning):
    """The chains of a sampled fit disagree, or are too short for their answer to be trusted."""


@dataclass(frozen=True)
class Convergence:
    """Rank-normalised split R-hat, bulk ESS and the standard error of the mean."""

    r_hat: np.ndarray
    ess: np.ndarray
    mcse: np.ndarray


def convergence(draws: np.ndarray) -> Convergence:
    """Diagnose an array of shape (chain, draw, ...). The results have the trailing shape.

    ArviZ gives NaN for a quantity that never moves, which would hide a failure in a maximum.
    Here one that is the same in every draw has R-hat 1 and no error, and one that is constant
    within chains but differs between them has an infinite R-hat. With under 4 draws a chain
    nothing can be told, and R-hat is infinite too.
    """
    import arviz as az
    import xarray as xr

    chains, length, *shape = draws.shape
    flat = np.asarray(draws, dtype=float).reshape(chains, length, -1)
    constant = np.ptp(flat, axis=(0, 1)) == 0
    moving = (np.ptp(flat, axis=1) > 0).any(axis=0) & (length >= 4)
    r_hat = np.where(constant & (length >= 4), 1.0, np.inf)
    ess = np.where(constant, float(chains * length), float(chains))
    if moving.any():
        values = flat[:, :, moving]
        # ArviZ wants two chains; the halves of a lone one stand in.
        halves = (
            values[:, : length - length % 2].reshape(2, length // 2, -1) if chains == 1 else values
        )
        dims = ("chain", "draw", "entry")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = az.rhat(xr.Dataset({"x": (dims, halves)}))["x"].to_numpy()
            r_hat[moving] = np.where(np.isnan(found), np.inf, found)
            ess[moving] = az.ess(xr.Dataset({"x": (dims, values)}))["x"].to_numpy()
    mcse = flat.std(axis=(0, 1)) / np.sqrt(ess)
    return Convergence(r_hat.reshape(shape), ess.reshape(shape), mcse.reshape(shape))


def split_r_hat(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """R-hat from the mean and the variance in each half of each chain, which come first.

    It serves where the draws are too many to keep, as those of thousands of indicators are.
    """
    return np.sqrt(1 + means.var(axis=0, ddof=1) / np.maximum(variances.mean(axis=0), 1e-12))
