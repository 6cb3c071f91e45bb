"""``--covariance``: the matrix in a file, and the column of the data that holds its labels."""

from pathlib import Path
from typing import Any

import pandas as pd

from bayesift.cli.cells import is_number
from bayesift.cli.reader import PARQUET, DataFile, Dialect, read_file
from bayesift.cli.roles import find_roles
from bayesift.data.errors import DataError
from bayesift.data.source import listing

# Text takes about seven times its size to read.
_MOST_BYTES = 400_000_000


def covariance_column(option: str | None) -> list[str]:
    """The column that ``NAME=FILE`` names, if the option has that form."""
    name, equals, _ = (option or "").partition("=")
    return [name] if equals and not Path(str(option)).exists() else []


def covariance_argument(data: DataFile, option: str | None, dialect: Dialect) -> dict[str, Any]:
    """The library's argument, if the option was given. A file's rows are matched only by label."""
    if option is None:
        return {}
    named = covariance_column(option)
    matrix = _read_matrix(Path(option.partition("=")[2] if named else option), dialect)
    found = [data.find(name, "--covariance") for name in named]
    if not (found := found or find_roles(data, {"covariance": matrix}).columns_in("covariance")):
        raise DataError(
            f"--covariance: no column of {data.path} is known to hold the matrix's labels, "
            f"{listing(matrix.columns)}. Name it, as in --covariance species={option}."
        )
    return {"covariance": {found[0]: matrix}}


def _read_matrix(path: Path, dialect: Dialect) -> pd.DataFrame:
    """The options that describe the layout of the data's file are not about this one."""
    if path.is_file() and path.suffix.lower() not in PARQUET and path.stat().st_size > _MOST_BYTES:
        raise DataError(
            f"--covariance: {path} is past the limit of {_MOST_BYTES / 1e6:.0f} MB for a matrix in "
            "text. Save it as Parquet."
        )
    dialect = Dialect(encoding=dialect.encoding)
    file = read_file(path, dialect)
    frame = file.frame
    unlabelled = all(map(is_number, frame.columns)) and not frame.columns.str.isdecimal().all()
    if unlabelled or frame.shape[1] - len(frame) not in (0, 1):
        raise DataError(
            f"--covariance: {path} must hold a square matrix, with its labels in the first line "
            f"and the first column. It has {len(frame):,} rows under {listing(frame.columns)}."
        )
    if frame.shape[1] == len(frame):
        file.check(frame.columns)
        return frame.set_axis(frame.columns)
    first, *labels = frame.columns
    file.check(labels)
    if frame[first].dtype.kind in "if":  # The label 007 must stay as the header has it.
        frame = read_file(path, dialect, [first]).frame
    return frame.set_index(first)
