"""Independent jobs, on threads or on the joblib backend that the caller has configured."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from bayesift.inference.blas import one_blas_thread
from bayesift.inference.cluster import dask_backend, run_on_cluster

Job = TypeVar("Job")
Result = TypeVar("Result")

_thread, _turn = threading.local(), threading.Lock()
# NumPy's calls on arrays of fewer numbers than this are too brief to gain from a second thread.
_SMALL = 100_000


class _Stopped(Exception):
    """Ends a job whose caller has stopped waiting for it."""


class _Watch:
    """What the jobs of one call share. In another process it is a new one that nobody reads."""

    def __init__(self, advance: Callable[[int], object], remote: bool = False) -> None:
        self.advance, self.stopped, self.remote = advance, False, remote

    def __reduce__(self) -> tuple[object, ...]:
        return _Watch, (int, True)


def in_job() -> bool:
    """Whether this thread is running a job of :func:`run_jobs`."""
    return getattr(_thread, "watch", None) is not None


def checkpoint(steps: int = 0) -> None:
    """Within a job: advance its bar by ``steps``, and end it here after Ctrl-C."""
    if (watch := getattr(_thread, "watch", None)) is not None:
        if watch.stopped:
            raise _Stopped
        if not _thread.depth:
            watch.advance(steps)


def taking_turns(size: int) -> contextlib.AbstractContextManager[object]:
    """Keep threads from making many NumPy calls at once, if their arrays have a small ``size``.

    They would hand the GIL back and forth at each call, which costs more than the calls.
    """
    return _turn if size < _SMALL else contextlib.nullcontext()


def run_jobs(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int,
    advance: Callable[[int], object] = int,
    parcel: int = 1,
) -> list[Result]:
    """Return ``function(job)`` for each job, in order. Long jobs call :func:`checkpoint` often.

    Each job has one thread of BLAS, so that no result depends on the number of workers. Jobs that
    a job starts run in its own thread. A worker is sent ``parcel`` jobs at a time.
    """
    if in_job():
        _thread.depth += 1
        try:
            return [function(job) for job in jobs]
        finally:
            _thread.depth -= 1
    import joblib
    from joblib.parallel import ThreadingBackend, get_active_backend

    watch = _Watch(advance)
    calls = [partial(_run, function, job, watch) for job in jobs]
    if backend := dask_backend():
        return run_on_cluster(backend, calls, parcel)
    try:
        with one_blas_thread():
            if isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
                return in_threads(calls, workers)
            # With n_jobs=1 joblib would run compiled code in the main thread, where numba turns
            # Ctrl-C into a SystemError.
            parallel = joblib.Parallel(max(workers, 2), batch_size=parcel, pre_dispatch="all")
            # A pool of processes breaks when one is killed. Jobs are pure, so they can run again.
            with contextlib.suppress(BrokenExecutor):
                return parallel(joblib.delayed(call)() for call in calls)
            return parallel(joblib.delayed(call)() for call in calls)
    finally:
        watch.stopped = True


def in_threads(calls: Sequence[Callable[[], Result]], workers: int) -> list[Result]:
    """The result of each call, in order, from threads of this process with one of BLAS each.

    joblib's own threads are polled every 10 ms, which is much of a small fit.
    """
    pool = ThreadPoolExecutor(workers)
    try:
        with one_blas_thread():
            futures = [pool.submit(call) for call in calls]
            waiting = set(futures)
            while waiting:
                # A wait without a limit would not hear Ctrl-C that another thread receives.
                done, waiting = wait(waiting, 0.02, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _run(function: Callable[[Job], Result], job: Job, watch: _Watch) -> Result:
    with one_blas_thread(watch.remote):
        _thread.watch, _thread.depth = watch, 0
        try:
            checkpoint()
            return function(job)
        finally:
            _thread.watch = None


@contextlib.contextmanager
def progress(label: str, total: float | None, shown: bool) -> Iterator[Callable[[int], object]]:
    """A bar on standard error, and the function that advances it. A job's own bars are hidden."""
    if not shown or in_job():
        yield int
        return
    from rich.console import Console
    from rich.progress import Progress

    # In a notebook, rich's own display would need ipywidgets.
    console = Console(stderr=True, force_jupyter=False)
    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)
