import json
import os
import runpy
from functools import partial

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from clusters import local_cluster

from bayesift import studies
from bayesift.data.errors import DataError
from bayesift.studies import Estimate, Problem
from bayesift.studies.journal import fingerprint
from bayesift.studies.result import median_error

run = partial(studies.run, progressbar=False)
DESIGN = studies.example(3)


def guess(spread=1.0):
    """A random method. It is a closure, so that workers receive it by value."""
    return lambda task, rng: Estimate(task.y.mean() + spread * rng.normal(size=len(task.X_test)))


def results(study, *methods):
    table = study.table[study.table["metric"] != "seconds"]
    return table[table["method"].isin(methods or study.methods)].reset_index(drop=True)


def logged(path, spread=1.0):
    def method(task, rng):
        with open(path, "a") as stream:
            stream.write(".")
        return Estimate(spread * rng.normal(size=len(task.X_test)))

    return method


def test_score_counts_by_hand():
    truth = np.array([1.0, 0, 2, 0])
    problem = Problem(np.eye(4), np.ones(4), np.ones((2, 4)), np.zeros(2), truth)
    estimate = Estimate(np.array([3.0, 4]), truth + np.array([3, 4, 0, 0]), np.array([1, 1, 0, 1]))
    assert studies.score(problem, estimate) == pytest.approx(
        {"rmse": 12.5**0.5, "coefficient_error": 5, "size": 3, "hits": 1, "false_positives": 2}
    )
    on_grid = Problem(**vars(problem) | {"grid": np.array([0.0, 1, 3, 4])})
    metrics = studies.score(on_grid, estimate)
    assert metrics["coefficient_error"] == pytest.approx(np.sqrt(0.5 * 9 + 1.5 * 16))
    assert metrics["support_accuracy"] == 0.25


def test_results_do_not_depend_on_workers_repeats_or_other_methods():
    def vandal(task, rng):
        task.X[:], task.y[:] = 0, 0
        return Estimate(rng.normal(size=len(task.X_test)))

    alone = run(DESIGN, {"guess": guess()}, 4)
    crowd = run(DESIGN, {"vandal": vandal, "guess": guess()}, 6, n_jobs=2)
    pd.testing.assert_frame_equal(results(alone), results(crowd, "guess").head(4), check_exact=True)
    assert alone.values()["guess"].is_unique
    assert not results(alone).equals(results(run(DESIGN, {"guess": guess()}, 4, random_seed=1)))


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_every_backend_gives_the_same_results(backend, tmp_path):
    methods = {"guess": guess(), "bayesift": studies.selection()}
    with joblib.parallel_config(backend=backend, n_jobs=2):
        spread = run(DESIGN, methods, 3, store=tmp_path / "study.jsonl")
    assert spread.failures.empty
    pd.testing.assert_frame_equal(results(spread), results(run(DESIGN, methods, 3)))


def test_a_dask_cluster_gives_the_same_results(tmp_path):
    methods = {"guess": guess(), "dantzig": studies.dantzig}
    cluster = local_cluster()

    def with_process(problem, estimate):
        return studies.score(problem, estimate) | {"process": os.getpid()}

    with cluster, joblib.parallel_config(backend="dask"):
        remote = run(DESIGN, methods, 4, score=with_process, store=tmp_path / "study.jsonl")
    assert os.getpid() not in remote.values("process").to_numpy()
    pd.testing.assert_frame_equal(
        remote.values(), run(DESIGN, methods, 4).values(), check_exact=True
    )


def test_an_interrupted_study_resumes_and_takes_new_methods(tmp_path):
    store, calls, stop = tmp_path / "study.jsonl", tmp_path / "calls", tmp_path / "stop"

    def design(rng):
        if stop.exists() and calls.exists() and len(calls.read_text()) == 3:
            raise KeyboardInterrupt
        return DESIGN(rng)

    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        run(design, {"a": logged(calls)}, 5, store=store)
    stop.unlink()
    store.write_bytes(store.read_bytes()[:-20])
    methods = {"a": logged(calls), "b": guess()}
    resumed = run(design, methods, 5, store=store)
    assert len(calls.read_text()) == 6  # Five repeats, and again the one whose line was cut.
    pd.testing.assert_frame_equal(
        run(design, methods, 5, store=store, n_jobs=2).table, resumed.table
    )
    assert len(calls.read_text()) == 6
    pd.testing.assert_frame_equal(results(resumed), results(run(design, methods, 5)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry | {"key": []},
        lambda entry: entry | {"repeat": [0]},
        lambda entry: entry | {"metrics": None},
        lambda entry: entry | {"metrics": dict.fromkeys(entry["metrics"], 7.0)},
        lambda entry: 3,
    ],
)
def test_a_damaged_result_is_computed_again(tmp_path, damage):
    store, calls = tmp_path / "study.jsonl", tmp_path / "calls"
    expected = run(DESIGN, {"a": logged(calls)}, 2, store=store)
    header, first, second = store.read_text().splitlines()
    store.write_text("\n".join([header, json.dumps(damage(json.loads(first))), second]))
    again = run(DESIGN, {"a": logged(calls)}, 2, store=store)
    pd.testing.assert_frame_equal(results(again), results(expected))
    assert len(calls.read_text()) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"design": studies.example(4)},
        {"methods": {"a": guess(2.0)}},
        {"random_seed": 1},
        {"score": lambda problem, estimate: {"rmse": estimate.prediction[0]}},
    ],
)
def test_stored_results_are_not_reused_after_a_change(tmp_path, change):
    arguments = {"design": DESIGN, "methods": {"a": guess()}, "repeats": 2}
    run(**arguments, store=tmp_path / "s")
    again = run(**arguments | change, store=tmp_path / "s")
    pd.testing.assert_frame_equal(results(again), results(run(**arguments | change)))


def test_a_changed_constant_of_a_script_counts_as_a_change(tmp_path):
    script = {"Estimate": Estimate, "LEVEL": 0.0}
    exec("def flat(task, rng): return Estimate(0 * task.X_test[:, 0] + LEVEL)", script)
    run(DESIGN, [script["flat"]], 1, store=tmp_path / "s")
    script["LEVEL"] = 100.0
    assert run(DESIGN, [script["flat"]], 1, store=tmp_path / "s").values().iloc[0, 0] > 90


def test_a_function_is_known_by_its_text_and_its_helpers_not_by_its_place(tmp_path):
    text = "K = 1\ndef helper(x): return K * x\ndef method(x): return [helper(v) for v in x]\n"
    versions = [text, "# A new line.\n" + text, text.replace("K * x", "K + x"), text + "K = 2\n"]
    prints = []
    for i, version in enumerate(versions):
        (tmp_path / f"{i}.py").write_text(version)
        prints.append(fingerprint(runpy.run_path(tmp_path / f"{i}.py")["method"]))
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3


def test_our_methods_stay_gaussian_unless_told_otherwise():
    X = np.random.default_rng(0).normal(size=(40, 3))
    task, rng = studies.Task(X, (X[:, 0] > 0.5) * 1.0, X), np.random.default_rng(0)
    assert studies.selection()(task, rng).prediction.min() < 0
    assert studies.selection(family="bernoulli")(task, rng).prediction.min() >= 0


def test_a_foreign_file_is_left_alone(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2")
    with pytest.raises(DataError, match="not a study's file"):
        run(DESIGN, {"a": guess()}, 1, store=tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "a,b\n1,2"


def test_a_failure_is_reported_and_costs_nothing_else():
    def fragile(task, rng):
        if task.y[0] > 0:
            raise ZeroDivisionError("no luck")
        return Estimate(np.zeros(len(task.X_test)))

    def column(task, rng):
        return Estimate(np.zeros((len(task.X_test), 1)))

    study = run(DESIGN, {"fragile": fragile, "column": column, "guess": guess()}, 12)
    lost = study.failures["method"].value_counts()
    assert 0 < lost["fragile"] < 12
    assert study.summary()["repeats"].to_dict() == {"fragile": 12 - lost["fragile"], "guess": 12}
    assert repr(study).splitlines()[0].startswith(("fragile failed", "column failed"))
    assert "ZeroDivisionError: no luck" in repr(study)
    assert "shape (200, 1)" in repr(study)


def test_a_crashed_worker_costs_only_its_repeat():
    expected = run(DESIGN, {"a": guess()}, 3)
    marked = DESIGN(np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1,)))).y[0]
    healthy = guess()

    def crash(task, rng):
        return os._exit(1) if task.y[0] == marked else healthy(task, rng)

    study = run(DESIGN, {"a": crash}, 3, n_jobs=2)
    assert study.failures["repeat"].tolist() == [1]
    pd.testing.assert_frame_equal(study.values(), expected.values().drop(1))


def test_monte_carlo_errors_match_the_spread_of_the_statistic():
    samples = pd.DataFrame(np.random.default_rng(0).normal(size=(101, 400)))
    # The sd of 400 medians is itself known to 1 / sqrt(800).
    assert samples.apply(median_error).mean() == pytest.approx(samples.median().std(), rel=0.14)
    study = run(DESIGN, {"a": guess(), "b": guess(2.0)}, 9)
    gaps = study.values()["b"] - study.values()["a"]
    row = study.summary(baseline="a").loc["b"]
    assert row.tolist() == pytest.approx([gaps.mean(), gaps.std() / 3, 9])


def test_names_stay_text_in_the_plot_and_the_progress_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    study = studies.run(DESIGN, {r"$\bad$": guess()}, 3, title="[/oops]")
    shown = capsys.readouterr()
    assert "[/oops]" in shown.err
    assert not shown.out
    ax = study.plot()
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_text() == r"$\bad$"
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"repeats": 0}, "repeats"),
        ({"random_seed": -1}, "random_seed"),
        ({"methods": []}, "at least one"),
        ({"methods": [guess(), guess()]}, "distinct names"),
        ({"methods": {"a": 3}}, "a must be a function"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(DataError, match=message):
        run(**{"design": DESIGN, "methods": {"a": guess()}} | change)
