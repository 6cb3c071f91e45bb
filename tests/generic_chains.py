"""Chains of one step run by hand, and their distance from an exact answer."""

import numpy as np


def run_chain(step, point, name, draws, tune=200, seed=0):
    step.start_chain(np.random.default_rng(seed))
    kept = []
    for i in range(tune + draws):
        if i == tune:
            step.stop_tuning()
        point, _ = step.step(point)
        kept.append(point[name])
    return np.array(kept[tune:])


def largest_z(draws, exact, batches=40):
    """The worst error of the means of ``draws``, in standard errors from batch means."""
    draws = np.asarray(draws, float).reshape(len(draws), -1)
    means = draws.reshape(batches, -1, draws.shape[1]).mean(axis=1)
    error = means.std(axis=0, ddof=1) / np.sqrt(batches)
    return np.max(np.abs(means.mean(axis=0) - np.ravel(exact)) / error)
