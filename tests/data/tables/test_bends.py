"""``s(x)`` in a formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bayesift as bs
from bayesift.data.tables.inputs import make_table

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(90, 3)), columns=["a", "b c", "y"])
DATA = DATA.assign(g=list("pq") * 45, k=np.arange(90) % 3, z=np.arange(90) // 45)


@pytest.mark.parametrize(
    ("terms", "parents"),
    [
        ("s(a) + z", {"a": [], "s(a)": ["a"], "z": []}),
        ("a + s(a)", {"a": [], "s(a)": ["a"]}),
        ("s(`b c`)", {"b c": [], "s(b c)": ["b c"]}),
        ("s(exp(a))", {"exp(a)": [], "s(exp(a))": ["exp(a)"]}),
        ("s(.) - `b c` - s(a)", {"a": [], "g": [], "k": [], "s(k)": ["k"], "z": []}),
        (
            "(s(a) + g)**2",
            {
                "a": [],
                "s(a)": ["a"],
                "g": [],
                "a:g": ["a", "g"],
                "s(a):g": ["a", "s(a)", "g", "a:g"],
            },
        ),
    ],
)
def test_terms_and_their_parents(terms, parents):
    design = make_table(f"y ~ {terms}", DATA).design
    named = [[design.terms[i] for i in own] for own in design.parents]
    assert dict(zip(design.terms, named, strict=True)) == parents


def test_the_columns_complete_a_natural_spline_and_ignore_the_unit():
    table = make_table("y ~ s(a)", DATA)
    assert_allclose(np.corrcoef(table.X.T), np.eye(4), atol=1e-10)
    knots = table.design.factors[0].expression["state"]["knots"]
    spline, x = CubicSpline(knots, RNG.normal(size=5), bc_type="natural"), np.linspace(-9, 9, 99)
    inside = x.clip(knots[0], knots[-1])
    X = np.c_[np.ones(99), table.design.matrix({"a": x})[0]]
    curve = spline(inside) + spline(inside, 1) * (x - inside)
    assert_allclose(X @ np.linalg.lstsq(X, curve)[0], curve, atol=1e-9)
    moved = make_table("y ~ s(a)", DATA.assign(a=2**24 + 8 * DATA["a"]))
    assert_allclose(moved.X[:, 1:], table.X[:, 1:], atol=1e-6)


@pytest.mark.parametrize(
    ("term", "message"),
    [("s(z)", "two values cannot bend"), ("s(g)", "numeric"), ("s(a, 4)", "too many")],
)
def test_what_cannot_bend_is_refused(term, message):
    with pytest.raises(bs.DataError, match=message):
        make_table(f"y ~ {term}", DATA)
