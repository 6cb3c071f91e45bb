"""``bayesift functional``."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bayesift.cli import options as shared
from bayesift.cli.options import Form, Layout, columns, given, read_prior, split_names
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from bayesift.analysis.functional.fit import FunctionalFit

_REGION = "[CURVE=]START,END[,STRENGTH[,SIGN]]"


@shared.with_groups
def functional(
    file: shared.File,
    *,
    response: Annotated[str, Option(metavar="NAME", help="The column to explain.")],
    form: shared.Format = Form.table,
    report: shared.Report = None,
    save: shared.Save = None,
    curve: shared.CurveSpecs = None,
    layout: Layout,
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
    reading: shared.Reading,
) -> None:
    """Find which stretches of a curve explain a response."""
    import bayesift
    from bayesift.cli import output as cli_output
    from bayesift.cli.curves import curve_files, gather
    from bayesift.cli.reader import read_file
    from bayesift.data.source import listing

    files = curve_files(curve)
    cli_output.check_outputs([file, *filter(None, files.values())], report, save)
    regions = [_region(text, True, layout) for text in region or ()]
    regions += [_region(text, False, layout) for text in no_effect or ()]
    options = given(
        regions=regions or None,
        n_intervals=n_intervals,
        max_half_width=max_half_width,
        prior=read_prior(prior if not prior or "(" in prior else f"{prior}()", "--prior"),
        sampler=sampler,
        **vars(sampling),
    )
    dialect = reading.dialect()
    text = [*(factor or ()), *split_names(factor), *filter(None, [layout.label])]
    data = read_file(file, dialect, text)
    data.make_factors(columns(data, factor, "--factor"))
    response = data.find(response, "--response")
    candidates = columns(data, candidate, "--candidate")
    covariates = list(dict.fromkeys([*columns(data, covariate, "--covariate"), *candidates]))
    group = [data.find(by, "--by")] if by else []
    curves, rows, unused = gather(data, files, [response, *covariates, *group], layout, dialect)
    if unused:
        data.notes.append(f"Not used: {listing(unused)}. To use a column, pass --covariate.")
    cli_output.tell(data.notes)
    with cli_output.fitting():
        fit = bayesift.functional(
            curves.get("", curves),
            rows[response],
            covariates=rows[covariates] if covariates else None,
            select=candidates or False,
            by=rows[group[0]] if group else None,
            **options,
        )
    cli_output.write_outputs(fit, report, save)
    _print(fit, form)


def _region(text: str, matters: bool, layout: Layout) -> Any:
    from bayesift.data.curves.points import parse_points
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
    belief: list[Any] = [
        *parse_points(fields[:2], f"The ends of {option}", layout.dayfirst),
        *strength,
        *fields[3:],
    ]
    return Region(*belief, matters=matters, curve=curve or None)


def _stacked(fit: "FunctionalFit", part: str) -> "pd.DataFrame":
    """``coefficient`` or ``intervals`` for every curve and level, in one table."""
    import pandas as pd

    tables = []
    for name in fit.curve_names:
        for level in fit.levels or [None]:
            table = getattr(fit, part)(name, level=level)
            table = table.rename_axis("t").reset_index() if part == "coefficient" else table.copy()
            if fit.levels:
                table.insert(0, "level", level)
            if len(fit.curve_names) > 1:
                table.insert(0, "curve", name)
            tables.append(table)
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def _print(fit: "FunctionalFit", form: Form) -> None:
    from bayesift.cli.output import print_csv, print_json, tell

    if form is Form.table:
        print(fit)
        return
    tell(fit.warnings, "Warning")
    tell(fit.notes)
    if form is Form.csv:
        print_csv(_stacked(fit, "coefficient"))
        return
    print_json(
        {
            "response": fit.y.name,
            "n_obs": fit.n_obs,
            "converged": fit.converged,
            "warnings": fit.warnings,
            "notes": fit.notes,
            "probability_no_effect": fit.probability_no_effect,
            "relevance": fit.relevance,
            "intervals": _stacked(fit, "intervals"),
            "summary": fit.summary().rename_axis("name").reset_index(),
            "coefficient": _stacked(fit, "coefficient"),
        }
    )
