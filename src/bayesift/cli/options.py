"""The options that several commands share, and the reading of their values."""

import ast
import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from bayesift.cli.reader import DataFile, Dialect


class OutputForm(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class EndRule(StrEnum):
    error = "error"
    trim = "trim"
    hold = "hold"


class Dates(StrEnum):
    day_first = "day-first"
    month_first = "month-first"


File = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file.")]
Format = Annotated[OutputForm, Option("--format", help="What to print.")]
Report = Annotated[Path | None, Option(help="Also write a self-contained HTML report.")]
Save = Annotated[Path | None, Option(help="Also save the fit, for predict and bayesift.load.")]
Factors = Annotated[
    list[str] | None, Option("--factor", metavar="NAME", help="Read as categories. Repeatable.")
]
Id = Annotated[str | None, Option("--id", metavar="NAME", help="The column that labels the rows.")]
FamilyName = Annotated[
    str | None,
    Option(
        help="gaussian, student, bernoulli, binomial, poisson, negative-binomial, gamma, ordinal "
        "or cox. Default: auto."
    ),
]
CovarianceFile = Annotated[
    str | None,
    Option(
        metavar="[NAME=]FILE",
        help="A labelled matrix of how related the rows are. NAME is the column of their labels.",
    ),
]
Order = Annotated[
    str | None,
    Option(metavar="CLASSES", help="The response's classes in order, as low,middle,high."),
]
Variance = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="auto, constant, or what the noise depends on. Default: auto without --family.",
    ),
]
Dropna = Annotated[bool, Option("--dropna", help="Leave out incomplete rows.")]
Impute = Annotated[
    bool, Option("--impute", help="Draw the missing predictors, and keep their rows.")
]
Auxiliary = Annotated[
    list[str] | None, Option(metavar="NAME", help="A column that only helps to impute. Repeatable.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers do the work.")
]

CurveSpecs = Annotated[
    list[str] | None,
    Option(
        "--curve",
        metavar="NAME[=FILE]",
        help="A curve: the start of its columns' names, its column in a long table or in the "
        "weather, or its own file. Repeatable. Default: the columns headed by numbers or dates.",
    ),
]


@dataclass(frozen=True)
class Sampling:
    """The sampler's options, under the library's names."""

    draws: Annotated[int | None, Option(help="Draws kept from each chain.")] = None
    tune: Annotated[int | None, Option(help="Draws discarded first.")] = None
    chains: Annotated[int | None, Option(help="Number of chains.")] = None
    cores: Annotated[int | None, Option(help="Cores to use. Default: all.")] = None
    random_seed: Annotated[
        int | None, Option("--seed", "--random-seed", help="For a repeatable result.")
    ] = None
    progressbar: Annotated[
        bool | None,
        Option("--progress/--no-progress", help="Show progress. Default: on a terminal."),
    ] = None


@dataclass(frozen=True)
class CurveLayout:
    """How curves lie in the files, and what to do about their gaps."""

    label: Id = None
    interpolate: Annotated[
        bool, Option("--interpolate", help="Fill gaps in wide curves linearly.")
    ] = False
    ends: Annotated[
        EndRule | None,
        Option(help="For curves that start late or end early: refuse, trim all, or hold the ends."),
    ] = None
    max_gap: Annotated[
        float | None, Option(help="The longest gap to bridge, in days for dates.")
    ] = None


@dataclass(frozen=True)
class RowOptions:
    """What is known of each row besides its predictors and its response."""

    trials: Annotated[
        str | None, Option(metavar="NAME", help="The column of binomial trials, or their number.")
    ] = None
    offset: Annotated[
        str | None, Option(metavar="TERM", help="A known part of the predictor, as 'log(area)'.")
    ] = None
    group: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The column of groups, or site/plot if nested. Repeatable."),
    ] = None
    time: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The column of times, for serially correlated noise. A column that changes "
            "within an --id is t in a long table of curves.",
        ),
    ] = None
    series: Annotated[
        str | None, Option(metavar="NAME", help="The column that says which series a time is in.")
    ] = None
    space: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="The columns of coordinates, as x,y or lon,lat."),
    ] = None
    event: Annotated[
        str | None,
        Option(metavar="TERM", help="Which survival times are events: a column, or 'status == 2'."),
    ] = None
    entry: Annotated[
        str | None, Option(metavar="NAME", help="The column of times of coming at risk.")
    ] = None
    strata: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The column of strata, or of matched sets. Repeatable."),
    ] = None


@dataclass(frozen=True)
class Weather:
    """A file of weather, and which of its days lead up to each row."""

    weather: Annotated[
        Path | None,
        Option(metavar="FILE", help="Daily, weekly or monthly weather, for the curves."),
    ] = None
    date: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="The dates' column, or the weather's, then FILE's. Default: date."
        ),
    ] = None
    site: Annotated[
        str | None, Option(metavar="NAME", help="The column of sites, in both files.")
    ] = None
    days: Annotated[int | None, Option(help="The length of the curves. Default: 365.")] = None
    until: Annotated[
        str | None,
        Option(metavar="DAY", help="Their last day, as '20 May'. Default: each row's date."),
    ] = None
    adjust: Annotated[
        list[str] | None,
        Option(metavar="TERMS", help="Any of site,trend,season, or none. Default: all three."),
    ] = None
    above: Annotated[
        list[str] | None,
        Option(metavar="LEVELS", help="Use the excess over a threshold, or compare as 28,30,32."),
    ] = None
    below: Annotated[
        list[str] | None, Option(metavar="LEVELS", help="Use the shortfall under a threshold.")
    ] = None

    def __post_init__(self) -> None:
        if self.weather is None and any(value is not None for value in vars(self).values()):
            raise DataError(
                "--date, --site, --days, --until, --adjust, --above and --below need --weather."
            )


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    sep: Annotated[str | None, Option(help="Such as ';' or 'tab'. Default: detected.")] = None
    decimal: Annotated[str | None, Option(help="'.' or ','. Default: detected.")] = None
    encoding: Annotated[str | None, Option(help="Such as cp1252 or utf-16. Default: UTF-8.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    skip: Annotated[
        list[str] | None, Option(metavar="LINES", help="Lines to ignore, such as 2 or 1-3,40.")
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(help="Text for a missing value, in place of NA, n/a and the like. Repeatable."),
    ] = None
    real: Annotated[
        list[float] | None,
        Option(metavar="NUMBER", help="A value such as 9999 that is no missing code. Repeatable."),
    ] = None
    dates: Annotated[Dates | None, Option(help="How to read a date such as 01/02/2024.")] = None

    def dialect(self) -> "Dialect":
        """Check the options that say how to read a file."""
        from bayesift.cli.reader import Dialect

        sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.sep or "", self.sep)
        decimal, encoding = self.decimal, self.encoding
        if sep is not None and (len(sep) != 1 or sep in '"\r\n' or not sep.isascii()):
            raise DataError(f"--sep takes one character, 'tab' or 'space', not {sep!r}.")
        if decimal not in (None, ".", ","):
            raise DataError(f"--decimal takes '.' or ',', not {decimal!r}.")
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise DataError(f"--encoding: {encoding!r} is unknown. Try cp1252 or utf-16.") from None
        lines: set[int] = set()
        for part in ",".join(self.skip).split(",") if self.skip else ():
            span = re.fullmatch(r"\s*([1-9]\d{0,6})(?:-([1-9]\d{0,6}))?\s*", part)
            if not span or int(span[2] or span[1]) < int(span[1]):
                raise DataError(
                    f"--skip takes line numbers from 1, such as 2 or 1-3,40, not {part!r}."
                )
            lines.update(range(int(span[1]), int(span[2] or span[1]) + 1))
        dayfirst = self.dates is Dates.day_first if self.dates else None
        others = given(missing=self.missing or None, dayfirst=dayfirst)
        return Dialect(sep, decimal, encoding, self.sheet, lines, **others)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Offer each field of a command's dataclass parameters as an option, which typer cannot."""
    groups: dict[str, type] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.annotation in (Sampling, CurveLayout, RowOptions, Weather, Reading):
            groups[parameter.name] = parameter.annotation
            flat += inspect.signature(parameter.annotation).parameters.values()
        else:
            flat.append(parameter)

    def run(**values: Any) -> None:
        from bayesift.data.missing_codes import real_values

        real = values.get("real") or ()
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        with real_values(*real):
            command(**values)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    by_name = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    return run


def given(**options: Any) -> dict[str, Any]:
    """The options that were given, so that the library's defaults stand for the others."""
    return {name: value for name, value in options.items() if value is not None}


def split_names(values: list[str] | None, known: Collection[str] = ()) -> list[str]:
    """Names given one to an option, or joined by commas outside brackets."""
    names: list[str] = []
    for value in values or ():
        names += [value] if value in known else re.split(r",(?![^()]*\))", value)
    return [name.strip() for name in names if name.strip()]


def variance_from(
    values: list[str] | None, spelled: Callable[[str], str]
) -> str | list[str] | None:
    """``--variance`` as the library's argument."""
    names = split_names(values)
    return names[0] if names in (["auto"], ["constant"]) else list(map(spelled, names)) or None


def columns(data: "DataFile", values: list[str] | None, option: str) -> list[str]:
    """The columns that a repeatable option names."""
    return [data.find(name, option) for name in split_names(values, data.frame.columns)]


def read_prior(text: str | None, option: str) -> Any:
    """A prior's name as it is, or ``Class(numbers)`` built from ``bayesift.priors``."""
    if text is None or "(" not in text:
        return text
    from bayesift import priors

    offered = [name for name in priors.__all__ if name not in ("Prior", "Mixture", "ModelPrior")]
    classes = {name.lower(): getattr(priors, name) for name in offered}

    def build(node: ast.expr) -> Any:
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        name = ast.unparse(node.func)
        if name.lower() not in classes:
            raise ValueError(f"{name} is not one of {', '.join(offered)}")
        options = {str(keyword.arg): build(keyword.value) for keyword in node.keywords}
        return classes[name.lower()](*map(build, node.args), **options)

    name, _, arguments = text.partition("(")
    try:
        # "hyper-g/n(a=4)" is HyperGN(a=4).
        return build(ast.parse(re.sub(r"\W", "", name) + f"({arguments}", mode="eval").body)
    except (SyntaxError, ValueError, TypeError) as error:
        raise DataError(
            f"{option}: cannot use {text!r}: {str(error).rstrip('.')}. Give a name, or a class "
            "with its numbers, such as 'HyperG(a=4)' or 'Bernoulli(0.2)'."
        ) from None
