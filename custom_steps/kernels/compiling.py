"""How every kernel is compiled: without the GIL, and cached on disk where that is possible."""

import functools
import hashlib
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import cfunc, njit
from numba.core import event

_IMPORTED = re.compile(rb"^from bayesift\.custom_steps\.kernels([\w.]*) import (\w*)", re.MULTILINE)


def kernel(*, cache: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` with these options, and with a cache that cannot go stale.

    numba notices a change only in a function's own file, not in the files of those that it calls.
    It names a cache after the function, so the name is given a digest of all of them.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        compiler = functools.partial(njit, nogil=True, no_cfunc_wrapper=True, **options)
        return _cached(compiler, function) if cache else compiler()(function)

    return decorate


def inner_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A kernel that only other kernels may call.

    It lacks the code that unpacks Python's arguments, which is much of the time of compiling, and
    is cached within its callers. One that allocates nothing should also be given ``_nrt=False``.
    """
    return kernel(cache=False, no_cpython_wrapper=True, **options)


def callback(signature: Any, function: Callable[..., Any]) -> Any:
    """``numba.cfunc``, which compiles at once, with the same cache."""
    own = types.FunctionType(function.__code__, function.__globals__)  # Its name is changed.
    return _cached(functools.partial(cfunc, signature, error_model="numpy"), own)


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # No folder can be written to, so each process compiles.
        return compiler()(function)


@functools.cache
def source_digest(path: Path) -> str:
    """A digest of a file of kernels and of every such file that it imports, however indirectly."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for package, name in _IMPORTED.findall(source):
        place = Path(__file__).parent.joinpath(*package.decode().split("."))
        module = place / name.decode() if place.is_dir() else place
        digest.update(source_digest(module.with_suffix(".py")).encode())
    return digest.hexdigest()[:12]


def on_screen() -> bool:
    """Whether somebody is watching: on a terminal or in a notebook."""
    # Under pythonw, and in some services, there is no standard error.
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class _Notice(event.Listener):
    """Says what the wait is for. Compilations nest, and numba makes one at a time."""

    depth = 0

    def on_start(self, happening: event.Event) -> None:
        function = happening.data["dispatcher"].py_func
        self.depth += 1
        if self.depth == 1 and str(function.__module__).startswith(__package__) and on_screen():
            print(f"Compiling {function.__name__}, for this first use only.", file=sys.stderr)

    def on_end(self, happening: event.Event) -> None:
        self.depth -= 1


event.register("numba:compile", _Notice())
