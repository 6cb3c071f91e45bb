"""Reading a saved fit."""

import os
from typing import TYPE_CHECKING

from bayesift.analysis.storage import netcdf
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.analysis.selection.fit import SelectionFit


def load(path: str | os.PathLike[str]) -> "SelectionFit | FunctionalFit":
    """Read a fit that ``fit.save`` wrote. It summarises, plots and predicts as before.

    The file holds only data, and nothing in it is run.

    Parameters
    ----------
    path : str or path-like
        A file saved by this version of bayesift, or by any earlier one.

    Returns
    -------
    SelectionFit or FunctionalFit

    Raises
    ------
    DataError
        If the file is missing, cut off, not a saved fit, or in a newer format.
    """
    record = netcdf.read(path)
    try:
        if record.kind == "selection":
            from bayesift.analysis.selection.fit import SelectionFit

            return SelectionFit._from_record(record)
        if record.kind == "functional":
            from bayesift.analysis.functional.fit import FunctionalFit

            return FunctionalFit._from_record(record)
    except DataError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise netcdf.damaged(path, error) from error
    raise DataError(
        f"{path} holds a fit of kind {record.kind!r}, from a newer bayesift. Upgrade bayesift."
    )
