"""Send the jobs of every fit in a block to a Dask cluster."""

import contextlib
from collections.abc import Iterator

from bayesift.data.errors import DataError

_PATIENCE = 10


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
