import os
import shutil
import subprocess
import sys
from pathlib import Path

from bayesift.custom_steps.kernels import compiling

HEAD = "from bayesift.custom_steps.kernels.compiling import kernel\n"
CALLER = HEAD + "from bayesift.custom_steps.kernels.inner import f\n@kernel()\ndef g(): return f()"


def package(root):
    folder = root / "bayesift/custom_steps/kernels"
    folder.mkdir(parents=True)
    (root / "bayesift/__init__.py").touch()
    shutil.copy(compiling.__file__, folder)
    (folder / "outer.py").write_text(CALLER)
    return folder


def answer(root, value, **environment):
    Path(root, "bayesift/custom_steps/kernels/inner.py").write_text(
        HEAD + f"@kernel()\ndef f(): return {value}"
    )
    program = (
        "from bayesift.custom_steps.kernels.outer import g; print(g(), len(g.stats.cache_hits))"
    )
    command = [sys.executable, "-B", "-c", program]
    inherited = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    return subprocess.check_output(
        command, cwd=root, env=inherited | environment, text=True
    ).split()


def test_a_change_in_a_callee_reaches_its_cached_callers(tmp_path):
    package(tmp_path)
    assert [answer(tmp_path, value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # Nobody, root included, can make a folder where a file stands.
    (blocked := package(tmp_path) / "__pycache__").touch()
    assert answer(tmp_path, 3, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["3", "0"]
