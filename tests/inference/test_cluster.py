"""Subtrees, chains, folds and refits on a Dask cluster, and enumerations that are cut short."""

import itertools
import os
import socket
import sys
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import pytest
from clusters import local_cluster
from pandas.testing import assert_frame_equal
from plain_selection import simulate

import bayesift as bs
from bayesift.custom_steps.selection.regression import Reduction
from bayesift.inference.cluster import on_cluster
from bayesift.inference.jobs import run_jobs
from bayesift.inference.selection.engines import enumeration, traversals
from bayesift.inference.selection.engines.checkpoints import Totals
from bayesift.inference.selection.tally import Tally

TREE = partial(bs.select, *simulate(0, n=60, p=24), random_seed=1, draws=100)


def assert_same(fit, other):
    assert_frame_equal(fit.summary(), other.summary(), check_exact=True)
    assert_frame_equal(fit.top_models(), other.top_models(), check_exact=True)
    assert np.array_equal(fit._draws_of("x3"), other._draws_of("x3"))


@pytest.fixture(scope="module")
def client():
    with local_cluster() as connected:
        yield connected


@pytest.fixture(scope="module")
def alone():
    return TREE(cores=1)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


SMALL = partial(bs.select, *simulate(1), random_seed=1)
JOBS = {
    "subtrees": lambda: TREE().summary(),
    "lists": lambda: bs.select(*simulate(2, n=60, p=30), max_size=3).summary(),
    "chains": lambda: SMALL(method="mcmc", draws=200, tune=20).summary(),
    "folds": lambda: SMALL().cross_validate(4, random_seed=0).predictions,
    "refits": lambda: SMALL().sensitivity().table,
}


@pytest.mark.parametrize("kind", JOBS)
def test_a_cluster_does_the_work_and_changes_no_result(client, kind, monkeypatch):
    monkeypatch.setattr(traversals, "_CELLS_PER_BATCH", 1000)
    expected, before = JOBS[kind](), tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        found = JOBS[kind]()
    assert tasks_run(client) >= before + 4
    assert_frame_equal(found, expected, check_exact=True)


def test_the_limit_rises_with_the_workers(client, monkeypatch):
    monkeypatch.setattr(enumeration, "_TREE_LIMIT", 16)
    X, y = np.random.default_rng(0).normal(size=(50, 17)), np.arange(50.0)
    with pytest.raises(bs.DataError, match=r"2\^17 models.*2 workers in place of 1"):
        bs.select(X, y, cores=1)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    with on_cluster(client.scheduler.address):
        assert bs.select(X, y).method == "exact"
    with pytest.raises(bs.DataError, match="more than 45 candidates"):
        bs.select(*simulate(0, n=100, p=46), method="exact")


@pytest.mark.parametrize("backend", ["dask", "loky"])
@pytest.mark.long
def test_a_worker_that_dies_loses_nothing(client, alone, backend, monkeypatch, tmp_path):
    mark = tmp_path / "died"

    def fragile(*arguments):
        from bayesift.inference.selection.engines.enumeration import _total_job

        if arguments[-1][0] == 5 and not mark.exists():
            mark.touch()
            os._exit(1)
        return _total_job(*arguments)

    monkeypatch.setattr(enumeration, "_total_job", fragile)
    with joblib.parallel_config(backend=backend):
        fit = TREE(cores=2)
    assert mark.exists()
    assert_same(fit, alone)


def test_a_job_s_arrays_outlive_the_worker_that_held_them(client, tmp_path):
    def total(values):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return values.sum()

    with joblib.parallel_config(backend="dask"):
        assert run_jobs(total, [np.full(1000, k) for k in range(3)], 2) == [0, 1000, 2000]


def test_jobs_can_start_from_tasks_that_fill_the_cluster(client):
    with joblib.parallel_config(backend="dask"):
        nested = joblib.Parallel()(joblib.delayed(run_jobs)(abs, [-k, k], 2) for k in range(3))
    assert nested == [[0, 0], [1, 1], [2, 2]]


def test_a_worker_that_lacks_bayesift_is_named():
    with local_cluster(1) as client, on_cluster(client.scheduler.address):
        client.run(lambda: sys.modules.update(bayesift=None))
        with pytest.raises(bs.DataError, match=r"worker cannot import.*bayesift"):
            run_jobs(abs, [1, 2], 2)


def test_a_job_that_kills_every_worker_ends_the_call():
    dask = pytest.importorskip("dask")
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(1),
        joblib.parallel_config(backend="dask"),
        pytest.raises(bs.DataError, match="killed each Dask worker"),
    ):
        run_jobs(os._exit, [1], 2)


def test_a_cluster_without_workers_ends_the_call(monkeypatch):
    monkeypatch.setattr("bayesift.inference.cluster._PATIENCE", 0.1)
    monkeypatch.setattr("bayesift.inference.cluster._RESTART", 0.1)
    with (
        local_cluster(0),
        joblib.parallel_config(backend="dask"),
        pytest.raises(bs.DataError, match="no running workers"),
    ):
        run_jobs(abs, [1, 2], 2)


@pytest.fixture
def checkpoints(monkeypatch, tmp_path):
    """A function that fits, and returns the names of the checkpoints that the fit kept."""
    monkeypatch.setattr(enumeration, "_RESUMED_JOBS", 1)
    monkeypatch.setattr(enumeration, "_KEPT_UNITS", 0)

    def names(X, y, **options):
        seen = []
        monkeypatch.setattr(
            enumeration, "resume_path", lambda key: seen.append(key) or tmp_path / key
        )
        bs.select(X, y, **options)
        return seen

    return names


def test_a_checkpoint_s_name_ignores_rounding(checkpoints, monkeypatch):
    X, y = map(np.array, simulate(0, n=60, p=16))
    X = np.column_stack([X, 3 * X[:, :4]])  # Copies tie in the order of the walk.
    expected, regression, rng = checkpoints(X, y), Reduction.regression, np.random.default_rng(0)

    def rounded_otherwise(*arguments):
        found = regression(*arguments)
        errors = 1 + 1e-15 * rng.normal(size=found.columns.shape)
        return replace(found, columns=found.columns * errors)

    monkeypatch.setattr(Reduction, "regression", rounded_otherwise)
    assert expected
    assert checkpoints(X, y) == expected


def test_no_other_problem_has_the_same_checkpoint(checkpoints):
    X, y = map(np.array, simulate(0, n=60, p=4))
    changes = [
        {},
        {"X": np.nextafter(X, 0)},
        {"y": np.r_[np.nextafter(y[0], 0), y[1:]]},
        {"weights": np.arange(1.0, 61)},
        {"offset": np.arange(60.0)},
        {"groups": np.arange(60) % 6},
        {"groups": np.arange(60) // 10},
        {"always": ["x0"]},
        {"max_size": 3},
        {"model_prior": "uniform"},
        {"prior": bs.priors.Zellner(60)},
        {"prior": bs.priors.Zellner(60.0001)},
        {"prior": bs.priors.Zellner(60, mean=[1, 0, 0, 0])},
    ]
    names = [name for change in changes for name in checkpoints(**{"X": X, "y": y} | change)]
    assert len(set(names)) == len(names) > len(changes)


def test_a_damaged_checkpoint_is_ignored(tmp_path):
    path = tmp_path / "totals.npz"
    Totals([], Tally(*[np.ones(3)] * 7), done=5).save(path)
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    for content in [whole, b"", whole[:-1], whole[:100], *flipped]:
        path.write_bytes(content)
        (restored := Totals([])).restore(path)
        assert restored.done == (5 if content == whole else 0)


def test_an_interrupted_enumeration_resumes(alone, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(enumeration, "_RESUMED_JOBS", 8)
    monkeypatch.setattr(enumeration, "_LONGEST_ROUND", 3)
    work, seen, calls = enumeration._total_job, [], itertools.count(1)

    def counted(*arguments):
        if next(calls) == 8:
            raise KeyboardInterrupt
        seen.append(arguments[-1][0])
        return work(*arguments)

    monkeypatch.setattr(enumeration, "_total_job", counted)
    with pytest.raises(KeyboardInterrupt):
        TREE(cores=1)
    (saved,) = tmp_path.glob("bayesift/*")
    seen.clear()
    TREE(cores=1, prior="hyper-g")
    assert min(seen) == 0
    seen.clear()
    assert_same(TREE(cores=2), alone)
    assert sorted(seen)[:2] == [6, 7]
    assert not list(tmp_path.glob("bayesift/*"))
    saved.write_bytes(b"PK cut short")
    assert_same(TREE(), alone)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("bayesift.inference.cluster._PATIENCE", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(bs.DataError, match="No Dask scheduler answers"), on_cluster(address):
            pass


def test_many_responses_give_the_same_answers_on_a_cluster(client):
    X, y = simulate(0, n=60, p=6)
    each = partial(bs.select_each, X, np.c_[y, y[::-1], -y], method="mcmc", random_seed=1)
    with joblib.parallel_config(backend="dask"):
        there = each()
    with joblib.parallel_config(backend="threading"):
        assert_frame_equal(there.inclusion, each().inclusion)
