"""``bayesift functional``."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bayesift.cli import options as shared
from bayesift.cli.options import OutputForm, columns, given, read_prior, split_names
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from bayesift.analysis.functional.fit import FunctionalFit
    from bayesift.models.functional.priors import Region

_REGION = "[CURVE=]START,END[,STRENGTH[,SIGN]]"


@shared.with_groups
def functional(
    file: shared.File,
    *,
    response: Annotated[str, Option(metavar="NAME", help="The column to explain.")],
    form: shared.Format = OutputForm.table,
    report: shared.Report = None,
    save: shared.Save = None,
    curve: shared.CurveSpecs = None,
    layout: shared.CurveLayout,
    weather: shared.Weather,
    period: Annotated[
        float | None, Option(help="Close the domain into a circle of this length, such as 365.")
    ] = None,
    preprocess: Annotated[
        list[str] | None,
        Option(
            metavar="STEP",
            help="snv, msc, derivative or second-derivative, repeatable; or auto, to choose.",
        ),
    ] = None,
    family: shared.FamilyName = None,
    order: shared.Order = None,
    variance: shared.Variance = None,
    rows: shared.RowOptions,
    covariance: shared.CovarianceFile = None,
    independent: Annotated[
        bool, Option("--independent", help="Do not group, average or correlate related rows.")
    ] = False,
    dropna: shared.Dropna = False,
    impute: shared.Impute = False,
    auxiliary: shared.Auxiliary = None,
    covariate: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column in every model. Repeatable.")
    ] = None,
    candidate: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A covariate that the data may leave out. Repeatable."),
    ] = None,
    factor: shared.Factors = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="A category whose levels may differ in effect.")
    ] = None,
    region: Annotated[
        list[str] | None,
        Option(metavar=_REGION, help="A stretch believed to matter, as 920,940,0.8,+. Repeatable."),
    ] = None,
    no_effect: Annotated[
        list[str] | None,
        Option(metavar="[CURVE=]START,END[,STRENGTH]", help="A stretch believed not to matter."),
    ] = None,
    n_intervals: Annotated[int | None, Option(help="A fixed number. Default: learnt.")] = None,
    max_half_width: Annotated[float | None, Option(help="In the units of t, or days.")] = None,
    prior: Annotated[str | None, Option(help="Such as 'NIG(a=2)' for the published one.")] = None,
    sampler: Annotated[str | None, Option(help="collapsed or gibbs. Default: collapsed.")] = None,
    sampling: shared.Sampling,
    scheduler: shared.Scheduler = None,
    reading: shared.Reading,
) -> None:
    """Find which stretches of a curve explain a response."""
    import bayesift
    from bayesift.cli import output
    from bayesift.cli.covariance import covariance_argument, covariance_column
    from bayesift.cli.curves import curve_files, gather, read_curve_files, split_times
    from bayesift.cli.reader import read_file
    from bayesift.cli.roles import (
        find_roles,
        label_names,
        order_classes,
        prepare_columns,
        row_arguments,
    )
    from bayesift.data.source import listing

    files = curve_files(curve)
    inputs = [file, *filter(None, [*files.values(), weather.weather])]
    output.check_outputs(inputs, report, save)
    if independent and rows.group:
        raise DataError("--independent and --group contradict each other. Keep one.")
    dialect = reading.dialect()
    regions = [_region(text, True, dialect.dayfirst) for text in region or ()]
    regions += [_region(text, False, dialect.dayfirst) for text in no_effect or ()]
    options = given(
        family=family,
        variance=shared.variance_from(variance, str),
        groups=False if independent else None,
        period=period,
        preprocess=split_names(preprocess) or None,
        regions=regions or None,
        n_intervals=n_intervals,
        max_half_width=max_half_width,
        prior=read_prior(prior if not prior or "(" in prior else f"{prior}()", "--prior"),
        sampler=sampler,
        **vars(sampling),
    )
    text = [
        *(factor or ()),
        *split_names(factor),
        *label_names(rows),
        *covariance_column(covariance),
    ]
    data = read_file(file, dialect, [*text, *filter(None, [layout.label, weather.site])])
    data.make_factors(columns(data, factor, "--factor"))
    response = data.find(response, "--response")
    order_classes(data, response, order)
    candidates = columns(data, candidate, "--candidate")
    helpers = columns(data, auxiliary, "--auxiliary")
    covariates = list(
        dict.fromkeys([*columns(data, covariate, "--covariate"), *candidates, *helpers])
    )
    level = [data.find(by, "--by")] if by else []
    data.check([response, *covariates, *level])
    sources = read_curve_files(files, layout, dialect)
    along, times = split_times(rows.time, [data, *sources.values()], layout.label)
    roles = row_arguments(data, rows, times) | covariance_argument(data, covariance, dialect)
    role_columns = prepare_columns(data, find_roles(data, roles), dialect.dayfirst)
    scalars = [response, *covariates, *level, *role_columns]
    if weather.weather:
        from bayesift.cli.weather import gather_weather

        curves, table, unused = gather_weather(data, weather, sources, scalars, layout, dialect)
    else:
        curves, table, unused = gather(data, sources, scalars, layout, along, dialect.dayfirst)
    if unused:
        data.notes.append(f"Not used: {listing(unused)}. To use a column, pass --covariate.")
    output.tell(data.notes)
    if times:
        # Given by name, a time in numbers would be a covariate too.
        time = data.spelled(times[0])
        roles["time"] = (table[time], roles["time"][1]) if rows.series else table[time]
        role_columns.remove(time)
    if both := [name for name in role_columns if name in covariates]:
        raise DataError(
            f"{both[0]!r} is both a covariate and a grouping, coordinate, offset or trials. Choose."
        )
    with output.fitting(scheduler):
        fit = bayesift.functional(
            curves.get("", curves),
            table[response],
            covariates=table[[*covariates, *role_columns]],
            select=candidates or False,
            by=table[level[0]] if level else None,
            dropna=dropna,
            impute=impute,
            auxiliary=helpers,
            **roles,
            **options,
        )
    output.write_outputs(fit, report, save)
    _print(fit, form)


def _region(text: str, matters: bool, dayfirst: bool | None) -> "Region":
    from bayesift.data.points import is_point, parse_points
    from bayesift.models.functional.priors import Region

    option = "--region" if matters else "--no-effect"
    curve, _, rest = text.rpartition("=")
    fields = [field.strip() for field in rest.split(",")]
    wrong = DataError(f"{option} takes {_REGION}, such as 920,940,0.8, and not {text!r}.")
    if not 2 <= len(fields) <= 4:
        raise wrong
    try:
        strength = [float(field) for field in fields[2:3]]
    except ValueError:
        raise wrong from None
    ends: list[Any] = fields[:2]
    # The grid reads names, such as months, itself.
    if all(map(is_point, ends)):
        ends = list(parse_points(ends, f"The ends of {option}", dayfirst, kind="numbers"))
    belief: list[Any] = [*ends, *strength, *fields[3:]]
    return Region(*belief, matters=matters, curve=curve or None)


def _stacked(fit: "FunctionalFit", part: str, **options: bool) -> "pd.DataFrame":
    """A table of the fit for every curve and level, in one table."""
    import pandas as pd

    tables = []
    for name in fit.curve_names:
        for level in fit.levels or [None]:
            if part == "effect":
                table = fit.effect(name=name, by=level).to_frame().T.infer_objects()
            else:
                # A window's level is its probability.
                which = {"by" if "windows" in part else "level": level}
                table = getattr(fit, part)(name, **which, **options)
            table = table.rename_axis("t").reset_index() if part == "coefficient" else table.copy()
            if fit.levels:
                table.insert(0, "level", level)
            if len(fit.curve_names) > 1:
                table.insert(0, "curve", name)
            tables.append(table)
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def _print(fit: "FunctionalFit", form: OutputForm) -> None:
    from bayesift.cli.output import about, in_options, print_csv, print_json, tell

    if form is OutputForm.table:
        print(in_options(str(fit)))
        return
    tell(fit.warnings, "Warning")
    tell([*fit._variance_sentences(), *fit.notes])
    if form is OutputForm.csv:
        print_csv(_stacked(fit, "coefficient"))
        return
    result = {
        "windows": _stacked(fit, "windows"),
        "windows_per_sd": _stacked(fit, "windows", per_sd=True),
        "whole_curve": _stacked(fit, "effect"),
        "likeliest": _stacked(fit, "likeliest_windows"),
        "response": fit.y.name,
        **about(fit),
        "n_dropped": fit.n_dropped,
        "probability_no_effect": fit.probability_no_effect,
        "relevance": fit.relevance,
        "regions": fit.regions(),
        "intervals": _stacked(fit, "intervals"),
        "summary": fit.summary().rename_axis("name").reset_index(),
        "coefficient": _stacked(fit, "coefficient"),
    }
    if fit.data.rows.groups:
        result["group_effects"] = fit.group_effects().reset_index(allow_duplicates=True)
    print_json(result)
