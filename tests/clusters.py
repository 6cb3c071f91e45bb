"""A Dask cluster on this machine's loopback address."""

import contextlib

import pytest


@contextlib.contextmanager
def local_cluster(workers=2):
    """Yield a client of worker processes that have one thread each."""
    distributed = pytest.importorskip("distributed")
    # Dask serves HTTP even without a dashboard, so that is bound to the loopback address too.
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client
