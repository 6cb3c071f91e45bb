"""What a grouping or an autoregression adds to the time of a variable selection.

    python benchmarks/selection_groups.py [--recipe | --false-positives]

Times are CPU seconds of the whole call on one core, the least of a few runs, after compiling.
Each simulated fit gets data that follow its own model, since ignoring real groups lets in
many false terms, which slows a sampler.
``--recipe`` also times random effects declared in PyMC round ``add_zellner``.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import bayesift as bs

FORMULA = "log(gsp) ~ log(pcap) + log(hwy) + log(water) + log(util) + log(pc) + log(emp) + unemp"
select = partial(bs.select, cores=1, random_seed=1)


def seconds(call: Callable[[], object], repeats: int) -> float:
    call()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def simulated(n: int, p: int, groups: int) -> tuple[np.ndarray, ...]:
    """X, a response with five effects, the same with ρ = 0.5 within groups, and the groups."""
    rng = np.random.default_rng(0)
    site = rng.integers(groups, size=n)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((groups, p))[site]
    y = X[:, :5] @ np.linspace(2, 8, 5) / np.sqrt(n) + rng.standard_normal(n)
    return X, y, y + rng.standard_normal(groups)[site], site


def row(job: str, plain: Callable[[], object], grouped: Callable, repeats: int) -> float:
    first, second = seconds(plain, repeats), seconds(grouped, repeats)
    print(f"| {job} | {first:.3f} | {second:.3f} | {second / first:.1f} | {grouped().converged} |")
    return second


def false_positives(sets: int = 200) -> None:
    """Five useless columns, and in a second fit a sixth with an effect of one sd of the noise."""
    rng, site, year = np.random.default_rng(0), np.repeat(np.arange(15), 8), np.arange(80)
    found = np.zeros((2, 3))
    for _ in range(sets):
        by_site, walks = rng.standard_normal((15, 7))[site], rng.standard_normal((80, 7)).cumsum(0)
        by_site[:, 0] = (by_site[:, 0] + rng.standard_normal(120)) / np.sqrt(2)
        designs = (by_site, {"groups": site}), (walks, {"time": year})
        for shares, (data, structure) in zip(found, designs, strict=True):
            noise, real, useless = data[:, 0], data[:, 1], data[:, 2:]
            shares[:2] += [
                (select(useless, noise, **s).inclusion > 0.5).mean() for s in ({}, structure)
            ]
            shares[2] += select(data[:, 1:], noise + real, **structure).inclusion.iloc[0] > 0.5
    print("| design | useless, independent | useless, structured | real effect found |")
    for name, shares in zip(["15 sites of 8 rows", "80 years"], found / sets, strict=True):
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |")


def recipe() -> float:
    import pymc as pm

    data, start = bs.datasets.produc(), time.process_time()
    state = data["state"].factorize()[0]
    with pm.Model():
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=48)
        bs.models.add_zellner(FORMULA, data, offset=effects[state])
        pm.sample(chains=4, cores=1, random_seed=1, progressbar=False)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", action="store_true")
    parser.add_argument("--false-positives", action="store_true")
    arguments, data = parser.parse_args(), bs.datasets.produc()
    if arguments.false_positives:
        false_positives()
        return
    print("| job | independent, s | structured, s | ratio | converged |\n|---|---|---|---|---|")
    plain = partial(select, FORMULA, data)
    exact = row("816 rows, 48 groups", plain, partial(select, FORMULA + " + (1 | state)", data), 5)
    row("816 rows, 48 series", plain, partial(select, FORMULA + " + ar(year, state)", data), 5)
    peaks = {}
    for n, p, groups in (
        (10_000, 15, 500),
        (100_000, 15, 5000),
        (816, 100, 48),
        (816, 1000, 48),
        (500, 10_000, 50),
    ):
        X, plain_y, y, site = simulated(n, p, groups)
        job = f"{n:,} rows, {groups:,} groups, p = {p:,}"
        row(job, partial(select, X, plain_y), partial(select, X, y, groups=site), 2)
        if p == 15:
            tracemalloc.start()
            select(X, y, groups=site)
            peaks[job] = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
    for job, peak in peaks.items():
        print(f"Peak allocation, {job}: {peak:.0f} MB")
    if arguments.recipe:
        taken = recipe()
        print(f"The PyMC recipe on the 816 rows: {taken:.1f} s, {taken / exact:,.0f} times as long")


if __name__ == "__main__":
    main()
