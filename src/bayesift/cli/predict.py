"""``bayesift predict``."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayesift.cli import options as shared
from bayesift.cli.options import CurveLayout, OutputForm, RowOptions, Weather, given
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.analysis.selection.fit import SelectionFit
    from bayesift.cli.reader import DataFile, Dialect
    from bayesift.data.rows import Rows


@shared.with_groups
def predict(
    saved: Annotated[Path, Argument(metavar="FIT", help="A fit written by --save or fit.save.")],
    file: shared.File,
    *,
    form: shared.Format = OutputForm.table,
    ci_prob: Annotated[float, Option(help="The probability of each interval.")] = 0.95,
    target: Annotated[
        str | None, Option(help="An interval for a new observation (default), or for the mean.")
    ] = None,
    scale: Annotated[
        str | None, Option(help="response (default), link, or original to undo a log(y).")
    ] = None,
    times: Annotated[
        str | None,
        Option(metavar="TIMES", help="Give a Cox fit's survival at these times, as 365,730."),
    ] = None,
    rows: RowOptions,
    new_groups: Annotated[
        bool, Option("--new-groups", help="Predict as if no row's group had been seen.")
    ] = False,
    estimator: Annotated[
        str | None, Option(help="For a selection: average (default), best, median or predictive.")
    ] = None,
    curve: shared.CurveSpecs = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="The column of levels. Default: as in the fit.")
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Forecast from curves that are known only in part.")
    ] = False,
    layout: CurveLayout,
    weather: Annotated[
        Path | None, Option(metavar="FILE", help="Daily weather, if the fit was made from such.")
    ] = None,
    reading: shared.Reading,
) -> None:
    """Predict the rows of a file from a saved fit."""
    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.cli import output
    from bayesift.loading import load

    dialect = reading.dialect()
    if new_groups and rows.group:
        raise DataError("--new-groups and --group contradict each other. Keep one.")
    options = given(ci_prob=ci_prob, target=target, scale=scale, estimator=estimator)
    options |= {"groups": False} if new_groups else {}
    if rows.event or rows.entry:
        raise DataError("--event and --entry describe a response, which new rows do not need.")
    if times is not None and (target or scale or estimator or partial):
        raise DataError("--times takes no --target, --scale, --estimator or --partial.")
    if rows.strata and times is None:
        raise DataError("Only survival depends on the stratum. Add --times, or drop --strata.")
    fit = load(saved)
    request = _Request(file, dialect, layout, rows, options, times)
    with output.telling_warnings():
        if isinstance(fit, FunctionalFit):
            if estimator is not None:
                raise DataError(f"--estimator is for selections, and {saved} is a fit of curves.")
            result = _curves(fit, request, curve, by, weather, partial)
        elif curve or by or weather or partial or layout != CurveLayout(layout.label):
            raise DataError(f"{saved} holds a selection. Leave out the options for curves.")
        else:
            result = _selection(fit, request)
    output.tell(fit.warnings, "Warning")
    if form is OutputForm.table:
        print(result.rename(index=lambda row: output.printable(str(row))).to_string())
        return
    result = result.reset_index(drop=layout.label is None, allow_duplicates=True)
    if form is OutputForm.csv:
        output.print_csv(result)
    else:
        output.print_json({"ci_prob": ci_prob, "predictions": result})


@dataclass(frozen=True)
class _Request:
    """The file of new rows, how to read it, and the arguments for ``predict``."""

    file: Path
    dialect: "Dialect"
    layout: CurveLayout
    rows: RowOptions
    options: dict[str, Any]
    times: str | None

    def answer(
        self, fit: "SelectionFit | FunctionalFit", new: Any, index: "pd.Index", **options: Any
    ) -> "pd.DataFrame":
        """Predictions on ``index``, with ordered classes' probabilities; or survival curves."""
        import pandas as pd

        if self.times is not None:
            at = pd.to_numeric(pd.Series(self.times.split(",")), errors="coerce")
            curves = fit.predict_survival(new, at, **options).reset_index("time")
            return curves.set_axis(index.repeat(len(at)))
        result = fit.predict(new, **options)
        if fit.family == "ordinal" and not {"estimator", "scale"} & options.keys():
            rows = {k: v for k, v in options.items() if k not in ("ci_prob", "target")}
            chances = fit.predict_proba(new, **rows).rename(columns="P({})".format)
            result = pd.concat([result, chances.set_axis(result.index)], axis=1)
        return result.set_axis(index)

    def read(self, fitted: "Rows", text: Iterable[str | None]) -> "DataFile":
        """Read the file, with the labels that the fit knew as text kept as text."""
        from bayesift.cli.output import tell
        from bayesift.cli.reader import read_file
        from bayesift.cli.roles import label_names

        labels = [*fitted.text_columns, *label_names(self.rows), self.layout.label, *text]
        data = read_file(self.file, self.dialect, list(filter(None, labels)), keep_empty=True)
        tell(data.notes)
        return data

    def roles(
        self, data: "DataFile", fitted: "Rows", times: Sequence[str]
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """All the arguments, and the file's column for each name that they or the fit look for."""
        from bayesift.cli.roles import find_roles, prepare_columns, row_arguments

        arguments = row_arguments(data, self.rows, times)
        used = prepare_columns(data, find_roles(data, arguments), self.dialect.dayfirst)
        for labels in ("groups", "strata"):
            if len(arguments.get(labels, ())) == 1:
                (arguments[labels],) = arguments[labels]
        found = {name: data.spelled(name) for name in (*fitted.columns, *used)}
        found = {name: column for name, column in found.items() if column in data.frame.columns}
        data.check(found.values())
        if fitted.time and fitted.time.name in found:
            data.make_dates(found[fitted.time.name], self.dialect.dayfirst)
        return self.options | arguments, found


def _selection(fit: "SelectionFit", request: _Request) -> "pd.DataFrame":
    import pandas as pd

    design, label = fit.table.design, request.layout.label
    data = request.read(fit.table.rows, design.text_inputs)
    ids = data.frame[data.find(label, "--id")] if label else None
    options, found = request.roles(data, fit.table.rows, request.rows.time or ())
    names = list(design.inputs)
    if weights := fit.table.weights_name:
        names += [weights] if data.spelled(weights) in data.frame.columns else []
    names += _helpers(fit.table.rows, data)
    found |= {name: data.find(name, "For this fit") for name in names}
    data.check(found.values())
    new = data.frame[list(found.values())].set_axis(list(found), axis=1)
    return request.answer(fit, new, new.index if ids is None else pd.Index(ids), **options)


def _helpers(fitted: "Rows", data: "DataFile") -> list[str]:
    """The columns of the file from which the fit can impute."""
    names = fitted.gaps.names if fitted.gaps else ()
    return [name for name in names if data.spelled(name) in data.frame.columns]


def _curves(
    fit: "FunctionalFit",
    request: _Request,
    specs: list[str] | None,
    by: str | None,
    weather: Path | None,
    partial: bool,
) -> "pd.DataFrame":
    from bayesift.cli.curves import gather, read_curve_files, split_times
    from bayesift.cli.output import tell
    from bayesift.cli.weather import gather_weather
    from bayesift.data.curves.matching import only_ids

    design, layout, dialect = fit.data.design, request.layout, request.dialect
    origin = fit.curves[fit.curve_names[0]].origin
    if bool(origin) != bool(weather) or (weather and specs):
        raise DataError(
            "The fit was made from daily weather. Give that with --weather, and no --curve."
            if origin
            else "The fit was not made from daily weather. Leave --weather out."
        )
    by = by or (fit.data.by.label if fit.data.by else None)
    text = [*(design.text_inputs if design else ()), origin["site"] if origin else None]
    textual = all(isinstance(level, str) for level in fit.levels)
    data = request.read(fit.data.rows, [*text, by if textual else None])
    files = {} if weather else _files(fit, data, specs, bool(request.rows.time))
    sources = read_curve_files(files, layout, dialect)
    along, times = split_times(request.rows.time, [data, *sources.values()], layout.label)
    options, found = request.roles(data, fit.data.rows, times)
    names = [*(design.inputs if design else ()), *_helpers(fit.data.rows, data)]
    found |= {name: data.find(name, "For this fit") for name in names}
    level = [data.find(by, "--by")] if by else []
    scalars = [*found.values(), *level]
    data.check(scalars)
    # The response may be there too, and is no part of a curve.
    known = [name for name in data.frame.columns if name.casefold() == str(fit.y.name).casefold()]
    data.frame = data.frame.drop(columns=[name for name in known if name not in scalars])
    curves = {}
    if weather:
        for name, fitted in fit.curves.items():
            call = fitted.origin or {}
            asked = {k: call[k] for k in ("date", "site", "days", "until")}
            asked |= {k: [repr(call[k])] for k in ("above", "below") if k in call}
            study = Weather(weather, **asked)
            gap = call["max_gap"] if layout.max_gap is None else layout.max_gap
            column, own = {call["value"]: None}, replace(layout, max_gap=gap)
            made, rows, _ = gather_weather(data, study, column, scalars, own, dialect)
            (curves[name],) = made.values()
    else:
        made, rows, _ = gather(data, sources, scalars, layout, along, dialect.dayfirst)
        for name, new in zip(fit.curve_names, made.values(), strict=True):
            curves[name] = only_ids(new, rows.index)
    aligned = {name: fit.curves[name].align(new, partial=partial) for name, new in curves.items()}
    tell(note for new in aligned.values() for note in new.notes)
    options["covariates"] = rows[list(found.values())].set_axis(list(found), axis=1)
    options["by"] = rows[level[0]] if level else None
    if partial:
        return fit.forecast(aligned, **options).rename_axis(rows.index.name)
    return request.answer(fit, aligned, rows.index, **options)


def _files(
    fit: "FunctionalFit", data: "DataFile", specs: list[str] | None, timed: bool
) -> dict[str, Path | None]:
    """Where each curve of the fit is, in the fit's order."""
    from bayesift.cli.curves import curve_files
    from bayesift.data.source import listing

    files, names = curve_files(specs), fit.curve_names
    if len(names) > 1:
        if unknown := [name for name in files if name not in names]:
            raise DataError(
                f"--curve: the fit has no curve {listing(unknown)}. It has {listing(names)}."
            )
        return {name: files.get(name) for name in names}
    if len(files) > 1:
        raise DataError("The fit has one curve, so give --curve once at most.")
    named = [c for c in data.frame.columns if c.casefold().startswith(names[0].casefold())]
    return files or ({names[0]: None} if len(named) > 1 or (timed and named) else {})
