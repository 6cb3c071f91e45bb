"""Run the Python blocks of the README and the manual, a page at a time, and the docstrings."""

import contextlib
import doctest
import importlib
import io
import pkgutil
import re
import sys
import tempfile
import time
import types
from pathlib import Path

import matplotlib

import bayesift

ROOT = Path(__file__).resolve().parents[1]


def run_page(page: Path) -> int:
    text = page.read_text(encoding="utf-8")
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    # Dataclasses look their module up by name.
    module = sys.modules["example"] = types.ModuleType("example")
    for block in blocks:
        # Leading newlines make a traceback give the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        with contextlib.redirect_stdout(io.StringIO()):
            exec(compile(source, page, "exec"), vars(module))
    return len(blocks)


def main() -> None:
    matplotlib.use("Agg")
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    for page in pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            count = run_page(page)
        print(f"{page.name}: {count} blocks in {time.perf_counter() - start:.0f} s", flush=True)
    if not pages:
        names = [found.name for found in pkgutil.walk_packages(bayesift.__path__, "bayesift.")]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            results = [doctest.testmod(importlib.import_module(name)) for name in set(names)]
        print(f"docstrings: {sum(result.attempted for result in results)} examples")
        sys.exit(any(result.failed for result in results))


if __name__ == "__main__":
    main()
