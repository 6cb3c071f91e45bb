"""Check that imports point one way: api → analysis → models → custom_steps → kernels."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = {
    "custom_steps/kernels": "bayesift.custom_steps.kernels",
    "custom_steps": "bayesift.custom_steps",
    "models": "bayesift.models",
    "analysis": "bayesift.analysis",
    "api": "bayesift",
}
KERNELS_MAY_USE = {"bayesift", "numba", "numpy", *sys.stdlib_module_names}


def imported(path: Path) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def faults() -> Iterator[str]:
    for rank, folder in enumerate(LAYERS):
        for path in sorted((ROOT / folder).rglob("*.py")):
            if rank and path.is_relative_to(ROOT / next(iter(LAYERS))):
                continue
            for line, name in imported(path):
                ranks = [i for i, p in enumerate(LAYERS.values()) if f"{name}.".startswith(f"{p}.")]
                foreign = rank == 0 and name.split(".")[0] not in KERNELS_MAY_USE
                if name.startswith(".") or foreign or (ranks and ranks[0] > rank):
                    yield f"{path.relative_to(ROOT)}:{line}: {folder} may not import {name}"


if __name__ == "__main__":
    found = list(faults())
    print("\n".join(found) or "Imports point one way.")
    sys.exit(bool(found))
