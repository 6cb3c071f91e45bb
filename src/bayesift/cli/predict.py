"""``bayesift predict``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayesift.cli import options as shared
from bayesift.cli.options import Form, Layout, given
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from bayesift.cli.reader import Dialect


@shared.with_groups
def predict(
    saved: Annotated[Path, Argument(metavar="FIT", help="A fit written by --save or fit.save.")],
    file: shared.File,
    *,
    form: shared.Format = Form.table,
    ci_prob: Annotated[float, Option(help="The probability of each interval.")] = 0.95,
    target: Annotated[
        str | None, Option(help="An interval for a new observation (default), or for the mean.")
    ] = None,
    estimator: Annotated[
        str | None, Option(help="For a selection: average (default), best or median.")
    ] = None,
    curve: shared.CurveSpecs = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="The column of levels. Default: as in the fit.")
    ] = None,
    layout: Layout,
    reading: shared.Reading,
) -> None:
    """Predict the rows of a file from a saved fit."""
    from bayesift.cli import output as cli_output
    from bayesift.loading import load

    dialect = reading.dialect()
    options = given(ci_prob=ci_prob, target=target, estimator=estimator)
    fit = load(saved)
    if hasattr(fit, "curve_names"):
        if estimator is not None:
            raise DataError(f"--estimator is for selections, and {saved} holds a fit of curves.")
        result = _curves(fit, file, dialect, layout, curve, by, options)
    elif curve or by or layout != Layout(layout.label):
        raise DataError(f"{saved} holds a selection. Leave out the options for curves.")
    else:
        result = _selection(fit, file, dialect, layout.label, options)
    cli_output.tell(fit.warnings, "Warning")
    if form is Form.table:
        print(result.rename(index=lambda row: cli_output.printable(str(row))).to_string())
        return
    result = result.reset_index(drop=layout.label is None, allow_duplicates=True)
    if form is Form.csv:
        cli_output.print_csv(result)
    else:
        cli_output.print_json({"ci_prob": ci_prob, "predictions": result})


def _selection(
    fit: Any, file: Path, dialect: "Dialect", label: str | None, options: dict[str, Any]
) -> "pd.DataFrame":
    from bayesift.cli.output import tell
    from bayesift.cli.reader import read_file

    design = fit.table.design
    data = read_file(file, dialect, [*design.text_inputs, *filter(None, [label])])
    ids = data.frame[data.find(label, "--id")] if label else None
    names = list(design.inputs)
    if weights := fit.table.weights_name:
        names += [weights] if data.spelled(weights) in data.frame.columns else []
    found = {name: data.find(name, "For this fit") for name in names}
    data.check(found.values())
    tell(data.notes)
    result = fit.predict(data.frame[list(found.values())].set_axis(list(found), axis=1), **options)
    return result if ids is None else result.set_axis(ids)


def _curves(
    fit: Any,
    file: Path,
    dialect: "Dialect",
    layout: Layout,
    specs: list[str] | None,
    by: str | None,
    options: dict[str, Any],
) -> "pd.DataFrame":
    from bayesift.cli.curves import curve_files, gather
    from bayesift.cli.output import tell
    from bayesift.cli.reader import read_file
    from bayesift.data.source import listing

    design, groups = fit.data.design, fit.data.by
    by = by or (groups.label if groups else None)
    text = [*(design.text_inputs if design else ()), *filter(None, [layout.label])]
    if by and all(isinstance(level, str) for level in fit.levels):
        text.append(by)
    data = read_file(file, dialect, text)
    files = curve_files(specs)
    headers = [name.casefold() for name in data.frame.columns]
    if len(fit.curve_names) > 1:
        if unknown := [name for name in files if name not in fit.curve_names]:
            raise DataError(
                f"--curve: the fit has no curve {listing(unknown)}. It has "
                f"{listing(fit.curve_names)}."
            )
        files = {name: files.get(name) for name in fit.curve_names}
    elif len(files) > 1:
        raise DataError("The fit has one curve, so give --curve once at most.")
    elif not files:
        name = fit.curve_names[0]
        named = [header for header in headers if header.startswith(name.casefold())]
        files = {name: None} if len(named) > 1 or (layout.time and named) else {}
    found = {name: data.find(name, "For this fit") for name in (design.inputs if design else ())}
    group = [data.find(by, "--by")] if by else []
    # The response may be there too, and is no part of a curve.
    known = [name for name in data.frame.columns if name.casefold() == str(fit.y.name).casefold()]
    data.frame = data.frame.drop(columns=[n for n in known if n not in (*found.values(), *group)])
    curves, rows, _ = gather(data, files, [*found.values(), *group], layout, dialect)
    if len(fit.curve_names) == 1:
        curves = {fit.curve_names[0]: next(iter(curves.values()))}
    tell(data.notes)
    aligned = {name: fit.curves[name].align(new) for name, new in curves.items()}
    tell(note for new in aligned.values() for note in new.notes)
    result = fit.predict(
        aligned,
        covariates=rows[list(found.values())].set_axis(list(found), axis=1) if found else None,
        by=rows[group[0]] if group else None,
        **options,
    )
    return result.rename_axis(rows.index.name)
