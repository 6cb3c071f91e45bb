import os
import signal
import sys
import threading
import time

import joblib
import numpy as np
import pytest

import bayesift as bs
from bayesift.cli.app import main
from bayesift.inference.chains import SamplerOptions, run_chains
from bayesift.inference.jobs import checkpoint, run_jobs


class Walk:
    def __init__(self, rng):
        self.rng, self.x = rng, 0.0

    def advance(self, tuning):
        self.x += self.rng.normal()
        return self.x, tuning


def test_chains_differ_and_do_not_depend_on_the_cores_or_the_backend():
    def run(cores):
        return np.array(run_chains(Walk, SamplerOptions(5, 3, 3, cores, 1, False)))

    one = run(1)
    assert one.shape == (3, 5, 2)
    assert not one[..., 1].any()
    assert len(np.unique(one[..., 0])) == 15
    np.testing.assert_array_equal(run(3), one)
    with joblib.parallel_config(backend="sequential"):
        np.testing.assert_array_equal(run(2), one)


@pytest.mark.parametrize("workers", [1, 2])
def test_no_more_jobs_run_at_once_than_there_are_workers(workers):
    running = set()

    def job(i):
        running.add(i)
        time.sleep(0.01)
        count = len(running)
        running.remove(i)
        return count

    assert max(run_jobs(job, range(6), workers)) <= workers


def test_ctrl_c_ends_the_jobs_and_those_within_them():
    ended = threading.Event()

    def inner(_):
        os.kill(os.getpid(), signal.SIGINT)
        for _ in range(2000):
            time.sleep(0.01)
            try:
                checkpoint()
            except Exception:
                ended.set()
                raise

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_jobs(lambda _: run_jobs(inner, [0], 1), [0], 1)
    finally:
        signal.signal(signal.SIGINT, before)
    assert ended.wait(10)


@pytest.mark.parametrize("fit", [bs.select, bs.functional])
@pytest.mark.parametrize(
    "options",
    [
        {"draws": 10**9},
        {"tune": 10**9},
        {"chains": 1001, "draws": 1, "tune": 0},
        {"chains": 500, "draws": 50_000},
        {"draws": np.int64(2**62)},
    ],
)
def test_an_endless_run_is_refused(fit, options):
    X = np.random.default_rng(0).normal(size=(20, 5))
    with pytest.raises(bs.DataError, match=r"past the limit of 1(,000|0,000,000)\."):
        fit(X[:, 1:], X[:, 0], **options)


@pytest.mark.parametrize("progressbar", [None, True])
def test_chains_run_without_standard_streams(progressbar, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert np.shape(run_chains(Walk, SamplerOptions(5, 3, 2, 1, 1, progressbar))) == (2, 5, 2)


def test_a_command_without_standard_error_keeps_errors_out_of_its_results(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    with pytest.raises(SystemExit, match="2"):
        main(["select", "missing.csv", "--response", "y"])
    sys.stderr.close()
    assert not capsys.readouterr().out
