"""Run a page's Python blocks, and put what each one prints, returns and plots below it.

``python docs/examples.py PAGE`` prints the result, and writes its plots to the current folder.
"""

import ast
import contextlib
import io
import re
import sys
import tempfile
import types
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist

# A block of code, and any copy of its output that the page keeps for readers of the repository.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"-?\d[\d.,]*(e-?\d+)?")
TABLES = {"display.precision": 3, "display.width": 110, "display.max_columns": None}


def with_outputs(text, path):
    """Return the page with its outputs, and its plots as PNG files by name."""
    # Dataclasses look their module up by name.
    module = sys.modules["example"] = types.ModuleType("example")
    plots = {}

    def expand(block):
        code, copy = block.groups()
        # Leading newlines make a traceback give the page's own line numbers.
        output = run("\n" * text.count("\n", 0, block.start(1)) + code, path, vars(module))
        if copy is not None and words(copy, code) != words(output, code):
            raise ValueError(f"{path} keeps a stale copy of this output:\n{output}")
        parts = [f"```python\n{code}```\n", f"```text\n{output}```\n" if output else ""]
        for number in plt.get_fignums():
            name, picture = f"{Path(path).stem}-{len(plots) + 1}.png", io.BytesIO()
            plt.figure(number).savefig(picture, format="png", dpi=100, bbox_inches="tight")
            plots[name] = picture.getvalue()
            parts.append(f"![The plot that the code above draws]({name})\n")
        plt.close("all")
        return "\n".join(filter(None, parts))

    plt.switch_backend("Agg")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        pd.option_context(*(item for option in TABLES.items() for item in option)),
        np.printoptions(legacy="1.25"),
    ):
        return BLOCK.sub(expand, text), plots


def run(code, path, namespace):
    """Return what the code prints, and then its last value, as a notebook shows them."""
    tree = ast.parse(code, path)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(tree, path, "exec"), namespace)
        value = eval(
            compile(ast.fix_missing_locations(ast.Expression(last)), path, "eval"), namespace
        )
        drawn = value.flat[0] if isinstance(value, np.ndarray) else value
        if value is not None and not isinstance(drawn, Artist):
            print(value)
    return printed.getvalue()


def words(output, code):
    """A sampled fit's digits may differ on another processor, so they are not compared."""
    return (NUMBER.sub("#", output) if "random_seed" in code else output).split()


if __name__ == "__main__":
    for page in sys.argv[1:]:
        expanded, plots = with_outputs(Path(page).read_text("utf-8"), page)
        print(expanded)
        for name, picture in plots.items():
            Path(name).write_bytes(picture)
