"""What the commands print and write."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from bayesift.analysis.storage.netcdf import check_destination, replacing
from bayesift.data.errors import DataError


def tell(sentences: Iterable[str], prefix: str = "Note") -> None:
    """Print remarks on standard error, apart from the results."""
    for sentence in sentences:
        print(f"{prefix}: {printable(sentence)}", file=sys.stderr)


@contextmanager
def fitting() -> Iterator[None]:
    """Keep progress off standard output. A fit's warnings are printed with it, not raised too."""
    from bayesift.analysis.diagnostics import ConvergenceWarning

    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def check_outputs(inputs: Iterable[Path], report: Path | None, save: Path | None) -> None:
    """Refuse, before any long work, to write where it would fail or destroy something."""
    taken = {path.resolve() for path in inputs}
    for option, path in (("--report", report), ("--save", save)):
        if path is not None:
            if (target := check_destination(path)) in taken:
                raise DataError(f"{option} would overwrite {path}, which is in use. Rename it.")
            taken.add(target)


def write_outputs(fit: Any, report: Path | None, save: Path | None) -> None:
    """Save the fit and its report, where asked."""
    if save is not None:
        fit.save(save)
    if report is not None:
        from bayesift.analysis.report import report as page

        with replacing(report) as draft:
            draft.write_text(page(fit), encoding="utf-8")


def print_csv(table: pd.DataFrame) -> None:
    """Print a table without its index. A spreadsheet will take none of its text for a formula."""

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return printable(f"'{cell}" if cell.lstrip()[:1] in ("=", "+", "-", "@") else cell)

    table = table.rename(columns=inert)
    for j, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(j, table.iloc[:, j].map(inert))
    table.to_csv(sys.stdout, index=False, lineterminator="\n")


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which what is undefined is null. A table is a list of rows."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False, default=str))


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
