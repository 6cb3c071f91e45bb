"""How every kernel is compiled: without the GIL, and cached on disk where that is possible."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_IMPORTED = re.compile(rb"^from bayesift\.custom_steps\.kernels([\w.]*) import (\w*)", re.MULTILINE)


def kernel(*, cache: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` with these options, and with a cache that cannot go stale.

    numba notices a change only in a function's own file, not in the files of those that it calls.
    It names a cache after the function, so the name is given a digest of all of them.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        if cache:
            function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
            try:
                return njit(cache=True, nogil=True, **options)(function)
            except RuntimeError:  # No folder can be written to, so each process compiles.
                pass
        return njit(nogil=True, **options)(function)

    return decorate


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
