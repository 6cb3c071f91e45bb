"""The chains that propose from a surrogate, against weighted draws from the prior."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from functional_exact import Z_LIMIT, chain_of, prepare, sample, tiny
from functional_weighted import weighted_draws, worst_gap
from scipy.special import expit

from bayesift.custom_steps.functional import generalised
from bayesift.custom_steps.functional.correlated import CorrelatedChain
from bayesift.data.rows import Grouping, Rows, Times
from bayesift.models.families import Ordinal
from bayesift.priors import Adaptive, Proper

N = 7
PROPER = Proper(4.0, 3.0, 0.5, 0.5)
SITE = Grouping("site", pd.RangeIndex(3), np.array([0, 0, 0, 0, 1, 1, 2]))
YEAR = Grouping("year", pd.RangeIndex(2), np.arange(N) % 2)
TIME = Times("day", np.array([3.0, 0, 1, 2, 5, 6, 9]))
OFFSET = np.linspace(-0.7, 0.7, N)
EVENT, ENTRY = np.array([1.0, 1, 0, 1, 1, 0, 1]), np.array([0.0, 0, 0, 1, 0, 1, 0])

CASES = {
    "bernoulli": {"family": "bernoulli"},
    "separated": {"family": "bernoulli", "separated": True},
    "a covariate": {"family": "poisson", "covariate": True},
    "a forced sign": {"family": "bernoulli", "sign": -1},
    "binomial": {"family": "binomial", "rows": Rows(trials=np.arange(N) % 3 + 1.0, groups=(SITE,))},
    "poisson": {"family": "poisson", "rows": Rows(offset=OFFSET), "proper": PROPER},
    "crossed": {"family": "poisson", "rows": Rows(groups=(SITE, YEAR))},
    "negative-binomial": {"family": "negative-binomial", "rows": Rows(offset=OFFSET)},
    "gamma": {"family": "gamma"},
    "cox": {"family": "cox", "rows": Rows(groups=(SITE,), event=EVENT, entry=ENTRY)},
    "ordinal": {"family": "ordinal", "rows": Rows(offset=OFFSET), "proper": PROPER},
    "student": {"family": "student", "rows": Rows(groups=(YEAR,)), "proper": PROPER},
    "groups": {"rows": Rows(offset=OFFSET, groups=(SITE,)), "proper": PROPER},
    "time": {"rows": Rows(time=TIME), "proper": PROPER},
    "groups and time": {"rows": Rows(groups=(SITE, YEAR), time=TIME), "proper": PROPER},
    "groups and a sign": {"rows": Rows(groups=(SITE,)), "proper": PROPER, "sign": -1},
}


def problem(family="gaussian", rows=None, proper=None, separated=False, covariate=False, sign=None):
    (X, y, t), rng, rows = tiny(size=3, n=N, slope=0.4), np.random.default_rng(1), rows or Rows()
    if separated:
        y = 1.0 * (X[:, 1] > np.median(X[:, 1]))
    elif family in ("bernoulli", "binomial"):
        y = 1.0 * rng.binomial(np.int64(1 if rows.trials is None else rows.trials), expit(y - 1))
    elif family in ("poisson", "negative-binomial"):
        y = 1.0 * rng.poisson(np.exp(0.5 * (y - 1)))
    elif family == "gamma":
        y = rng.gamma(2, np.exp(0.5 * (y - 1)) / 2)
    elif family == "cox":
        y = ENTRY + np.ceil(3 * rng.exponential(np.exp(1 - y)))
    elif family == "ordinal":
        y = np.array([0.0, 0, 0, 1, 1, 2, 2])[y.argsort().argsort()]
    given = Ordinal(1, ("0", "1", "2"), (3, 2, 2)) if family == "ordinal" else family
    always = X[:, 0] + rng.normal(size=N) if covariate else None
    choices = {"family": given, "prior": Adaptive(max_intervals=2, proper=proper)}
    data, layout = prepare(
        X, y, t, None if always is None else always[:, None], None, rows, **choices
    )
    positive = 0.5 if sign is None else float(sign > 0)
    if sign is not None:
        # As a sure region over the whole domain would, but without its own interval.
        layout = replace(layout, positive=np.full_like(layout.log_place, positive))
    size = 200_000 if family in ("bernoulli", "binomial") else 80_000
    reference = weighted_draws(X, y, t, layout, family, rows, proper, always, positive, size)
    return data, layout, y, given, reference


@cache
def case(name):
    return problem(**CASES[name])


def started(name):
    data, layout, y, family, _ = case(name)
    return chain_of(data, layout, y, moves=40, family=family)


def gap(name, chain, draws=3000):
    _, layout, _, _, reference = case(name)
    return worst_gap(sample(chain, layout, draws), reference)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.long
def test_each_chain_matches_the_posterior(name):
    assert gap(name, started(name), 1200 if name == "groups and time" else 4000) < Z_LIMIT


@pytest.mark.parametrize(("auxiliary", "stretch"), [(0.0, 0.0), (1.0, 0.0), (0.0, 0.8)])
def test_each_kind_of_run_keeps_the_posterior(auxiliary, stretch):
    chain = started("a covariate")
    plan = chain._plan()._replace(runs=30, n_moves=10, auxiliary=auxiliary, stretch=stretch)
    chain._plan = lambda: plan
    assert gap("a covariate", chain) < Z_LIMIT


def test_a_stretch_moves_the_gaps_with_the_coefficients_and_keeps_the_posterior():
    chain = started("ordinal")
    plan = chain._plan()._replace(runs=30, n_moves=10, auxiliary=0.0, stretch=0.8)
    chain._plan = lambda: plan
    assert gap("ordinal", chain) < Z_LIMIT


def test_a_chain_follows_an_offset_that_moves():
    for name in ("poisson", "groups"):
        data, layout, y, family, _ = case(name)
        elsewhere = replace(data, rows=replace(data.rows, offset=-OFFSET))
        chain = chain_of(elsewhere, layout, y, moves=40, family=family)
        assert gap(name, chain, 800) > Z_LIMIT
        chain.shift(OFFSET)
        assert gap(name, chain, 2000) < Z_LIMIT


def test_the_comparison_catches_a_correction_that_forgets_the_surrogate(monkeypatch):
    """With a response of zeros, the kernel takes out another Gaussian than it proposed from."""
    right = generalised.wander_corrected

    def wrong(target, state, working, *others):
        return right(target, state, working._replace(response=0 * working.response), *others)

    chain = started("bernoulli")
    monkeypatch.setattr(generalised, "wander_corrected", wrong)
    assert gap("bernoulli", chain) > Z_LIMIT


def test_a_poor_surrogate_is_corrected_and_would_show_if_it_were_not(monkeypatch):
    chain = started("groups")
    chain._surrogates.place(np.array([[2.0]]))
    assert gap("groups", chain, 4000) < Z_LIMIT
    monkeypatch.setattr(CorrelatedChain, "_log_weight", lambda *_: 0.0)
    assert gap("groups", chain) > Z_LIMIT
