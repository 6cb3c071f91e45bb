"""Run the examples in the docstrings."""

import contextlib
import doctest
import importlib
import pkgutil
import sys
import tempfile

import matplotlib

import bayesift

if __name__ == "__main__":
    matplotlib.use("Agg")
    names = {found.name for found in pkgutil.walk_packages(bayesift.__path__, "bayesift.")}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        results = [doctest.testmod(importlib.import_module(name)) for name in names]
    print(f"docstrings: {sum(result.attempted for result in results)} examples")
    sys.exit(any(result.failed for result in results))
