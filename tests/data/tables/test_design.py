import json
import subprocess
import sys
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesift.data.errors import DataError
from bayesift.data.tables.design import Design
from bayesift.data.tables.incomplete import Missing
from bayesift.data.tables.inputs import make_design, make_table

N = 72


def sample():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((N, 4)) + 1, columns=["y", "x", "z", "body µass"])
    data["g"] = np.tile(list("abc"), N // 3)
    data["h"] = np.repeat(list("uv"), N // 2)
    data["flag"] = np.tile([True, False], N // 2)
    return data.set_axis(pd.RangeIndex(100, 100 + N))


def projection(*columns):
    X = np.column_stack([np.ones(N), *columns])
    return X @ np.linalg.pinv(X)


def reloaded(design):
    return Design.from_dict(json.loads(json.dumps(design.to_dict())))


FORMULAS = [
    "y ~ x * g",
    "y ~ g:h",
    "y ~ g/x",
    "y ~ x:g + g:h:z",
    "y ~ (x + g + h + flag)**3",
    "y ~ np.log(x) + I(z**2) + {x * z}",
    "y ~ bs(x, df=5) * h + poly(z, 3)",
    "y ~ cr(x, df=4, constraints='center') + cc(z, df=3, constraints='center')",
    "y ~ scale(x):center(z) + poly(x, 2, raw=True)",
    "y ~ C(g, contr.treatment('b')) * C(h, contr.sum)",
    "y ~ I(g == 'a') + C(x > 1.5):h",
    "np.log(y) ~ . - z + x:z",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_full_model_spans_what_formulaic_builds(formula):
    table = make_table(formula, sample())
    expected = formulaic.model_matrix(formula, sample())
    assert_allclose(projection(table.X), projection(expected.rhs.to_numpy(float)), atol=1e-8)
    assert_array_equal(table.y, expected.lhs.iloc[:, 0])
    assert np.linalg.matrix_rank(np.c_[np.ones(N), table.X]) == 1 + len(table.design.columns)


@pytest.mark.parametrize("formula", FORMULAS)
def test_new_rows_are_coded_as_in_the_fit(formula):
    data = sample()
    table = make_table(formula, data)
    design = reloaded(table.design)
    X, index = design.matrix(data.iloc[[7, 2], ::-1].drop(columns="y"))
    assert_allclose(X, table.X[[7, 2]], rtol=0, atol=1e-14)
    assert list(index) == [107, 102]
    assert_array_equal(design.matrix(data)[0], table.X)
    for row in (data.iloc[5], data.iloc[5].to_dict()):
        assert_allclose(design.matrix(row)[0], table.X[5:6], rtol=0, atol=1e-14)


def test_terms_columns_and_parents():
    design = make_table("y ~ x:g:h + g*x + I(`body µass`^2)", sample()).design
    assert design.terms == ("g", "x", "I(body µass ** 2)", "g:x", "x:g:h")
    assert design.columns[:3] == ("g[T.b]", "g[T.c]", "x")
    assert list(design.term_of_column) == [0, 0, 1, 2, 3, 3, 4, 4, 4]
    assert design.parents == ((), (), (), (0, 1), (0, 1, 3))
    assert design.term_index("x : g") == 3
    assert design.term_index("I(`body µass`^2)") == 2
    with pytest.raises(DataError, match="always: 'gx' is not a term"):
        design.term_index("gx", "always")


@pytest.mark.parametrize("heredity", ["strong", "none"])
@pytest.mark.parametrize("right", ["g*h*x", "g:h + g:flag", "g + x:g", "x*flag", "g:x + h:x"])
def test_the_reference_level_changes_no_model(right, heredity):
    data = sample()
    other = data.assign(
        g=pd.Categorical(data["g"], list("cab")),
        h=pd.Categorical(data["h"], list("vu")),
        flag=~data["flag"],
    )
    tables = [make_table(f"y ~ {right}", d, heredity=heredity) for d in (data, other)]
    design = tables[0].design
    assert not np.array_equal(tables[0].X, tables[1].X)
    # Every allowed model is a union of these smallest ones.
    for term, parents in enumerate(design.parents):
        model = np.isin(design.term_of_column, [term, *(parents if heredity == "strong" else ())])
        assert_allclose(*(projection(table.X[:, model]) for table in tables), atol=1e-9)


@given(st.text(min_size=1, max_size=8).filter(lambda s: "`" not in s and s not in ("y", "x")))
def test_any_name_works_between_backticks(name):
    data = sample()[["y", "x", "z"]].rename(columns={"z": name})
    table = make_table(f"y ~ `{name}` + log(`{name}`):x", data)
    assert table.design.terms[0] == name
    assert_allclose(table.X[:, 1], np.log(data[name]) * data["x"])


def test_a_response_with_its_classes_in_order_keeps_its_name():
    data = {"need": ["low", "high", "some", "low", "some"], "x": [1, 4, 2, 3, 5]}
    table = make_table("C(need, levels=['low', 'some', 'high']) ~ x", data)
    assert (table.design.response, list(table.y)) == ("need", [0, 2, 1, 0, 1])


def test_awkward_names_need_no_backticks():
    data = sample().iloc[:, :4].set_axis(["yield", "Sepal.Length", "µé", "df"], axis=1)
    table = make_table("log(yield) ~ log(Sepal.Length) + sqrt(µé) + bs(df, df=3)", data)
    assert table.design.inputs == ("Sepal.Length", "µé", "df")
    assert make_table("body µass ~ x", sample()).design.response == "body µass"


def test_every_form_of_input_gives_the_same_table():
    data = sample()[["y", "x", "z"]]
    X, y = data[["x", "z"]].to_numpy(), data["y"].to_numpy()
    for arguments in [
        ("y ~ .", data),
        ("y ~ x + z", data.to_dict("list")),
        (data, "y"),
        (data[["x", "z"]].astype("Float64"), data[["y"]]),
        (data[["x", "z"]].astype(object), list(y)),
        (X.tolist(), y[:, None]),
        (sparse.csr_array(X), y),
    ]:
        table = make_table(*arguments)
        assert_array_equal(table.X, X)
        assert_array_equal(table.y, y)


def test_text_boolean_and_categorical_columns_need_no_formula():
    data = sample().assign(dose=pd.Categorical([10, 2] * (N // 2), [10, 5, 2]))
    design, X, _ = make_design(data[["g", "flag", "dose"]], Missing())
    assert design.columns == ("g[T.b]", "g[T.c]", "flag", "dose[T.2]")
    assert_array_equal(X[:3], [[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0]])


def test_the_table_shares_nothing_with_the_caller():
    X, y, w = np.asfortranarray(sample()[["x", "z"]]).copy("F"), np.arange(N * 1.0), np.ones(N)
    table = make_table(X, y, weights=w)
    assert not any(map(np.shares_memory, (X, y, w), (table.X, table.y, table.weights)))
    data = sample()
    make_table("y ~ . + scale(x):g", data, dropna=True)
    pd.testing.assert_frame_equal(data, sample())


def test_units_and_origins_do_not_make_a_column_constant():
    x = sample()["x"].to_numpy()
    X = np.column_stack([x * 1e-8, x + 1e8, x * 1e-200])
    assert_array_equal(make_table(X, x**2 * 1e-8).X, X)


def test_dropna_drops_only_rows_that_the_model_needs():
    data = sample().assign(w=2.0)
    data.loc[100, "y"] = data.loc[101, "x"] = data.loc[102, "w"] = data.loc[104, "z"] = np.nan
    data.loc[103, "g"], data.loc[100, "g"] = " ", "rare"
    table = make_table("y ~ center(x) + g", data, weights="w", dropna=True)
    assert (table.n_dropped, table.index[0], len(table.weights)) == (4, 104, N - 4)
    assert table.design.columns == ("center(x)", "g[T.b]", "g[T.c]")
    assert table.X[:, 0].mean() == pytest.approx(0, abs=1e-12)
    assert table.take([0]).weights_name == "w"
    assert "w" not in make_table("y ~ .", data, weights="w", dropna=True).design.terms
    part = table.take([3, 1])
    assert list(part.index) == [107, 105]
    assert_array_equal(part.X, table.X[[3, 1]])


def spoil(column, value):
    values = sample()[column].astype(object)
    values[105] = value
    return sample().assign(**{column: values.infer_objects()})


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ .", spoil("x", np.nan), "'x' has missing values in row 105.*dropna"),
        ("y ~ .", spoil("g", None), "'g' has missing"),
        ("y ~ .", spoil("flag", None), "'flag' has missing"),
        ("y ~ .", spoil("y", np.nan), "response 'y' has missing"),
        ("y ~ .", spoil("z", -np.inf), "'z' has infinite"),
        ("y ~ .", spoil("z", "n/a"), "'z' holds text among its numbers: 'n/a'"),
        ("y ~ .", sample().astype({"z": str}), "'z' holds numbers stored as text"),
        ("y ~ .", sample().assign(z=[0.3, 0.1 + 0.2] * (N // 2)), "Constant column: 'z'"),
        ("y ~ .", sample().assign(z=[f"{i % 20} kg" for i in range(N)]), "'z' .* with a unit"),
        ("y ~ .", sample().assign(g="a"), "'g' is constant"),
        ("y ~ .", sample().assign(y=1), "'y' is constant"),
        ("y ~ .", sample().assign(name=[f"p{i}" for i in range(N)]), "'name' .* identifier"),
        ("y ~ .", sample().assign(day=pd.date_range("2024", periods=N)), "'day' holds dates"),
        ("y ~ .", sample().assign(z=1j), "complex"),
        ("y ~ .", sample().rename(columns={"z": "x"}), "Duplicate column name in data: 'x'"),
        ("y ~ .", sample().rename(columns={"z": "Intercept"}), "'Intercept'"),
        ("y ~ .", sample().iloc[:3], "Too few rows"),
        ("y ~ .", None, "data must be a table"),
        ("g ~ x", sample(), "response 'g' has 3 classes"),
        ("y ~ x + log(y)", sample(), "also among the predictors"),
        ("y ~ xx", sample(), "'xx'.*Did you mean 'x'"),
        ("y ~ body µass", sample(), "backticks"),
        ("y + x ~ z", sample(), "one response"),
        ("x + z", sample(), "response ~ terms"),
        ("y ~ 1", sample(), "no predictors"),
        ("y ~ x - 1", sample(), "intercept"),
        ("y ~ x^2", sample(), r"I\(x\*\*2\)"),
        ("y ~ log(x - 1.5)", sample(), r"log\(x - 1.5\) is infinite or undefined"),
        ("y ~ log(g)", sample(), "'g' must be numeric"),
        ("y ~ C(g, reference='q')", sample(), "do not match the data"),
        ("y ~ g*h", sample().query("g != 'c' or h != 'v'"), "no row has g = 'c' and h = 'v'"),
        ("y ~ bs(x, df=1000000)", sample(), "limit of 100"),
        ("y ~ x.mean()", sample(), "not among the allowed functions"),
        ("y ~ np.load(x)", sample(), "not among the allowed functions"),
        ("y ~ I(x.T)", sample(), "only arithmetic"),
        ("y ~ log(x, z)", sample(), "takes 1"),
        ("y ~ I(x * 9**9**9)", sample(), "infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_and_formulas_are_refused(formula, data, message):
    with pytest.raises(DataError, match=message):
        make_table(formula, data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(N - 1)}, "X has 72 rows and y has 71"),
        ({"y": sample()["y"].iloc[::-1]}, "index of y differs"),
        ({"y": sample()[["y", "z"]]}, "single column"),
        ({"y": np.ma.masked_greater(np.arange(N * 1.0), 70)}, "missing"),
        ({"y": None}, "one value per row"),
        ({"X": sample()}, "also a column of X"),
        ({"X": np.ones((N, 2, 2))}, "must be a table"),
        ({"weights": np.arange(N)}, "positive"),
        ({"weights": pd.Series(np.ones(N))}, "index of weights"),
        ({"weights": "w"}, "no column 'w'"),
        ({"heredity": "weak"}, "heredity"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(DataError, match=message):
        make_table(**{"X": sample()[["x", "z"]], "y": sample()["y"], **change})


@pytest.mark.parametrize(
    "right", ["(.)**4", ".:.:.", "*".join(f"v{j}" for j in range(40)), "C(a):C(b):C(c):C(d)"]
)
def test_a_huge_expansion_is_refused(right):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((200, 300))).add_prefix("v").assign(y=rng.random(200))
    data[list("abcd")] = rng.integers(100, size=(200, 4))
    with pytest.raises(DataError, match="limit"):
        make_table(f"y ~ {right}", data)


def test_a_long_sum_is_fine():
    data = pd.DataFrame(np.random.default_rng(0).random((5, 2001))).add_prefix("v")
    formula = "v0 ~ " + " + ".join(data.columns[1:]) + " + v1:v2"
    assert make_table(formula, data).X.shape == (5, 2001)


def test_arrays_of_new_data_go_by_position():
    data = sample()
    design = make_table(data[["x", "z"]].to_numpy(), data["y"]).design
    for new in ([1, 2], np.array([1, 2]), [[1, 2]], pd.Series([1, 2]), {"x1": 2, "x0": 1}):
        assert_array_equal(design.matrix(new)[0], [[1, 2]])
    single = make_table(data["x"], data["y"]).design
    for new in ([1, 2], data["x"].iloc[:2] * 0 + [1, 2], pd.Series([1, 2])):
        assert_array_equal(single.matrix(new)[0], [[1], [2]])
    assert design.matrix(np.empty((0, 2)))[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("y ~ x + g", {"X": 1, "g": "a"}, "no column 'x' in the new data. Did you mean 'X'"),
        ("y ~ x + g", {"x": 1, "g": "q"}, "'g' has a level that the fit has not seen: 'q'"),
        ("y ~ x + g", {"x": None, "g": "a"}, "'x' has missing"),
        ("y ~ x + g", {"x": 1, "g": None}, "'g' has missing"),
        ("y ~ x + g", {"x": "one", "g": "a"}, "'x' must be numeric"),
        ("y ~ x + z", np.ones((2, 3)), "3 columns, and the fit had 2"),
        ("y ~ z + x", np.ones((2, 2)), "no column names"),
        ("y ~ bs(x, df=4)", {"x": 5}, "extrapolation"),
    ],
)
def test_bad_new_data_are_refused(formula, new, message):
    with pytest.raises(DataError, match=message):
        make_table(formula, sample()).design.matrix(new)


@pytest.mark.parametrize("call", ["eval", "load", "__import__", "lag"])
def test_a_stored_design_can_call_only_the_listed_functions(call):
    stored = make_table("y ~ log(x)", sample()).design.to_dict()
    stored["factors"][0]["expression"]["call"] = call
    with pytest.raises(DataError, match="not a function that a formula may use"):
        Design.from_dict(stored).matrix(sample())


@pytest.mark.parametrize("dropna", [False, True])
def test_numeric_data_are_copied_once(dropna):
    data = pd.DataFrame(np.random.default_rng(0).random((100_000, 81))).add_prefix("v")
    tracemalloc.start()
    table = make_table("v40 ~ .", data, dropna=dropna)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * table.X.nbytes


def test_a_plain_sum_does_not_import_formulaic():
    script = (
        "import sys; from bayesift import datasets; from bayesift.data.tables import inputs;"
        "inputs.make_table('bodyfat ~ . - age', datasets.bodyfat());"
        "sys.exit('formulaic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
