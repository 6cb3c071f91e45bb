"""How places and a covariance are matched to the rows, and which are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plain_proximity import TERMS, over_rows, plots, species

import bayesift as bs
from bayesift.data.proximity import places, relatedness

DATA, K = species(0)
ROWS = over_rows(K, DATA)
PLOTS = plots(0)[0]
NUMBERS = {name: 100 + i for i, name in enumerate(K.index)}
NUMBERED = K.rename(index=NUMBERS, columns=lambda name: str(NUMBERS[name]))
HOLED = pd.concat([DATA.head(1).assign(a=np.nan), DATA], ignore_index=True)


def select(data, covariance, **options):
    return bs.select("y ~ a + b + c", data, covariance=covariance, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: select(DATA, ROWS),
        lambda: select(DATA, 1e-9 * ROWS),
        lambda: select(DATA, ROWS.tolist()),
        lambda: select(DATA, K),
        lambda: select(DATA, K.iloc[::-1].sample(frac=1, axis=1, random_state=0)),
        lambda: select(DATA, K.reset_index()),
        lambda: select(DATA, K.rename(columns=str.upper)),
        lambda: select(DATA, K.reset_index(drop=True)),
        lambda: select(DATA.set_index("species"), K),
        lambda: select(DATA.set_index("species"), {"species": K}),
        lambda: select(DATA.sample(frac=1, random_state=0), pd.DataFrame(ROWS)),
        lambda: select(DATA.set_axis(DATA.index + 500), pd.DataFrame(ROWS)),
        lambda: select(DATA.assign(tip_id=DATA["species"].map(NUMBERS)), NUMBERED),
        lambda: select(HOLED, over_rows(K, HOLED), dropna=True),
        lambda: bs.select("y ~ .", DATA, covariance=K),
        lambda: bs.select(DATA[TERMS].values, DATA.set_index("species")["y"], covariance=K),
    ],
)
def test_every_way_to_give_the_matrix_has_one_answer(call):
    assert_allclose(call().inclusion, select(DATA, {"species": K}).inclusion, atol=1e-7)


def test_a_singular_matrix_that_was_rounded_is_taken():
    genes = np.random.default_rng(0).normal(size=(len(DATA), 8))
    exact = np.corrcoef(genes - genes.mean(axis=0))
    assert np.linalg.eigvalsh(exact.round(2))[0] < -0.01
    assert_allclose(
        select(DATA, exact.round(2)).inclusion, select(DATA, exact).inclusion, atol=0.01
    )


def test_the_callers_matrix_is_neither_changed_nor_kept():
    given = ROWS.copy()
    fit = select(DATA, given)
    assert (given == ROWS).all()
    assert not np.shares_memory(given, fit.table.rows.proximity.matrix)


def test_new_rows_are_found_by_the_index_unless_it_only_counts_them():
    labelled = pd.DataFrame(ROWS)
    fit, by_name = select(DATA[:30], labelled), select(DATA[:30], {"species": K})
    assert_allclose(fit.predict_mean(DATA[30:]), by_name.predict_mean(DATA[30:]), atol=1e-6)
    with pytest.warns(bs.NewGroupWarning):
        fresh = fit.predict_mean(DATA[30:].reset_index(drop=True))
    assert_allclose(fresh, by_name.predict_mean(DATA[30:], groups=False), atol=1e-6)


def changed(row, column, value, both=True):
    other = K.copy()
    other.iloc[row, column] = value
    other.iloc[column, row] = value if both else other.iloc[column, row]
    return other


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (changed(0, 1, 1.5, both=False), "not symmetric.*species0.*species1"),
        (changed(0, 1, -K.iloc[0, 0] * 2), "not positive semi-definite"),
        (changed(0, 1, np.nan), "missing"),
        (K.max(axis=None) - K, "distances"),
        (K.iloc[1:, 1:], "lacks the label 'Genus species0' of 'species'"),
        (K.rename(index=str.upper, columns=str.upper), "Name the column"),
        ({"species": K.rename(index=str.upper, columns=str.upper)}, "Did you mean 'GENUS"),
        ({"species": K.to_numpy()}, "Label it"),
        ({"taxon": K}, "no column 'taxon'"),
        ({"species": K, "a": K}, "one matrix"),
        (K.iloc[:, 2:], "square"),
        (K.iloc[[0, 0, 1], [0, 0, 1]], "repeats the label"),
        (K.rename(columns="{}.".format), "a row and no column"),
        (ROWS[1:, 1:], "39 rows, and the data have 40"),
        ("kinship.csv", "pandas"),
        (np.broadcast_to(1.0, (relatedness.MAX_LABELS + 1,) * 2), "limit of 8,000"),
    ],
)
def test_a_faulty_matrix_is_refused(covariance, message):
    with pytest.raises(bs.DataError, match=message):
        select(DATA, covariance)


def test_labels_in_two_columns_are_ambiguous():
    with pytest.raises(bs.DataError, match="several columns: 'species', 'host'"):
        select(DATA.assign(host=DATA["species"].to_numpy()[::-1]), K)
    renumbered = DATA.assign(id=DATA.index).sample(frac=1, random_state=0, ignore_index=True)
    with pytest.raises(bs.DataError, match="those of 'id' or of the index"):
        select(renumbered, pd.DataFrame(ROWS))


@pytest.mark.parametrize("groups", [K, ROWS, {"species": K}])
def test_a_matrix_as_groups_points_to_covariance(groups):
    with pytest.raises(bs.DataError, match="covariance="):
        bs.select("y ~ a", DATA, groups=groups)


@pytest.mark.parametrize(
    ("terms", "columns", "message"),
    [
        ("space(east, nord)", {}, "Did you mean 'north'"),
        ("space(east, east)", {}, "one space"),
        ("space(east) + space(north)", {}, "one space"),
        ("space(east, north, b, c)", {}, "up to 3"),
        ("space(east, north) + ar(day)", {"day": range(40)}, "space or time"),
        ("space(east, north)", {"east": 1.0, "north": [0, 1] * 20}, "3 different places"),
        ("space(east, north)", {"east": PLOTS["east"].shift()}, "missing value"),
        ("space(east, north)", {"east": [-9999, *range(39)]}, "code for a missing"),
        ("space(east, north)", {"east": "12°N"}, "must be numeric"),
        ("space(east, north)", {"y": PLOTS["east"]}, "one observation"),
        ("space(lon, lat)", {"lon": range(40), "lat": range(100, 140)}, "swapped"),
    ],
)
def test_faulty_places_are_refused(terms, columns, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select(f"y ~ a + {terms}", PLOTS.assign(**columns))


def test_too_many_places_are_refused():
    X = np.random.default_rng(0).normal(size=(places.MAX_PLACES + 1, 4))
    with pytest.raises(bs.DataError, match="limit of 4,000"):
        bs.select(X[:, 0], X[:, 1], space=X[:, 2:])


def test_coordinates_are_candidates_only_if_named_and_metres_are_never_degrees():
    fit = bs.select("y ~ . + space(east, north)", PLOTS)
    assert list(fit.inclusion.index) == TERMS
    assert "east" in bs.select("y ~ . + east + space(east, north)", PLOTS).inclusion
    projected = PLOTS.rename(columns={"east": "lon", "north": "lat"})
    assert_allclose(bs.select("y ~ . + space(lon, lat)", projected).inclusion, fit.inclusion)
