"""Find and run the programs that the benchmarks compare with. None of them is a dependency."""

import argparse
import functools
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_R_PRELUDE = """
take <- function(name, shape) {
  values <- readBin(file.path("in", name), "double", prod(shape))
  if (length(shape) > 1) array(values, shape) else values
}
put <- function(name, value) {
  shape <- if (is.null(dim(value))) length(value) else dim(value)
  writeBin(as.double(c(length(shape), shape, value)), file.path("out", name))
}
seconds <- function(expression) system.time(expression)[["elapsed"]]
"""


@functools.cache
def r_version(package: str) -> str | None:
    """The installed version of an R package, or None after saying that there is none."""
    if shutil.which("Rscript"):
        command = ["Rscript", "-e", f'cat(format(packageVersion("{package}")))']
        found = subprocess.run(command, capture_output=True, text=True)
        if found.returncode == 0:
            return found.stdout.strip()
    print(f"R's {package} is not installed, so it is left out of the comparison.")
    return None


def run_r(script: str, **inputs: ArrayLike) -> dict[str, np.ndarray]:
    """Run R code on numbers, and return what it handed to ``put(name, value)``.

    Each keyword becomes an R number, vector or array of the same name. In the script,
    ``seconds(expression)`` gives elapsed time, so R's start-up is never counted against a peer.
    An R number comes back as an array of length 1.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        (folder / "out").mkdir()
        lines = [_R_PRELUDE]
        for key, value in inputs.items():
            array = np.atleast_1d(np.asarray(value, dtype=float))
            array.ravel(order="F").tofile(folder / "in" / key)
            lines.append(f'{key} <- take("{key}", c({", ".join(map(str, array.shape))}))')
        (folder / "run.R").write_text("\n".join([*lines, script]), encoding="utf-8")
        _output(["Rscript", "run.R"], cwd=folder)
        return {path.name: _read_r_array(path) for path in (folder / "out").iterdir()}


def _read_r_array(path: Path) -> np.ndarray:
    numbers = np.fromfile(path)
    start = 1 + int(numbers[0])
    return numbers[start:].reshape(numbers[1:start].astype(int), order="F")


def run_python(*arguments: object, python: str = sys.executable, **options: Any) -> Any:
    """Run Python in a new process, and return the JSON on its last line of output."""
    return json.loads(_output([python, *map(str, arguments)], **options).splitlines()[-1])


def peak_megabytes() -> float:
    """The most memory that this process has held, on Linux.

    ``getrusage`` will not do: a new process inherits its parent's high-water mark.
    """
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def verdict(met: bool) -> str:
    return "met" if met else "NOT MET"


def _output(command: list[str], **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def chosen_parts(
    parser: argparse.ArgumentParser, *parts: Callable[..., None]
) -> tuple[argparse.Namespace, list[Callable[..., None]]]:
    """Parse the command line, whose plain words name some of a benchmark's ``parts``."""
    named = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(named)}; all by default")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(named):
        parser.error(f"no such part: {', '.join(unknown)}")
    return options, [named[name] for name in options.parts or named]
