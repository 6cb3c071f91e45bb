"""One thread of BLAS, for work that has threads of its own or is too brief to gain from more.

NumPy and SciPy each bring a BLAS. After a call its idle threads spin, and so take the cores from
the other's, which makes a run of small products several times slower than on one thread.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

#: Products of a table with fewer cells than this gain nothing from a second thread.
BRIEF_CELLS = 2_000_000

_lock, _limit, _holders = threading.Lock(), contextlib.ExitStack(), 0


@functools.cache
def _libraries() -> Any:
    """Finding them takes milliseconds, so it is done once, after both have been loaded."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """The limit holds in the whole process, until the last thread that wants it has left."""
    global _holders
    with _lock:
        _holders += wanted
        if wanted and _holders == 1:
            _limit.enter_context(_libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _holders -= wanted
            if not _holders:
                _limit.close()
