"""``bayesift select --responses``: which columns are the responses, and what is printed of them."""

import warnings
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from bayesift.analysis.each.result import Selections
from bayesift.cli.options import OutputForm, split_names
from bayesift.cli.output import fitting, in_options, print_csv, print_json, tell
from bayesift.cli.reader import DataFile, Dialect, read_file
from bayesift.data.errors import DataError
from bayesift.data.groupings import label_texts
from bayesift.data.source import Source, listing
from bayesift.data.tables.roles import find_row_labels
from bayesift.each_call import select_each


def take_responses(
    data: DataFile, given: list[str], label: str | None, dialect: Dialect
) -> pd.DataFrame:
    """The responses, on the data's index. Any that are columns of the data are taken out of it."""
    if len(given) == 1 and given[0] not in data.frame.columns and Path(given[0]).is_file():
        return _from_file(data, Path(given[0]), label, dialect)
    columns, names = data.frame.columns, list[str]()
    for name in split_names(given, columns):
        matched = [c for c in columns if fnmatchcase(c.casefold(), name.casefold())]
        names += matched if matched and name not in columns else [data.find(name, "--responses")]
    names = list(dict.fromkeys(names))
    data.check(names, problems=False)
    responses, data.frame = data.frame[names], data.frame.drop(columns=names)
    return responses


def _from_file(data: DataFile, path: Path, label: str | None, dialect: Dialect) -> pd.DataFrame:
    """Rows are matched by ``--id``. Without one, any labels that both files have must agree."""
    file = read_file(
        path, Dialect(encoding=dialect.encoding, missing=dialect.missing), [label or ""]
    )
    labels = [*file.labels, *find_row_labels(Source(file.frame, str(path)))]
    frame = file.frame
    if label is not None:
        labels.append(own := file.find(label, "--id"))
        ids, wanted = label_texts([frame[own]]), label_texts([data.frame[data.find(label, "--id")]])
        if len(repeated := ids[ids.duplicated()]):
            raise DataError(f"{path} has several rows for {listing(repeated.unique())}. Keep one.")
        frame = frame.set_axis(ids).reindex(wanted)
    elif len(frame) != len(data.frame) or any(
        not label_texts([frame[name]]).equals(label_texts([data.frame[name]]))
        for name in set(labels).intersection(data.frame.columns)
    ):
        raise DataError(
            f"{path} does not have the rows of {data.path} in their order. Name the column that "
            "labels them in both, with --id."
        )
    data.notes += file.notes
    return frame.drop(columns=list(set(labels))).set_axis(data.frame.index)


def explain_each(
    data: DataFile,
    Y: pd.DataFrame,
    unused: list[str],
    needed: list[str],
    options: dict[str, Any],
    scheduler: str | None,
    form: OutputForm,
) -> None:
    """Fit and print. The ``unused`` columns are left out, and the ``needed`` have other roles."""
    X = data.frame.drop(columns=unused, errors="ignore")
    data.check(name for name in X if name not in needed)
    tell(data.notes)
    # What it warns of is printed with the result.
    with fitting(scheduler), warnings.catch_warnings(action="ignore", category=UserWarning):
        result = select_each(X, Y, **options)
    _print(result, form)


def _print(result: Selections, form: OutputForm) -> None:
    """CSV has a row for each response, and a column for each term's inclusion."""
    if form is OutputForm.table:
        print(in_options(str(result), error=True))
        return
    tell([in_options(warning, error=True) for warning in result.warnings], "Warning")
    if form is OutputForm.csv:
        table = result.responses[["converged"]].join(result.inclusion.T, rsuffix=" (term)")
        print_csv(table.reset_index(allow_duplicates=True))
        return
    print_json(
        {
            "responses": result.responses.reset_index(),
            "findings": result.findings(),
            "credible_sets": result.credible_sets(),
            "inclusion": dict(result.inclusion.items()),
        }
    )
