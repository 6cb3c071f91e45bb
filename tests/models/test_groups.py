"""Every noise structure against its dense matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

import bayesift as bs
from bayesift.data.proximity.places import Places
from bayesift.data.proximity.relatedness import Relatedness
from bayesift.data.rows import NEW, Grouping, Rows, Times
from bayesift.models.families import FAMILIES
from bayesift.models.noise import noise_of
from bayesift.models.noise.spatial import Spatial

N, M = 40, 8
KINDS = ["one", "crossed", "nested", "three", "ar", "ar uneven", "ar series", "ar and groups"]
KINDS += ["space", "space and groups", "relatives", "relatives and groups"]


def node_of(points, length):
    """The range at which the structure of these points takes its K, for any in that cell."""
    noise = Spatial(Places(("x", "y"), points))
    node = noise._ranges[noise._number([0.5, length])]
    assert abs(np.log(node / length)) < 0.2
    return node


def case(kind, seed=0):
    """Rows of which the last M are new, and their dense correlation matrix as a function."""
    rng = np.random.default_rng(seed)
    site, year = rng.integers(6, size=N + M), rng.integers(9, size=N + M)
    plot = 2 * site + rng.integers(2, size=N + M)
    codes = {"one": [site], "crossed": [site, year], "nested": [site, plot]}
    codes |= {"three": [site, plot, year], "ar and groups": [site, year]}
    codes |= {"space and groups": [site], "relatives and groups": [year]}
    groups = []
    for j, values in enumerate(codes.get(kind, [])):
        values = values.copy()
        values[N + j] = NEW
        groups.append(Grouping(f"g{j}", pd.RangeIndex(values.max() + 2), values))
    time = None
    if kind.startswith("ar"):
        t = rng.permutation(90)[: N + M] * (0.37 if kind == "ar uneven" else 1.0)
        series = Grouping("s", pd.RangeIndex(6), site) if kind == "ar series" else None
        time = Times("t", t, series)
    # Some rows share a place or a label, and the matrix is singular and not a correlation.
    unit, spots, loadings = rng.integers(35, size=N + M), rng.random((35, 2)), rng.random((35, 20))
    proximity = None
    if kind.startswith("space"):
        proximity = Places(("x", "y"), spots[unit])
    if kind.startswith("relatives"):
        proximity = Relatedness(Grouping("unit", pd.RangeIndex(35), unit), loadings @ loadings.T)

    def dense(values):
        rest = np.eye(N + M)
        if kind.startswith("space"):
            K = np.exp(-cdist(spots[unit], spots[unit]) / node_of(spots[unit[:N]], values[-1]))
            rest = (1 - values[-2]) * rest + values[-2] * K
        if kind.startswith("relatives"):
            K = loadings[unit] @ loadings[unit].T
            rest = (1 - values[-1]) * rest + values[-1] * K / K.diagonal()[:N].mean()
        if time:
            rest = values[-1] ** np.abs(time.values[:, None] - time.values)
            rest *= site[:, None] == site if time.series else 1
        shares = values[: len(groups)]
        together = [g.codes[:, None] == g.codes for g in groups]
        return (1 - shares.sum()) * rest + sum(map(np.multiply, shares, together))

    rows = Rows(groups=tuple(groups), time=time, proximity=proximity)
    noise = noise_of(rows.take(np.arange(N)), FAMILIES["gaussian"], N)
    return noise, rows, dense


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 10_000))
def test_closed_forms_agree_with_the_dense_matrix(kind, seed):
    noise, rows, dense = case(kind, seed)
    rng = np.random.default_rng(seed)
    theta = 2 * rng.normal(size=len(noise.names))
    values = noise.constrain(theta)
    whole, r = dense(values), rng.normal(size=N)
    V, inverse = whole[:N, :N], np.linalg.inv(whole[:N, :N])
    W = noise.whiten(values, np.eye(N))
    close = {"atol": 1e-7, "rtol": 1e-7}
    np.testing.assert_allclose(W.T @ W, inverse, **close)
    np.testing.assert_allclose(noise.whiten(values, r), W @ r, **close)
    np.testing.assert_allclose(noise.log_det(values), np.linalg.slogdet(V)[1], **close)
    np.testing.assert_allclose(noise.solve(values, r), inverse @ r, **close)
    np.testing.assert_allclose(noise.precisions(values), np.diag(inverse), **close)
    predict = noise.predictor(rows.take(np.arange(N, N + M)), pd.RangeIndex(M))
    found, across = predict(values, r), whole[N:, :N]
    np.testing.assert_allclose(found.mean, across @ inverse @ r, **close)
    left = whole[N:, N:] - across @ inverse @ across.T
    np.testing.assert_allclose(found.variance, np.diag(left), **close)
    columns = rng.normal(size=(N, 3))
    reduced = noise.summarised(columns)(values)
    np.testing.assert_allclose(reduced.T @ reduced, columns.T @ inverse @ columns, **close)


@pytest.mark.parametrize("kind", ["one", "crossed", "ar series", "ar and groups", *KINDS[-4::3]])
def test_draws_have_the_dense_moments(kind):
    noise, rows, dense = case(kind)
    rng, count = np.random.default_rng(1), 1500
    values = noise.constrain(np.linspace(0.5, 1.5, len(noise.names)))
    V = dense(values)[:N, :N]
    drawn = np.array([noise.draw(values, rng) for _ in range(count)])
    assert np.abs(drawn.T @ drawn / count - V).max() < 4.5 * np.sqrt(2 / count)
    if rows.groups:
        Z = np.hstack([np.eye(len(g.levels))[g.codes[:N]] for g in rows.groups])
        prior = np.repeat(values[: len(rows.groups)], [len(g.levels) for g in rows.groups])
        gain, r = np.linalg.solve(V, Z * prior).T, drawn[0]
        sd = np.sqrt(prior - np.diag(gain @ Z * prior))
        z = (np.array([noise.draw_effects(values, r, rng) for _ in range(count)]) - gain @ r) / sd
        assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(count)
        assert np.abs(z.var(axis=0) - 1).max() < 4 * np.sqrt(2 / count)


@pytest.mark.parametrize(
    ("kind", "density"),
    [("one", 1), ("ar", 0.5), ("ar uneven", 1), ("three", 6), ("ar and groups", 1)],
)
def test_the_prior_of_theta_makes_the_values_uniform(kind, density):
    noise = case(kind)[0]
    theta = stats.norm.rvs(size=len(noise.names), random_state=0)
    steps = 1e-6 * np.eye(len(theta))
    jacobian = [(noise.constrain(theta + h) - noise.constrain(theta - h)) / 2e-6 for h in steps]
    expected = np.log(density * abs(np.linalg.det(jacobian)))
    assert noise.log_prior(theta) == pytest.approx(expected, abs=1e-6)


def test_two_very_large_groupings_are_refused():
    groups = tuple(Grouping(name, pd.RangeIndex(2500), np.arange(5000) % 2500) for name in "ab")
    with pytest.raises(bs.DataError, match="limit of 2,000"):
        noise_of(Rows(groups=groups), FAMILIES["gaussian"], 5000)
