"""Jobs on a Dask cluster: connecting to one, and waiting for it without hanging."""

import contextlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypeVar

from bayesift.data.errors import DataError

if TYPE_CHECKING:
    from distributed import Client, Future
    from joblib._dask import DaskDistributedBackend

Result = TypeVar("Result")

# The seconds allowed for a cluster to answer, and for one that lost all its workers to get one.
_PATIENCE, _RESTART = 10, 30


class FatalJobError(DataError, BrokenExecutor):
    """A job killed each worker that ran it. It is caught like a broken pool of processes."""


@contextlib.contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Use the Dask scheduler at this address, such as ``tcp://host:8786``. None does nothing."""
    if scheduler is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise DataError("A scheduler needs Dask: pip install 'dask[distributed]'.") from error
    try:
        client = Client(scheduler, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No Dask scheduler answers at {scheduler!r}. Give its address as `dask scheduler` "
            "prints it, such as tcp://host:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError as error:
            raise DataError(
                f"The scheduler at {scheduler!r} has no workers. Start some with `dask worker`."
            ) from error
        with joblib.parallel_config(backend="dask"):
            yield


def dask_backend() -> "DaskDistributedBackend | None":
    """The backend that joblib is set to use, if it is Dask's."""
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend()
    # It is known by name, since importing the class would import Dask.
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


def run_on_cluster(
    backend: "DaskDistributedBackend", calls: Sequence[Callable[[], Result]], parcel: int = 1
) -> list[Result]:
    """Return the result of each call, in order. A worker is sent ``parcel`` calls at a time.

    joblib's own dispatch would wait for ever on a task that Dask has given up, and would scatter
    arrays, which are lost with the worker that holds them.
    """
    import cloudpickle
    from distributed import KilledWorker

    # A nested function travels by value, and the calls as bytes. So the scheduler needs no
    # bayesift, and a worker that lacks it reports an error where it would otherwise crash.
    def bayesift_jobs(pickled: bytes) -> list[object]:
        return [call() for call in pickle.loads(pickled)]

    parcels = (cloudpickle.dumps(calls[i : i + parcel]) for i in range(0, len(calls), parcel))
    options = {"pure": False, **backend.submit_kwargs}
    futures: list[Future[list[Result]]] = [
        backend.client.submit(bayesift_jobs, pickled, **options) for pickled in parcels
    ]
    try:
        # Within a task of the cluster, as in a grid search, this frees the thread for our jobs.
        with backend.retrieval_context():
            return [result for results in _gather(backend.client, futures) for result in results]
    except ImportError as error:
        raise DataError(
            f"A Dask worker cannot import what its job needs: {error}. Install the same versions "
            "of bayesift and its dependencies on every worker."
        ) from error
    except KilledWorker as error:
        raise FatalJobError(
            "A job killed each Dask worker that ran it, perhaps for lack of memory. See the "
            "workers' logs, and give them more with --memory-limit."
        ) from error
    except CancelledError as error:
        raise DataError(
            "The Dask scheduler stopped, or cancelled the jobs. See its log."
        ) from error


def _gather(client: "Client", futures: "list[Future[list[Result]]]") -> list[list[Result]]:
    """``client.gather``, which by itself would wait for ever once no worker is left."""
    with ThreadPoolExecutor(1) as waiter:
        gathered = waiter.submit(client.gather, futures)
        try:
            while not wait([gathered], timeout=_PATIENCE).done:
                client.wait_for_workers(1, timeout=_RESTART)
        except TimeoutError as error:
            raise DataError(
                f"The Dask cluster has had no running workers for {_RESTART} seconds. Their logs "
                "will say why. Start some with `dask worker`, and try again."
            ) from error
        finally:
            # This frees the workers after an error or Ctrl-C, and ends the waiting thread.
            for future in futures:
                future.release()
    return gathered.result()
