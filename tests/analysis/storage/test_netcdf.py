import datetime
import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from bayesift.analysis.storage import netcdf as storage
from bayesift.analysis.storage.netcdf import Record
from bayesift.data.curves.making import make_curves
from bayesift.data.errors import DataError
from bayesift.data.labels import index_from_dict, index_to_dict
from bayesift.data.tables.inputs import make_table


@pytest.fixture
def record():
    beta = np.random.default_rng(0).normal(size=(2, 50, 2))
    posterior = xr.Dataset(
        {"beta": (("chain", "draw", "column"), beta)},
        {"chain": [0, 1], "draw": np.arange(50), "column": ["âge", "a/b"]},
        {"exact": True, "seed": None, "sample_dims": ["chain", "draw"]},
    )
    rows = pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["site", "visit"])
    observed = xr.Dataset(
        {"y": ("row", [1.0, 2.0])}, xr.Coordinates.from_pandas_multiindex(rows, "row")
    )
    arrays = {
        "any/name": np.array([[1.5, np.nan], [-np.inf, 1e-300]]),
        "bits": np.array([2**64 - 1, 0], dtype=np.uint64),
        "mask": np.array([True, False]),
        "empty": np.empty((0, 3)),
        "scalar": np.array(3),
    }
    meta = {"g": np.float64(0.1), "n": np.int64(3), "name": "é\x00", "bound": np.inf}
    return Record("selection", meta, arrays, {"posterior": posterior, "observed_data": observed})


@pytest.fixture
def path(tmp_path, record):
    storage.write(tmp_path / "fit.nc", record)
    return tmp_path / "fit.nc"


def test_a_record_comes_back_whole(path, record):
    again = storage.read(path)
    assert (again.kind, again.meta) == (record.kind, record.meta)
    for name, array in record.arrays.items():
        assert_array_equal(again.arrays[name], array, strict=True)
    xr.testing.assert_equal(again.groups["posterior"], record.groups["posterior"])
    assert record.groups["posterior"].attrs["seed"] is None
    storage.write(path, again)
    assert storage.read(path).meta == record.meta


def test_arviz_opens_the_file(path, record):
    import arviz as az

    assert_array_equal(az.from_netcdf(path).posterior["beta"], record.groups["posterior"]["beta"])


def test_a_new_save_is_read_while_arviz_holds_the_old_one_open(path):
    import arviz as az

    held = az.from_netcdf(path)
    storage.write(path, Record("functional"))
    assert storage.read(path).kind == "functional"
    assert "posterior" in held


def test_tables_and_curves_come_back_whole(tmp_path):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.random(20), "x": rng.random(20), "g": list("ab") * 10})
    data.loc[3, "x"] = np.nan
    table = make_table("y ~ bs(x, df=4) * g", data, weights=np.arange(1, 21), dropna=True)
    curves = make_curves(rng.random((3, 4)), pd.date_range("2024-01-01", periods=4)[::-1])
    record = Record("selection")
    record.put_table(table)
    record.put_curves(curves, "rain")
    storage.write(tmp_path / "fit.nc", record)
    again = storage.read(tmp_path / "fit.nc")
    loaded = again.get_table()
    assert loaded.X.flags.f_contiguous
    assert loaded.X.flags.writeable
    assert loaded.n_dropped == 1
    for name in ("X", "y", "weights", "index"):
        assert_array_equal(getattr(loaded, name), getattr(table, name))
    assert_array_equal(loaded.design.matrix(data.dropna())[0], table.X)
    assert_array_equal(again.get_curves("rain").values, curves.values)
    assert again.get_curves("rain").descending


@pytest.mark.parametrize("step", ["to_netcdf", "replace"])
def test_a_failed_save_leaves_the_old_file(path, record, monkeypatch, step):
    before = path.read_bytes()

    def fail(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.Dataset if step == "to_netcdf" else os, step, fail)
    with pytest.raises(OSError, match="No space"):
        storage.write(path, Record("functional"))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_permissions_and_links(path, record):
    path.chmod(0o600)
    link = path.with_name("link.nc")
    link.symlink_to(path)
    storage.write(link, Record("functional"))
    assert link.is_symlink()
    assert storage.read(path).kind == "functional"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_cut_off_file_is_refused(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(DataError, match="cut off"):
        storage.read(path)


def test_a_changed_number_is_noticed(path):
    with h5py.File(path, "r+") as file:
        file["bayesift/array_0"][0, 0] = 2.5
    with pytest.raises(DataError, match="damaged"):
        storage.read(path)


def test_a_newer_file_is_refused(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesift_format"] = storage.FORMAT + 1
    with pytest.raises(DataError, match=rf"format {storage.FORMAT + 1} .* Upgrade"):
        storage.read(path)


def test_other_files_are_refused(tmp_path, record):
    record.groups["posterior"].drop_attrs().to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")
    for name in ("other.nc", "data.csv"):
        with pytest.raises(DataError, match="not a saved bayesift fit"):
            storage.read(tmp_path / name)
    with pytest.raises(DataError, match="No such file"):
        storage.read(tmp_path / "absent.nc")
    with pytest.raises(DataError, match="folder does not exist"):
        storage.write(tmp_path / "absent" / "fit.nc", record)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2, 20, 3, name="row"),
        pd.Index([2**62 + 1, 5]),
        pd.Index([0.1, np.nan]),
        pd.Index(["é", "1", None]),
        pd.Index([1, "1", (2, "b"), datetime.date(2024, 1, 1)], name=0),
        pd.Index([1, None], dtype="Int64"),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        pd.DatetimeIndex(["2024-01-01 00:00:00.000000001", None]),
        pd.to_timedelta([1, 2], unit="h"),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(list("bab"), categories=list("cba"), ordered=True),
        pd.MultiIndex.from_product(
            [["a", "b"], pd.date_range("2024", periods=2)], names=["s", None]
        ),
    ],
    ids=lambda index: str(index.dtype),
)
def test_an_index_comes_back_whole(index):
    again = index_from_dict(json.loads(json.dumps(index_to_dict(index))))
    pd.testing.assert_index_equal(again, index, exact=True)
