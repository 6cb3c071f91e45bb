"""``bayesift select``."""

import re
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bayesift.cli import options as shared
from bayesift.cli.options import OutputForm, columns, given, read_prior, split_names
from bayesift.data.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from bayesift.analysis.selection.fit import SelectionFit
    from bayesift.cli.reader import DataFile


@shared.with_groups
def select(
    file: shared.File,
    *,
    response: Annotated[
        str | None, Option(metavar="NAME", help="The column to explain by all the others.")
    ] = None,
    responses: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Explain each of many: columns, such as 'gene*', or a file."),
    ] = None,
    formula: Annotated[str | None, Option(help="Such as 'y ~ a * b + log(c)'.")] = None,
    form: shared.Format = OutputForm.table,
    report: shared.Report = None,
    save: shared.Save = None,
    family: shared.FamilyName = None,
    order: shared.Order = None,
    variance: shared.Variance = None,
    rows: shared.RowOptions,
    covariance: shared.CovarianceFile = None,
    prior: Annotated[
        str | None,
        Option(help="A name, or a class such as 'Zellner(g=100)'. Default: hyper-g/n."),
    ] = None,
    model_prior: Annotated[
        str | None,
        Option(help="uniform, or such as 'Bernoulli(0.2)'. Default: beta-binomial."),
    ] = None,
    method: Annotated[str | None, Option(help="auto, exact or mcmc. Default: auto.")] = None,
    sampler: Annotated[str | None, Option(help="auto, collapsed, wide or gibbs.")] = None,
    exposure: Annotated[
        list[str] | None, Option(metavar="TERM", help="A term whose effect is wanted. Repeatable.")
    ] = None,
    always: Annotated[
        list[str] | None, Option(metavar="TERM", help="A term in every model. Repeatable.")
    ] = None,
    max_size: Annotated[int | None, Option(help="The most terms that a model selects.")] = None,
    heredity: Annotated[
        str | None, Option(help="strong, or none to let an interaction in without its parents.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="TERMS", help="Compare only these models, as 'a,b' or 'y ~ a + b'. Repeatable."
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="NAME", help="The column of the rows' precisions.")
    ] = None,
    dropna: shared.Dropna = False,
    impute: shared.Impute = False,
    auxiliary: shared.Auxiliary = None,
    drop: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column to leave out. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A predictor, though its header is a row label's. Repeatable."),
    ] = None,
    factor: shared.Factors = None,
    label: shared.Id = None,
    top: Annotated[int, Option(min=1, help="How many models the JSON lists.")] = 10,
    sampling: shared.Sampling,
    scheduler: shared.Scheduler = None,
    reading: shared.Reading,
) -> None:
    """Find which columns of a file explain a response."""
    if [response, responses or None, formula].count(None) != 2:
        raise DataError("Give either --response NAME or --formula TEXT, or else --responses NAMES.")
    if responses and (report or save or order or keep):
        raise DataError("--report, --save, --order and --keep are for one response.")
    import bayesift
    from bayesift.cli import output
    from bayesift.cli.covariance import covariance_argument, covariance_column
    from bayesift.cli.reader import read_file
    from bayesift.cli.roles import (
        find_roles,
        label_names,
        order_classes,
        prepare_columns,
        row_arguments,
    )
    from bayesift.data.tables.roles import LABELS

    output.check_outputs([file], report, save)
    options = given(
        prior=read_prior(prior, "--prior"),
        model_prior=read_prior(model_prior, "--model-prior"),
        family=family,
        method=method,
        sampler=sampler,
        max_size=max_size,
        heredity=heredity,
        **vars(sampling),
    )
    dialect = reading.dialect()
    text = [
        *(factor or ()),
        *split_names(factor),
        *label_names(rows),
        *([label] if responses and label else []),
        *covariance_column(covariance),
    ]
    data = read_file(file, dialect, text)
    arguments = row_arguments(data, rows, rows.time or ())
    arguments |= covariance_argument(data, covariance, dialect)
    roles = find_roles(data, arguments, formula)
    labels = roles.columns_in(*LABELS)
    if any(data.frame[name].dtype.kind in "if" or name in data.problems for name in labels):
        # As numbers, the plots 1.1 and 1.10 would be one.
        data = read_file(file, dialect, [*text, *labels])
    data.make_factors(columns(data, factor, "--factor"))
    if order is not None:
        explained = response or str(formula).partition("~")[0].strip().strip("`")
        order_classes(data, data.find(explained, "--order"), order)
    role_columns = prepare_columns(data, roles, dialect.dayfirst)
    known = data.frame.columns
    options |= given(variance=shared.variance_from(variance, data.spelled))
    for argument, names in (("always", always), ("exposure", exposure)):
        if names:
            options[argument] = [data.spelled(term) for term in split_names(names, known)]
    if model:
        options["models"] = [
            terms if "~" in terms else tuple(map(data.spelled, split_names([terms], known)))
            for terms in model
        ]
    if weights:
        options["weights"] = data.find(weights, "--weights")
    dropped = columns(data, drop, "--drop") + ([data.find(label, "--id")] if label else [])
    kept = [
        *columns(data, keep, "--keep"),
        *options.get("always", ()),
        *options.get("exposure", ()),
    ]
    kept += [t for terms in options.get("models", ()) if isinstance(terms, tuple) for t in terms]
    options["auxiliary"] = helpers = columns(data, auxiliary, "--auxiliary")
    data.check(helpers)
    needed = [*role_columns, *helpers, *filter(None, [options.get("weights")])]
    options |= arguments | {"dropna": dropna, "impute": impute}
    if responses:
        from bayesift.cli.each import explain_each, take_responses

        unused = [name for name in (*dropped, *data.labels) if name not in needed]
        Y = take_responses(data, responses, label, dialect)
        explain_each(data, Y, unused, needed, options, scheduler, form)
        return
    X, y = _arguments(data, response, formula, needed, dropped, kept)
    output.tell(data.notes)
    with output.fitting(scheduler):
        fit = bayesift.select(X, y, **options)
    output.write_outputs(fit, report, save)
    _print(fit, form, top)


def _arguments(
    data: "DataFile",
    response: str | None,
    formula: str | None,
    needed: list[str],
    dropped: list[str],
    kept: list[str],
) -> "tuple[str, pd.DataFrame] | tuple[pd.DataFrame, str]":
    """The data for ``select``. ``needed`` columns have other uses, and ``kept`` are predictors."""
    from bayesift.cli.roles import find_roles
    from bayesift.data.source import Source
    from bayesift.data.tables.expression import columns_of
    from bayesift.data.tables.formula import parse_formula
    from bayesift.data.tables.roles import find_row_labels, row_label_notes

    source = Source(data.frame, str(data.path))
    labels = [*data.labels, *find_row_labels(source)]
    named = [name for name in dict.fromkeys(labels) if name in kept]
    left_out = [name for name in (*dropped, *labels) if name not in named]
    if formula is None:
        response = data.find(str(response), "--response")
        used = [name for name in source.names if name == response or name not in left_out]
        data.check(name for name in used if name not in needed)
        if named:
            formula = f"`{response}` ~ ." + "".join(f" + `{name}`" for name in named)
    else:
        head, _, right = formula.partition("~")
        if named and parse_formula(formula, source.names).dotted:
            formula = f"{head}~ " + "".join(f"`{name}` + " for name in named) + right
        parsed = parse_formula(formula, source.names, [*needed, *left_out], source.is_numeric)
        factors = [parsed.response, *parsed.factors]
        data.check(n for f in factors if f.levels is None for n in columns_of(f.expression))
        used = [name for factor in factors for name in columns_of(factor.expression)]
        used += find_roles(data, {}, formula).columns
        if clash := [name for name in dropped if name in used]:
            raise DataError(f"The formula uses {clash[0]!r}, which --drop or --id leaves out.")
        # A column that the formula subtracts has to stay for it to do so.
        used += [
            name for name in left_out if re.search(rf"-\s*`?{re.escape(name)}(?![\w.])", right)
        ]
    gone = [name for name in (*dropped, *data.labels) if name not in (*used, *needed)]
    data.notes += row_label_notes([name for name in data.labels if name in gone])
    frame = data.frame.drop(columns=gone)
    return (frame, str(response)) if formula is None else (formula, frame)


def _print(fit: "SelectionFit", form: OutputForm, top: int) -> None:
    from bayesift.cli.output import about, in_options, print_csv, print_json, tell

    if form is OutputForm.table:
        print(in_options(str(fit)))
        return
    tell(fit.warnings, "Warning")
    tell([*fit._variance_sentences(), *fit.notes])
    summary = fit.summary().rename_axis("column").reset_index()
    if form is OutputForm.csv:
        print_csv(summary)
        return
    result: dict[str, object] = {
        "credible_sets": fit.credible_sets(),
        "inclusion": fit.inclusion,
        "response": fit.table.design.response,
        **about(fit),
        "method": fit.method,
        "n_dropped": fit.table.n_dropped,
        "prior": str(fit.prior),
        "model_prior": str(fit.model_prior),
        "best_model": fit.best_model,
        "median_model": fit.median_model,
        "summary": summary,
        "top_models": fit.top_models(top),
    }
    if fit.exposure:
        result |= {"exposure": fit.exposure, "confounders": fit.confounders().reset_index()}
    if len(shapes := fit.shapes()):
        result["shapes"] = shapes.reset_index()
    if fit.table.rows.groups:
        result["group_effects"] = fit.group_effects().reset_index(allow_duplicates=True)
    if fit.method == "mcmc":
        result["diagnostics"] = fit.diagnostics().rename_axis("term").reset_index()
    print_json(result)
