"""Run the notebooks from top to bottom, and fail if a cell does.

python notebooks/execute.py [--write] [NOTEBOOK ...]
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError


def execute(path: Path, write: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with tempfile.TemporaryDirectory() as folder:
        # With no folders to search, the kernel is this interpreter and not one the user registered.
        kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name == "posix":
            kernel.transport, kernel.ip = "ipc", f"{folder}/kernel"
        client = NotebookClient(
            notebook, kernel, timeout=900, record_timing=False, coalesce_streams=True
        )
        client.execute(cwd=folder, env=environment, cleanup_kc=True)
    if write:
        # Warnings name local paths, and progress bars are of no use once they have ended.
        notebook.metadata.pop("widgets", None)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
        nbformat.write(notebook, path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument("--write", action="store_true", help="save the new outputs")
    arguments = parser.parse_args()
    failed = False
    for path in arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        start = time.perf_counter()
        try:
            execute(path, arguments.write)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            print(f"{path.name} FAILED\n{error}", flush=True)
            failed = True
        else:
            print(f"{path.name} ran in {time.perf_counter() - start:.0f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
