"""How far enumeration reaches: by skipping subtrees, and on a Dask cluster.

python benchmarks/selection_scale.py [skipping] [cluster] [--growth datafls.csv]

The growth data are ``datafls`` of R's BMS, written with ``write.csv(row.names = FALSE)``.
"""

import argparse
import time
from importlib.util import find_spec
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from peers import chosen_parts, verdict
from selection_exact import answer, median_seconds, simulate

import bayesift as bs
from bayesift.custom_steps.kernels.selection.tree import SUM
from bayesift.data.tables.inputs import make_table
from bayesift.inference.selection.engines import traversals
from bayesift.inference.selection.engines.tree_plan import TreePlan, walking_order
from bayesift.inference.selection.scorers.gaussian import GaussianScorer
from bayesift.models.selection.problem import make_problem

PROBES = 4000


def probe(label: str, X: np.ndarray, y: np.ndarray, **priors: str) -> None:
    """Walk a random sample of the tree's tasks, which foretells the whole walk."""
    evidence = GaussianScorer(make_problem(make_table(X, y), **priors), enumerated=False).evidence
    plan = TreePlan(evidence, walking_order(evidence))
    limits, rng = plan.limits(1024, True), np.random.default_rng(0)
    tasks = np.sort(rng.integers(1 << plan.head, size=PROBES))
    totals = np.concatenate([walked.log_total for walked, _ in plan.walk(tasks, limits, SUM)])
    heavy = np.count_nonzero(totals >= limits.solved)
    print(
        f"  {label}: {len(totals) / PROBES:.1%} of 2^{evidence.p} models are walked, and "
        f"{heavy / PROBES:.1%} are in subtrees whose exact weight is over the limit"
    )


def skipping(options: argparse.Namespace) -> None:
    print("Skipping, with 2,000 rows and 38 independent candidates")
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((2000, 38)), rng.standard_normal(2000)
    answer(*simulate(200, 15))
    for effects in 30, 20, 15:
        start = time.perf_counter()
        fit = bs.select(X, X[:, :effects].sum(axis=1) + noise, method="exact", progressbar=False)
        seconds = time.perf_counter() - start
        print(f"  {effects} clear effects: {seconds:.2f} s, skipped mass {fit.skipped_mass:.0e}")
    if options.growth:
        data = pd.read_csv(options.growth)
        X, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
        probe("growth, bric and uniform", X, y, prior="bric", model_prior="uniform")
        probe("growth, bric and beta-binomial", X, y, prior="bric")
        probe("growth, the default priors", X, y)
    else:
        print("  The growth data were not given, so they are left out.")


def cluster(options: argparse.Namespace) -> None:
    if find_spec("distributed") is None:
        print("Dask is not installed, so the cluster is left out.")
        return
    from distributed import Client, LocalCluster

    print("A local Dask cluster, p = 29: the median of three turns each")
    data, seconds, found = simulate(200, 29), {1: [], 2: []}, {}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    for workers in (1, 2) * 3:
        local = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=quiet,
        )
        with local, Client(local), joblib.parallel_config(backend="dask"):
            # Enough jobs that every worker has imported the package and loaded the kernels.
            answer(*simulate(200, 27))
            start = time.perf_counter()
            found[workers] = answer(*data)
            seconds[workers].append(time.perf_counter() - start)
            if len(seconds[2]) == 3:
                scheduling()
    one, two = (np.median(times) for times in seconds.values())
    threads = median_seconds(lambda: answer(*data), 3)
    print(f"  one worker {one:.2f} s, two {two:.2f} s; local threads {threads:.2f} s")
    print("  by turn:", ", ".join(f"{ratio:.2f}" for ratio in np.divide(*seconds.values())))
    print(f"  {one / two:.2f} times as fast, target 1.7: {verdict(one / two >= 1.7)}")
    print(f"  the results are identical: {np.array_equal(found[1], found[2])}")


def scheduling() -> None:
    """Cut a short enumeration into jobs so small that they are all overhead."""
    with patch.multiple(traversals, _FEWER_JOBS=-1, _PARCEL_MODELS=1):
        start = time.process_time()
        answer(*simulate(200, 24))
        # The client and the scheduler share this process, and are the part that is serial.
        print(f"  scheduling and merging: {(time.process_time() - start) / 256 * 1e3:.1f} ms a job")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--growth", help="a CSV file of the growth data")
    options, parts = chosen_parts(parser, skipping, cluster)
    for part in parts:
        part(options)


if __name__ == "__main__":
    main()
