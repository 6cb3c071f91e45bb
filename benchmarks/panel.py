"""Each job beside its peers, on public tables and simulated designs, up to the printed answer.

    python benchmarks/panel.py [generalised] [gaussian] [fine_mapping] [spectra] [many] [--alone]

A ratio is the peer's elapsed time over ours. Ours is that of ``str(fit)`` for a fresh fit, with
compiled code cached. A peer's is that of its fit and its printed summary, without R's start-up.
Short calls take the median of three runs. The whole panel takes about half an hour.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial

import functional_bliss
import numpy as np
import pandas as pd
import panel_data
from fine_mapping import SUSIE, designs, sets_of, susie_sets, tally, traits
from peers import chosen_parts, r_version, run_r, verdict

import bayesift as bs
from bayesift.custom_steps.selection.table import shared_entries

_TIMED = """
data <- data.frame(y = y, X)
once <- function() seconds(capture.output(suppressWarnings({%s})))
invisible(loadNamespace("%s"))
first <- once()
put("seconds", if (first > 2) first else median(replicate(3, once())))
"""
PEERS = {
    "bic.glm": ("BMA", "summary(BMA::bic.glm(data[-1], y, glm.family = FAMILY()))"),
    "bas.glm": (
        "BAS",
        'print(summary(BAS::bas.glm(y ~ ., FAMILY(), data, method = "deterministic", '
        "n.models = 2^min(ncol(X), 16))))",
    ),
    "bas.lm": (
        "BAS",
        'print(summary(BAS::bas.lm(y ~ ., data, prior = "hyper-g-n", method = "deterministic", '
        "n.models = 2^ncol(X))))",
    ),
}
select = partial(bs.select, progressbar=False, random_seed=0)


def ours(call: Callable[[], object]) -> float:
    def once() -> float:
        shared_entries.cache_clear()
        start = time.perf_counter()
        str(call())
        return time.perf_counter() - start

    first = once()
    return first if first > 2 else float(np.median([once() for _ in range(3)]))


def theirs(peer: str, X: np.ndarray, y: np.ndarray, family: str = "") -> float:
    package, call = PEERS[peer]
    return run_r(_TIMED % (call.replace("FAMILY", family), package), X=X, y=y)["seconds"][0]


def report(job: str, rows: Iterable[tuple[str, dict]], targets: dict[str, float]) -> None:
    """Print each case as it ends, and then each peer's median and worst ratio."""
    print(f"\n{job}")
    table = {}
    for name, found in rows:
        table[name] = found
        print(f"  {name}: " + ", ".join(f"{k} {v:.3g} s" for k, v in found.items()), flush=True)
    seconds = pd.DataFrame(table).T
    for peer in seconds.columns[1:]:
        ratio = seconds[peer] / seconds["bayesift"]
        print(
            f"  {peer}: median {ratio.median():.3g}, worst {ratio.min():.3g} ({ratio.idxmin()}); "
            f"target {targets[peer]} at worst: {verdict(ratio.min() >= targets[peer])}"
        )


def installed(options: argparse.Namespace, *peers: str) -> list[str]:
    return [peer for peer in peers if not options.alone and r_version(PEERS[peer][0])]


def generalised(options: argparse.Namespace) -> None:
    """Neither peer has a negative binomial, so counts are Poisson. bas.glm stops at 2¹⁶ models."""
    peers = installed(options, "bic.glm", "bas.glm")

    def rows(cases: list, family: str, in_r: str) -> Iterable:
        for method in "laplace", "mcmc":
            str(select(*cases[1][1:], family=family, method=method))
        for name, X, y in cases:
            found = {"bayesift": ours(partial(select, X, y, family=family))}
            yield f"{name}, {X.shape}", found | {p: theirs(p, X, y, in_r) for p in peers}

    targets = {"bic.glm": 2, "bas.glm": 30}
    report("Logistic", rows(list(panel_data.logistic()), "bernoulli", "binomial"), targets)
    report("Counts", rows(list(panel_data.counts()), "poisson", "poisson"), targets)


def gaussian(options: argparse.Namespace) -> None:
    peers, cases = installed(options, "bas.lm"), list(panel_data.gaussian())
    str(select(*cases[0][1:]))
    rows = (
        (
            f"{name}, {X.shape}",
            {"bayesift": ours(partial(select, X, y))}
            | {peer: theirs(peer, X, y) for peer in peers},
        )
        for name, X, y in cases
    )
    report("Gaussian", rows, {"bas.lm": 150})


def fine_mapping(options: argparse.Namespace) -> None:
    """Five traits a table, of one to five effects. A background has a fifth of the variance."""
    tables = list(panel_data.genotypes())
    str(select(tables[0][1], traits(tables[0][1], 1)[0][:, 0]))
    for job, background, target in ("sparse", 0.0, 2), ("with a polygenic background", 0.2, 1):
        counts: dict[str, list] = {"bayesift": [], "susieR": []}
        rows = ((f"{name}, {X.shape}", _map(X, background, counts, options)) for name, X in tables)
        report(f"Fine-mapping, {job}", rows, {"susieR": target})
        for program, found in counts.items():
            sets, right, effects = np.sum(found or [[0] * 3], axis=0)
            print(f"  {program}: {effects} effects found, and {sets - right} false of {sets} sets")


def _map(X: np.ndarray, background: float, counts: dict, options: argparse.Namespace) -> dict:
    Y, causal = traits(X, 20)
    Y, causal = Y[:, 10:15], causal[10:15]
    small = (
        (X - X.mean(axis=0)) / X.std(axis=0) @ np.random.default_rng(2).normal(size=(X.shape[1], 5))
    )
    Y = Y + small / small.std(axis=0) * Y.std(axis=0) * (background / (1 - background)) ** 0.5
    start, found = time.perf_counter(), []
    for y in Y.T:
        str(fit := select(X, y))
        found.append(sets_of(fit))
    seconds = {"bayesift": (time.perf_counter() - start) / 5}
    counts["bayesift"].append(tally(found, causal)[:3])
    if not options.alone and r_version("susieR"):
        peer = run_r(SUSIE, X=X, Y=Y)
        counts["susieR"].append(tally(susie_sets(peer), causal)[:3])
        seconds["susieR"] = peer["times"][:, 0].mean()
    return seconds


def spectra(options: argparse.Namespace) -> None:
    """Ours runs until it converges. bliss has its default 5,000 sweeps, with three intervals."""
    cases = list(panel_data.spectra())
    bs.functional(*cases[0][1:], draws=10, tune=0, random_seed=0)

    def rows() -> Iterable:
        for name, X, y in cases:
            start = time.perf_counter()
            str(fit := bs.functional(X, y, family="gaussian", random_seed=0, progressbar=False))
            found = {"bayesift": time.perf_counter() - start}
            if not options.alone and r_version("bliss"):
                grid = np.linspace(0, 1, X.shape[1])
                found["bliss"] = functional_bliss.run(X, y, grid, 3)["seconds"][0]
            yield f"{name}, {X.shape}" + ", NOT CONVERGED" * (not fit.converged), found

    report("Curves", rows(), {"bliss": 5})


def many(options: argparse.Namespace) -> None:
    """``select_each``, on 200 traits of real genotypes, and on 1,000 responses of 15 candidates."""
    each = partial(bs.select_each, progressbar=False, random_seed=0)
    name, X = next(designs(argparse.Namespace(design=None)))
    Y = traits(X, 200)[0]
    each(X, Y[:, :2])
    seconds = ours(partial(each, X, Y))
    print(f"\n200 traits on {name}, {X.shape}: {seconds:.1f} s")
    if not options.alone and r_version("susieR"):
        ratio = run_r(SUSIE, X=X, Y=Y)["times"][:, 0].sum() / seconds
        print(
            f"  a loop of susieR takes {ratio:.2g} times as long; target 4: {verdict(ratio >= 4)}"
        )
    times = []
    for seed, (n, correlation) in enumerate([(100, 0.0), (200, 0.3), (500, 0.0), (300, 0.7)]):
        rng = np.random.default_rng(seed)
        X = panel_data.chain(n, 15, correlation, rng)
        slopes = rng.normal(0, 0.3, (15, 1000)) * (rng.random((15, 1000)) < 0.15)
        times.append(ours(partial(each, X, X @ slopes + rng.standard_normal((n, 1000)))))
    print(f"1,000 responses on 15 candidates: {np.round(times, 1)} s")
    print(f"  within 5 s: {verdict(max(times) <= 5)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments, parts = chosen_parts(parser, generalised, gaussian, fine_mapping, spectra, many)
    warnings.simplefilter("ignore")
    for part in parts:
        part(arguments)
