"""One NetCDF file for a fit: ArviZ's groups, and a group of our own."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from bayesift.data.errors import DataError
from bayesift.data.record import FORMAT, Record

if TYPE_CHECKING:
    import xarray as xr

_GROUP = "bayesift"
_META = "meta_json"
_HDF5 = b"\x89HDF\r\n\x1a\n"


def check_destination(path: str | os.PathLike[str]) -> Path:
    """The file that a write to ``path`` would replace, if one can be written there."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write to {path}: it is not a file. Give a file name.")
    if not target.parent.is_dir():
        raise DataError(f"Cannot write to {path}: its folder does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise DataError(f"Cannot write to {path}: permission denied. Choose another place.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft to write, which takes the place of ``path`` only once it is complete."""
    target = check_destination(path)
    # A rename within one folder is atomic.
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as stream:
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], record: Record) -> None:
    """Write a record. Whatever goes wrong, a file already at ``path`` stays whole."""
    import xarray as xr

    groups = {name: _storable(dataset) for name, dataset in record.groups.items()}
    groups[_GROUP] = _own_group(record)
    root = xr.Dataset(
        attrs={
            "bayesift_format": FORMAT,
            "bayesift_kind": record.kind,
            "bayesift_version": version("bayesift"),
        }
    )
    with replacing(path) as draft:
        root.to_netcdf(draft, engine="h5netcdf")
        for name, dataset in groups.items():
            encoding = {key: _encoding(array) for key, array in dataset.data_vars.items()}
            dataset.to_netcdf(draft, mode="a", group=name, engine="h5netcdf", encoding=encoding)


def read(path: str | os.PathLike[str]) -> Record:
    """Read a whole record into memory and close the file."""
    try:
        stream = Path(path).expanduser().open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    # xarray remembers open files by path, and would serve one that a later save has replaced.
    with stream:
        return _read(stream, path)


def _read(stream: BinaryIO, path: str | os.PathLike[str]) -> Record:
    import h5py
    import xarray as xr

    foreign = DataError(f"{path} is not a saved bayesift fit. Pass a file that fit.save wrote.")
    if not _HDF5.startswith(stream.read(len(_HDF5))):
        raise foreign
    try:
        with h5py.File(stream, "r") as file:
            attrs, names = dict(file.attrs), list(file)
        if "bayesift_format" not in attrs:
            raise foreign
        if (found := int(np.asarray(attrs["bayesift_format"]).item())) > FORMAT:
            raise DataError(
                f"{path} was saved in format {found} by a newer bayesift, and this one reads up "
                f"to format {FORMAT}. Upgrade bayesift."
            )
        groups = {}
        for name in names:
            stream.seek(0)
            groups[name] = xr.load_dataset(stream, group=name, engine="h5netcdf")
        own = groups.pop(_GROUP)
        stored = json.loads(own[_META].to_numpy().tobytes())
        arrays = {name: own[f"array_{i}"].to_numpy() for i, name in enumerate(stored["arrays"])}
        if [_checksum(array) for array in arrays.values()] != stored["checksums"]:
            raise ValueError("an array differs from its checksum")
        return Record(stored["kind"], stored["meta"], arrays, groups, found)
    except DataError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise damaged(path, error) from error


def damaged(path: str | os.PathLike[str], error: Exception) -> DataError:
    """The error for a file that began as a saved fit."""
    return DataError(
        f"{path} is cut off or damaged ({error}). Copy it again, or save the fit anew."
    )


def _own_group(record: Record) -> "xr.Dataset":
    import xarray as xr

    arrays = [np.asarray(array) for array in record.arrays.values()]
    for name, array in zip(record.arrays, arrays, strict=True):
        if array.dtype.kind not in "biuf":
            raise TypeError(f"Array {name!r} has dtype {array.dtype}: put text in meta.")
    stored = {
        "kind": record.kind,
        "meta": record.meta,
        "arrays": list(record.arrays),
        "checksums": [_checksum(array) for array in arrays],
    }
    text = json.dumps(stored, default=lambda value: value.tolist())
    variables = {f"array_{i}": array for i, array in enumerate(arrays)}
    variables[_META] = np.frombuffer(text.encode(), dtype=np.uint8)
    return xr.Dataset(
        {
            name: ([f"{name}_dim_{axis}" for axis in range(array.ndim)], array)
            for name, array in variables.items()
        }
    )


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)


def _encoding(array: "xr.DataArray") -> dict[str, bool | int]:
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        return {}
    # Indicators and coefficients that are mostly zero shrink many times over; measurements do not.
    sparse = array.dtype.kind != "f" or 2 * np.count_nonzero(array.to_numpy()) < array.size
    return {"fletcher32": True, **({"zlib": True, "complevel": 1} if sparse else {})}


def _storable(dataset: "xr.Dataset") -> "xr.Dataset":
    """The same group, with what NetCDF has no type for written as text."""
    import pandas as pd

    dataset = dataset.drop_encoding()
    for name, index in list(dataset.indexes.items()):
        if name not in dataset.dims:
            continue
        if isinstance(index, pd.DatetimeIndex):
            dataset = dataset.assign_coords({name: index.tz_convert(None) if index.tz else index})
        elif not (isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufm"):
            labels = np.array([str(label) for label in index], dtype=object)
            levels = list(index.names) if isinstance(index, pd.MultiIndex) else []
            dataset = dataset.drop_vars([name, *levels]).assign_coords({name: labels})
    dataset.attrs = {key: _attribute(value) for key, value in dataset.attrs.items()}
    return dataset


def _attribute(value: object) -> object:
    if isinstance(value, bool | np.bool_):
        return int(value)
    plain = str | int | float | np.number
    items = value if isinstance(value, list | tuple | np.ndarray) and len(value) else [value]
    return value if all(isinstance(item, plain) for item in items) else str(value)
