"""No output of any analysis depends on how its data were written down, or on the engine."""

import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from invariance_cases import CASES, Case, Spelling, fit, must_run
from invariance_outputs import outputs

import bayesift as bs
from bayesift.inference.selection.posterior import Posterior

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PLAIN, REORDERED = Spelling(), Spelling(reordered=True)
RESPELT = Spelling(origin=2.0**24, unit=8.0, relabelled=True)
SHORT = {"draws": 10, "tune": 10, "chains": 2, "random_seed": 1}
LONG = {"draws": 190, "tune": 100, "chains": 2}
SEEDS = 3

# These fit again, by code that no noise changes. Long chains try them on independent rows.
REFITS = {"cross_validate", "sensitivity", "predict best"}
REFITS |= {"inclusion_log_bf", "matched_log_bf", "model_coefficients"}
# A lattice in two parameters makes these slow. The noises of one parameter have them.
TWO_PARAMETERS = ("both", "space")
SLOW_UNDER_TWO = REFITS | {"predictive_model", "predict mean", "predict link", "predict_draws"}
# These describe one run of the chains, or are a choice among near ties.
OF_ONE_RUN = {"diagnostics", "converged", "likeliest_windows", "predictive_model", "skipped_mass"}
COLUMNS_OF_ONE_RUN = ("[r_hat]", "[ess]", "[mcse]", "[mode]", "[frequency]")
GIVEN_INCLUSION = re.compile("_given_inclusion|_ratio")
PREDICTED = re.compile(r"predict( mean| best)?\[")


def fitted(case, spelling, **sampling):
    """The fit and its new rows, or None where the engine does not take the family or the noise."""
    try:
        return fit(case, spelling, **sampling)
    except bs.DataError:
        if must_run(case) or spelling != PLAIN:
            raise
        return None


def differences(found, expected, tolerance):
    """The outputs that differ by more than ``tolerance(name)``, each with its worst entry."""
    wrong = {}
    for name in expected.keys() & found.keys():
        pair = pd.DataFrame({"found": found[name], "expected": expected[name]})
        gaps = (pair["found"] - pair["expected"]).abs() - tolerance(name)
        gaps[pair["found"].isna() != pair["expected"].isna()] = np.inf
        if (gaps > 0).any():
            wrong[name] = gaps.idxmax(), *pair.loc[gaps.idxmax()]
    return wrong


def size(values):
    return np.abs(values[np.isfinite(values)]).max() if np.isfinite(values).any() else 0.0


def rounding(expected, name):
    return 1e-5 * size(expected[name]) + 1e-7


def respelling_faults(case, folder):
    """With one seed the chains are the same, so the answers must be too, converged or not."""
    if (plain := fitted(case, PLAIN, **SHORT)) is None:
        return {}
    respelt, asked = fitted(case, RESPELT, **SHORT)
    respelt.save(folder / "fit.nc")
    # R-hat ranks the draws, and rounding breaks their ties.
    without = {"diagnostics", *(SLOW_UNDER_TWO if case.noise in TWO_PARAMETERS else ())}
    read = partial(outputs, without=without, intercept=False)
    expected, found = read(*plain, PLAIN), read(bs.load(folder / "fit.nc"), asked, RESPELT)
    assert found.keys() == expected.keys()
    return differences(found, expected, partial(rounding, expected))


def long_run(case, spelling, seed):
    if (found := fitted(case, spelling, **LONG, random_seed=seed)) is None:
        return None
    slow = SLOW_UNDER_TWO if case.noise in TWO_PARAMETERS else REFITS
    slow = set() if case.noise == "independent" else slow
    found = outputs(*found, spelling, OF_ONE_RUN | slow)
    for name in filter(GIVEN_INCLUSION.search, found):
        # Chains hold too few draws of the other terms, or none.
        found[name] = found[name].filter(["Intercept", "a", "kept"])
    for name in filter(PREDICTED.match, found) if case.family == "cox" else ():
        # Else one row's hazard ratio dwarfs the rest, and three seeds of it set the tolerance.
        found[name] = np.log(found[name])
    return {name: v for name, v in found.items() if not name.endswith(COLUMNS_OF_ONE_RUN)}


@cache
def replicates(case):
    first = long_run(case, PLAIN, 0)
    return first and [first, *(long_run(case, PLAIN, seed) for seed in range(1, SEEDS))]


def monte_carlo_error(runs, name):
    """Six times the spread between seeds, and a share of the output that so few seeds can miss."""
    table = pd.DataFrame([run[name] for run in runs if name in run]).replace(np.inf, np.nan)
    spread = np.nan_to_num(table.std().max())
    largest = size(runs[0][name])
    # A quantile of counts, or the end of a window, can only move by a whole step.
    step = largest > 1 and (runs[0][name] % 1 == 0).all()
    return 6 * spread + step + (largest + 0.5) / np.sqrt(LONG["draws"] * LONG["chains"])


def reordering_faults(case):
    if (runs := replicates(case)) is None:
        return {}

    def tolerance(name):
        unseeded = all(run[name].equals(runs[0][name]) for run in runs)
        exact = case.engine == ("method", "exact") and unseeded
        # Exact intervals and log scores are mixtures over a thinned list of models.
        return 50 * rounding(runs[0], name) if exact else monte_carlo_error(runs, name)

    found = long_run(case, REORDERED, SEEDS)
    assert found.keys() == runs[0].keys()
    return differences(found, runs[0], tolerance)


def engine_faults(case):
    """Against the sampler that takes every family. The two functional ones differ in prior."""
    general = case._replace(engine=("method", "mcmc"))
    if case.regression != "selection" or case == general or replicates(case) is None:
        return {}
    runs = replicates(general)
    return differences(replicates(case)[0], runs[0], partial(monte_carlo_error, runs))


ANALYSES = sorted({case[:3] for case in CASES})


def marked(analysis):
    """The quick run has every family and every noise, and the long one their other pairings."""
    _, family, noise = analysis
    quick = noise == "independent" or (family in ("gaussian", "bernoulli") and noise != "both")
    return pytest.param(analysis, marks=[] if quick else pytest.mark.long)


@pytest.mark.parametrize("analysis", list(map(marked, ANALYSES)), ids="-".join)
def test_origins_units_labels_and_saving_change_nothing(analysis, tmp_path):
    for case in (case for case in CASES if case[:3] == analysis):
        assert not (faults := respelling_faults(case, tmp_path)), f"{case}: {faults}"


@pytest.mark.parametrize("analysis", ANALYSES, ids="-".join)
@pytest.mark.long
def test_order_and_engine_change_nothing_beyond_monte_carlo_error(analysis):
    for case in (case for case in CASES if case[:3] == analysis):
        assert not (faults := reordering_faults(case)), f"{case}: {faults}"
        assert not (faults := engine_faults(case)), f"{case}: {faults}"


def test_an_intercept_averaged_under_other_weights_is_caught(monkeypatch, tmp_path):
    means = Posterior.means.fget
    monkeypatch.setattr(
        Posterior,
        "means",
        property(lambda s: means(s) * np.r_[1, np.full(len(means(s)) - 1, 1.001)]),
    )
    case = Case("selection", "poisson", "independent", ("method", "laplace"))
    assert "fitted[fitted]" in respelling_faults(case, tmp_path)


def test_offsets_read_in_the_wrong_order_are_caught(monkeypatch):
    case = Case("selection", "poisson", "independent", ("method", "laplace"))
    replicates(case)
    monkeypatch.setattr(
        "bayesift.analysis.responses.offset_of", lambda cases: cases.rows.offset[::-1]
    )
    assert "predict link[mean]" in reordering_faults(case)
