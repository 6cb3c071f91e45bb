"""The ``bayesift`` command. Each command imports what it needs when it runs, so help is quick."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from bayesift.cli.functional import functional
from bayesift.cli.predict import predict
from bayesift.cli.selection import select
from bayesift.cli.study import study
from bayesift.data.errors import DataError

app = typer.Typer(
    help="Which variables, and which stretches of a curve, explain a response.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"bayesift {version('bayesift')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    output: Annotated[Path, typer.Option(help="Folder for the plots.")] = Path("bayesift-demo"),
    pymc: Annotated[
        bool, typer.Option("--pymc", help="Also check the selection against pm.sample. Slower.")
    ] = False,
) -> None:
    """Analyse two real data sets and save the plots."""
    from bayesift.cli.demo import run

    run(output, pymc)


for _command in (select, functional, predict, study):
    app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input prints one message and exits with 2."""
    # A stream that was closed at the start is None, and print would send remarks to the results.
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
    # The locale's encoding, which a redirected output gets on Windows, lacks most letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="bayesift")
    except (DataError, OSError) as error:
        from bayesift.cli.output import in_options

        print("Error:", in_options(str(error), error=True), file=sys.stderr)
        sys.exit(2)
