"""What a formula means, held against formulaic's own columns."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesift.data.errors import DataError
from bayesift.data.tables import expression
from bayesift.data.tables.building import terms_of
from bayesift.data.tables.design import Design
from bayesift.data.tables.inputs import make_table

DATA = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 0.9, (36, 3)), columns=["y", "a", "b"])
DATA = DATA.assign(g=list("pqr") * 12, density=np.arange(36.0) % 7 - 3.5)

LEARNT = [
    *("center(a)", "scale(a)", "scale(a, ddof=0)", "scale(a, center=False)"),
    *("standardize(a)", "standardize(a, rescale=False)", "standardize(a, ddof=1)"),
    *("poly(a, 3)", "poly(a, degree=2, raw=True)", "bs(a, df=5)", "bs(a, 4, degree=2)"),
    *("bs(a, knots=[0.4, 0.6])", "bs(a, df=4, lower_bound=0, upper_bound=1)"),
    *(f"{f}(a, df={df}, constraints='center')" for f in ("cr", "cs", "cc") for df in (2, 4)),
    *("C(g)", "C(g, contr.sum)", "C(g, contr.treatment('q'))", "C(g, contr.treatment(base='r'))"),
    *("C(g, levels=['r', 'p', 'q'])", "C(g, contr.sum, levels=['r', 'p', 'q'])"),
]
PLAIN = [
    *(f"np.{f}({'density' if f in ('sign', 'floor', 'ceil') else 'a'})" for f in expression._UNARY),
    *(f"np.{f}(a, b)" for f in expression._BINARY),
    *("np.clip(a, 0.3, 0.6)", "np.where(a > b, a, 2)", "I(a // 0.2 + a % 0.3 - -b / a)"),
]


@pytest.mark.parametrize("term", [*LEARNT, *PLAIN])
def test_every_transform_gives_formulaic_s_columns(term):
    table = make_table(f"y ~ {term}", DATA)
    expected = formulaic.model_matrix(term, DATA)
    assert_allclose(table.X, expected.iloc[:, 1:].to_numpy(float), atol=1e-12)
    # formulaic numbers raw powers from 0, and here the number is the power.
    assert "raw" in term or list(table.design.columns) == list(expected.columns[1:])
    new = DATA.iloc[[3, 4]].assign(a=[0.35, 0.7])
    again = expected.model_spec.get_model_matrix(new).iloc[:, 1:].to_numpy(float)
    assert_allclose(Design.from_dict(table.design.to_dict()).matrix(new)[0], again, atol=1e-12)


def test_no_transform_escapes_that_comparison():
    assert {term.partition("(")[0] for term in LEARNT} >= set(expression._STATEFUL) - {"s"}
    assert {term[3:].partition("(")[0] for term in PLAIN} >= set(expression._FUNCTIONS)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (". - Density", "removes 'Density'.*Did you mean 'density'"),
        ("a * b - a:g", "removes 'a:g'"),
        ("a - log(b)", r"removes 'log\(b\)'"),
        ("a - b", "removes 'b'"),
        ("a*a + b", r"I\(a\*\*2\)"),
        ("a:a", r"I\(a\*\*2\)"),
        ("a * b * a", r"I\(a\*\*2\)"),
        ("log(a):b:log(a)", r"I\(log\(a\)\*\*2\)"),
        ("a + 0", "intercept"),
        ("cr(a, df=1)", "at least 2"),
        ("cc(a, df=1)", "at least 2"),
        ("poly(a, 0)", "at least 1"),
        ("cr(a, df=3, constraints=None)", "always centred"),
    ],
)
def test_a_formula_that_would_mean_something_else_is_refused(right, message):
    with pytest.raises(DataError, match=message):
        make_table(f"y ~ {right}", DATA)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("(a + b)**2", ("a", "b", "a:b")),
        ("(a + b) * (a + b)", ("a", "b", "a:b")),
        ("a * (a + b)", ("a", "b", "a:b")),
        ("g:g", ("g",)),
        (". - y - g - a - a + (1 | g)", ("b", "density")),
    ],
)
def test_expansions_keep_their_meaning(right, terms):
    assert make_table(f"y ~ {right}", DATA).design.terms == terms


@pytest.mark.parametrize("header", ["rownames", "Unnamed: 0", "row.names", ""])
def test_a_column_is_a_label_by_its_header_alone(header):
    data = DATA[["y", "a"]].assign(**{header: DATA.b, "day": range(1, 37)})
    for table in (make_table("y ~ .", data), make_table(data, "y")):
        assert table.design.terms == ("a", "day")
        assert repr(header) in table.rows.notes[0]
    assert header in make_table(f"y ~ . + `{header}`", data).design.terms


def test_a_header_that_may_be_a_measurement_s_needs_the_values_too():
    counting, distinct = np.arange(1, 37), np.arange(36)[::-1] ** 2 % 1009
    data = DATA[["y"]].assign(plot_id=distinct, n=counting, copy_number=distinct, id=counting % 4)
    assert make_table("y ~ .", data).design.terms == ("copy_number", "id")


def test_a_formula_names_a_model_of_the_design():
    table = make_table("log(y) ~ a * b + sqrt(a) + (1 | g)", DATA)

    def terms(text):
        return terms_of(table.design, text, table.rows)

    assert terms("log(y) ~ b*a + (1|g)") == ["b", "a", "a:b"]
    assert terms("~ . - a + sqrt( a )") == ["b", "sqrt(a)"]
    assert terms("1") == []
    for wrong, message in [("y ~ a", "response"), ("a + ar(b)", "an ar"), ("log(a)", "not a term")]:
        with pytest.raises(DataError, match=message):
            terms(wrong)
