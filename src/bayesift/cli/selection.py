"""``bayesift select``."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bayesift.cli import options as shared
from bayesift.cli.options import Form, columns, given, read_prior, split_names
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
    formula: Annotated[str | None, Option(help="Such as 'y ~ a * b + log(c)'.")] = None,
    form: shared.Format = Form.table,
    report: shared.Report = None,
    save: shared.Save = None,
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
    always: Annotated[
        list[str] | None, Option(metavar="TERM", help="A term in every model. Repeatable.")
    ] = None,
    max_size: Annotated[int | None, Option(help="The most terms that a model selects.")] = None,
    heredity: Annotated[
        str | None, Option(help="strong, or none to let an interaction in without its parents.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="TERMS", help="Compare only these models, each as 'a,b'. Repeatable."),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="NAME", help="The column of the rows' precisions.")
    ] = None,
    dropna: Annotated[bool, Option("--dropna", help="Leave out incomplete rows.")] = False,
    drop: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column to leave out. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A predictor, though it looks like row numbers. Repeatable."),
    ] = None,
    factor: shared.Factors = None,
    label: shared.Id = None,
    top: Annotated[int, Option(min=1, help="How many models the JSON lists.")] = 10,
    sampling: shared.Sampling,
    reading: shared.Reading,
) -> None:
    """Find which columns of a file explain a response."""
    if (response is None) == (formula is None):
        raise DataError("Give either --response NAME or --formula TEXT.")
    import bayesift
    from bayesift.cli import output as cli_output
    from bayesift.cli.reader import read_file

    cli_output.check_outputs([file], report, save)
    options = given(
        prior=read_prior(prior, "--prior"),
        model_prior=read_prior(model_prior, "--model-prior"),
        method=method,
        sampler=sampler,
        max_size=max_size,
        heredity=heredity,
        **vars(sampling),
    )
    dialect = reading.dialect()
    data = read_file(file, dialect, text=[*(factor or ()), *split_names(factor)])
    data.make_factors(columns(data, factor, "--factor"))
    known = data.frame.columns
    if always:
        options["always"] = [data.spelled(term) for term in split_names(always, known)]
    if model:
        options["models"] = [
            tuple(map(data.spelled, split_names([terms], known))) for terms in model
        ]
    if weights:
        options["weights"] = data.find(weights, "--weights")
    dropped = columns(data, drop, "--drop") + ([data.find(label, "--id")] if label else [])
    kept = [*columns(data, keep, "--keep"), *options.get("always", ())]
    kept += [term for terms in options.get("models", ()) for term in terms]
    arguments = _arguments(data, response, formula, options.get("weights"), dropped, kept)
    cli_output.tell(data.notes)
    with cli_output.fitting():
        fit = bayesift.select(*arguments, dropna=dropna, **options)
    cli_output.write_outputs(fit, report, save)
    _print(fit, form, top)


def _arguments(
    data: "DataFile",
    response: str | None,
    formula: str | None,
    weights: str | None,
    dropped: list[str],
    kept: list[str],
) -> "tuple[str, pd.DataFrame] | tuple[pd.DataFrame, str]":
    """The data for ``select``, without row numbers that nobody asked for by name."""
    from bayesift.data.source import listing
    from bayesift.data.tables.expression import columns_of
    from bayesift.data.tables.formula import parse_formula

    names = [name for name in data.frame.columns if name not in dropped]
    numbering = [name for name in data.labels if name in names and name not in kept]
    reserved = [weights] if weights else []
    if formula is None:
        response = data.find(str(response), "--response")
        used = {response, *reserved, *set(names).difference(numbering)}
        unasked = [name for name in numbering if name not in used]
        data.check(name for name in data.frame.columns if name in used)
    else:

        def inputs(hidden: list[str]) -> "dict[str, bool]":
            """The columns in use, and whether each is read as it stands in the file."""
            parsed = parse_formula(formula, names, [*reserved, *hidden])
            found = dict.fromkeys(reserved, True)
            for factor in (parsed.response, *parsed.factors):
                for name in columns_of(factor.expression):
                    found[name] = found.get(name, False) or factor.levels is None
            return found

        wanted = inputs(numbering)
        unasked = [name for name in inputs([]) if name not in wanted] if numbering else []
        data.check(name for name, as_it_stands in wanted.items() if as_it_stands)
    if unasked:
        data.notes.append(
            f"{listing(unasked)} only numbers or labels the rows, and is left out. "
            "To make it a predictor, name it with --keep."
        )
    frame = data.frame.drop(
        columns=[n for n in (*dropped, *unasked) if n not in (response, weights)]
    )
    return (frame, str(response)) if formula is None else (formula, frame)


def _print(fit: "SelectionFit", form: Form, top: int) -> None:
    from bayesift.cli.output import print_csv, print_json, tell

    if form is Form.table:
        print(fit)
        return
    tell(fit.warnings, "Warning")
    tell(fit.notes)
    summary = fit.summary().rename_axis("column").reset_index()
    if form is Form.csv:
        print_csv(summary)
        return
    result: dict[str, Any] = {
        "response": fit.table.design.response,
        "method": fit.method,
        "n_obs": fit.n_obs,
        "n_dropped": fit.table.n_dropped,
        "prior": str(fit.prior),
        "model_prior": str(fit.model_prior),
        "converged": fit.converged,
        "warnings": fit.warnings,
        "notes": fit.notes,
        "inclusion": fit.inclusion,
        "best_model": fit.best_model,
        "median_model": fit.median_model,
        "summary": summary,
        "top_models": fit.top_models(top),
    }
    if fit.method != "exact":
        result["diagnostics"] = fit.diagnostics().rename_axis("term").reset_index()
    print_json(result)
