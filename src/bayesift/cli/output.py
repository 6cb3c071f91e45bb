"""What the commands print and write."""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bayesift.analysis.display.printed import printable
from bayesift.analysis.storage.netcdf import check_destination, replacing
from bayesift.data.arguments import Json
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.analysis.selection.fit import SelectionFit

# The library names the way out in Python. These are the same ways on the command line.
_ADVICE = {
    r"\bgroups=False\b": "--independent",
    r"""\b(variance|exposure|scale)=["']([^"']+)["']""": r"--\1 \2",
    r"\badjust=(?=\s)": "--adjust",
    r"label the rows with their years": "name the column of years with --id",
    r"""\bfamily=["']([\w-]+)["']""": r"--family \1",
    r"""\b(group|time)s?=["']([^"']+)["']""": r"--\1 \2",
    r"\bspace=\('([^']+)', '([^']+)'\)": r"--space \1,\2",
}
_REMEDIES = _ADVICE | {
    r"replace (\S+) with NaN": r"pass --missing \1",
    r"put the call inside `with bayesift\.real_values\((\S+)\):`": r"pass --real \1",
    r"as pd\.Categorical.*?formula\.": "as --order low,middle,high.",
    r"\b(dropna|impute)=True": r"--\1",
    r"[Pp]ass bayesift\.recorded\(curves\)": "pass --interpolate",
    r"In bayesift\.recorded, ends=": "ends=",
    r"use fit\.forecast": "use --partial",
    r"bayesift\.weather_before": "--weather",
    r"time=\(year, site\)": "--time year --series site",
    r"covariance=\{'([^']+)': matrix\}": r"--covariance \1=FILE",
    r"groups=year": "--group year",
    r"date=\('date', 'year'\)": "--date date,year",
    r"until='20 May'": "--until '20 May'",
    r"Leave it out(, or make it the index)?\.": "Leave it out, with --drop or in the formula.",
    r"\b(ends|method|heredity|sampler)='(\w+)'": r"--\1 \2",
    r"\b(trials|offset|site|period|event|entry|strata|auxiliary)=(?=[ ,.]|$)": r"--\1",
    r"\b(space|covariance)=(?=[ ,.]|$)": r"--\1",
    r"\bmax_(size|gap)\b(?!')": r"--max-\1",
}


def in_options(text: str, error: bool = False) -> str:
    """Reword a summary, a note or an error, so that its advice names options, not arguments."""
    for python, option in (_REMEDIES if error else _ADVICE).items():
        text = re.sub(python, option, text)
    return text


def tell(sentences: Iterable[str], prefix: str = "Note") -> None:
    """Print remarks on standard error, apart from the results."""
    for sentence in sentences:
        print(f"{prefix}: {printable(in_options(sentence))}", file=sys.stderr)


@contextmanager
def fitting(scheduler: str | None) -> Iterator[None]:
    """Keep progress off standard output. A fit's warnings are printed with it, not raised too."""
    from bayesift.inference.cluster import on_cluster
    from bayesift.inference.convergence import ConvergenceWarning

    with redirect_stdout(sys.stderr), warnings.catch_warnings(), on_cluster(scheduler):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


@contextmanager
def telling_warnings() -> Iterator[None]:
    """Print the library's warnings as sentences, without the file and line that raised them."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        yield
    tell(dict.fromkeys(str(warning.message) for warning in raised), "Warning")


def check_outputs(inputs: Iterable[Path], report: Path | None, save: Path | None) -> None:
    """Refuse, before any long work, to write where it would fail or destroy something."""
    taken = {path.resolve() for path in inputs}
    for option, path in (("--report", report), ("--save", save)):
        if path is not None:
            if (target := check_destination(path)) in taken:
                raise DataError(f"{option} would overwrite {path}, which is in use. Rename it.")
            taken.add(target)


def write_outputs(
    fit: "SelectionFit | FunctionalFit", report: Path | None, save: Path | None
) -> None:
    """Save the fit and its report, where asked."""
    if save is not None:
        fit.save(save)
    if report is not None:
        from bayesift.analysis.report import report as page

        with replacing(report) as draft:
            draft.write_text(page(fit), encoding="utf-8")


def about(fit: "SelectionFit | FunctionalFit") -> Json:
    """The fields that the JSON of both kinds of fit has: family, rows, convergence, remarks."""
    classes = fit.classes or ()
    coding = {"event": classes[1]} if len(classes) == 2 else {"classes": classes} if classes else {}
    return {
        "family": fit.family,
        **coding,
        "variance": fit.variance,
        "n_obs": fit.n_obs,
        "converged": fit.converged,
        "warnings": list(map(in_options, fit.warnings)),
        "notes": list(map(in_options, fit.notes)),
    }


def print_csv(table: pd.DataFrame) -> None:
    """Print a table without its index. A spreadsheet will take none of its text for a formula."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return printable(f"'{cell}" if cell.lstrip()[:1] in ("=", "+", "-", "@") else cell)

    table = table.rename(columns=inert)
    for j, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(j, table.iloc[:, j].map(inert))
    table.to_csv(sys.stdout, index=False, lineterminator="\n")


def print_json(result: Mapping[str, object]) -> None:
    """Print strict JSON, in which what is undefined is null. A table is a list of rows."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False, default=str))


def _plain(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
