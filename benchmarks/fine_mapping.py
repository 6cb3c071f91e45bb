"""Credible sets on genotypes, beside susieR's.

python benchmarks/fine_mapping.py [sets] [priors] [summary] [--traits 100] [--design NAME]

There are two designs: susieR's N3finemapping genotypes (574 × 1,001), if susieR is installed, and
simulated mosaics of a few founders' haplotypes (1,000 × 1,500). A trait has 1 to 5 causal columns
with normal effects, which explain 5%, 10%, 20% or 40% of its variance. Both programs run with their
defaults, and each call is timed from the arrays to the sets.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from peers import r_version, run_r, verdict

import bayesift as bs

SUSIE = """
invisible(suppressMessages(susieR::susie(X, Y[, 1])))
members <- matrix(0, ncol(Y), ncol(X))
times <- matrix(0, ncol(Y), 2)
for (i in seq_len(ncol(Y))) {
  took <- system.time(gcFirst = FALSE, {
    fit <- suppressMessages(susieR::susie(X, Y[, i]))
    capture.output(summary(fit))
  })
  times[i, ] <- c(took[["elapsed"]], took[["user.self"]] + took[["sys.self"]])
  for (set in seq_along(fit$sets$cs)) {
    columns <- fit$sets$cs[[set]]
    members[i, columns] <- members[i, columns] + 2^(set - 1)
  }
}
put("members", members)
put("times", times)
"""
Sets = list[np.ndarray]


def population(p: int, rng: np.random.Generator) -> Callable[[int], np.ndarray]:
    """A function that draws genotypes of people whose haplotypes are mosaics of 24 founders'."""
    founders, order = np.empty((24, p), bool), rng.permutation(24)
    for j in range(p):
        order = rng.permutation(24) if rng.random() < 0.03 else order
        carriers = np.roll(order, -6 * rng.integers(4))[: rng.choice([2, 3, 6, 12])]
        founders[:, j] = np.isin(np.arange(24), carriers)

    def draw(n: int) -> np.ndarray:
        jumps = rng.random((2 * n, p)) < 0.01
        last = np.maximum.accumulate(np.where(jumps, np.arange(p), 0), axis=1)
        source = np.take_along_axis(rng.integers(24, size=(2 * n, p)), last, axis=1)
        alleles = founders[source, np.arange(p)] ^ (rng.random((2 * n, p)) < 0.002)
        return alleles[:n].astype(float) + alleles[n:]

    return draw


def designs(options: argparse.Namespace) -> Iterator[tuple[str, np.ndarray]]:
    if options.design != "mosaic" and r_version("susieR"):
        script = 'data(N3finemapping, package = "susieR"); put("X", N3finemapping$X)'
        yield "N3finemapping", run_r(script)["X"]
    if options.design != "N3":
        yield "Mosaics", population(1500, np.random.default_rng(0))(1000)


def traits(X: np.ndarray, count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    Y, causal = np.empty((len(X), count)), []
    for i in range(count):
        rng, share = np.random.default_rng([1, i]), (0.05, 0.1, 0.2, 0.4)[i // 5 % 4]
        causal.append(rng.choice(X.shape[1], 1 + i % 5, replace=False))
        mean = X[:, causal[-1]] @ rng.standard_normal(len(causal[-1]))
        Y[:, i] = mean / mean.std() * np.sqrt(share / (1 - share)) + rng.standard_normal(len(X))
    return Y, causal


def sets_of(fit: bs.SelectionFit, level: float = 0.95) -> Sets:
    sets = fit.credible_sets(level)["terms"]
    return [np.array([int(term[1:]) for term in terms]) for terms in sets]


def susie_sets(result: dict[str, np.ndarray]) -> list[Sets]:
    """By trait, the sets in what the script ``SUSIE`` returned."""
    bits = [
        [np.flatnonzero(row >> i & 1) for i in range(10)] for row in result["members"].astype(int)
    ]
    return [[columns for columns in row if len(columns)] for row in bits]


def tally(found: list[Sets], causal: list[np.ndarray]) -> tuple[int, int, int, float]:
    """The sets, those that hold a causal column, the causal columns in a set, the median size."""
    pairs = list(zip(found, causal, strict=True))
    right = [np.isin(columns, truth).any() for sets, truth in pairs for columns in sets]
    held = sum(np.isin(truth, np.concatenate([[], *sets])).sum() for sets, truth in pairs)
    sizes = [len(columns) for sets in found for columns in sets]
    return len(right), sum(right), held, float(np.median(sizes or [0]))


def line(name: str, counts: tuple[int, int, int, float]) -> str:
    count, right, held, size = counts
    share = f"{right} of {count} sets right ({right / max(count, 1):.3f})"
    return f"  {name}: {share}, {held} causal columns found, median size {size:g}"


def sets(options: argparse.Namespace) -> None:
    for name, X in designs(options):
        Y, causal = traits(X, options.traits)
        print(f"{name}: {options.traits} traits with {sum(map(len, causal))} causal columns")
        found, times, converged = [], [], 0
        bs.select(X, Y[:, 0], progressbar=False).credible_sets()
        for i, y in enumerate(Y.T):
            start = np.array([time.perf_counter(), time.process_time()])
            fit = bs.select(X, y, random_seed=i, progressbar=False)
            found.append(sets_of(fit))
            times.append([time.perf_counter(), time.process_time()] - start)
            converged += fit.converged
        ours, seconds = tally(found, causal), np.mean(times, axis=0)
        spent = "{:.3f} s a call ({:.3f} s of CPU)".format
        print(f"{line('bayesift', ours)}; {spent(*seconds)}; {converged} converged", flush=True)
        print(f"    share at least 0.93: {verdict(ours[1] >= 0.93 * ours[0])}")
        if not (version := r_version("susieR")):
            continue
        peer = run_r(SUSIE, X=X, Y=Y)
        theirs = tally(susie_sets(peer), causal)
        ratio = seconds / peer["times"].mean(axis=0)
        print(f"{line(f'susieR {version}', theirs)}; {spent(*peer['times'].mean(axis=0))}")
        print(f"    at least as many found: {verdict(ours[2] >= theirs[2])}")
        print(f"    sets no larger: {verdict(ours[3] <= theirs[3])}")
        print(
            f"    {ratio[0]:.2f} of its time ({ratio[1]:.2f} in CPU); at most all of it: "
            f"{verdict(ratio[0] <= 1)}; at most half: {verdict(ratio[0] <= 0.5)}",
            flush=True,
        )


def priors(options: argparse.Namespace) -> None:
    for name, X in designs(options):
        (Y, causal), p = traits(X, options.traits), X.shape[1]
        print(f"{name}: the prior on the models")
        for a, b in ((1, p), (1, p / 5), (1, 1), (5, p)):
            label, prior = f"BetaBinomial({a}, {b:g})", bs.priors.BetaBinomial(a, b)
            found, wider, favoured, chance = [], [], 0, 0.0
            for i, y in enumerate(Y.T):
                fit = bs.select(X, y, model_prior=prior, random_seed=i, progressbar=False)
                chance = chance or fit.prior_inclusion.mean()
                found.append(sets_of(fit))
                wider.append(sets_of(fit, 0.9))
                favoured += (fit.inclusion.iloc[causal[i]] > chance).sum()
            odds = f"prior inclusion {chance:.2g}, exceeded by {favoured} causal columns"
            print(f"{line(label, tally(found, causal))}; {odds}")
            print(f"  {line('at level 0.9', tally(wider, causal))}", flush=True)


def summary(options: argparse.Namespace) -> None:
    rng, n, p, count = np.random.default_rng(2), 20_000, 300, options.traits // 4
    draw = population(p, rng)
    X = draw(n)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    R, panel, causal = X.T @ X / n, np.corrcoef(draw(500).T), []
    print(f"Summary statistics of {n:,} people and {p} columns: {count} traits, scores up to 40")
    results: dict[str, list[Sets | None]] = {}
    for i in range(count):
        causal.append(rng.choice(p, 1 + i % 3, replace=False))
        scores = rng.uniform(5, (10, 20, 40)[i // 3 % 3], len(causal[-1]))
        y = X[:, causal[-1]] @ (scores * rng.choice([-1, 1], len(scores))) / np.sqrt(n)
        y += rng.standard_normal(n)
        r = (y - y.mean()) @ X / (n * y.std())
        z = r * np.sqrt((n - 2) / (1 - r**2))
        wrong = np.isin(np.arange(p), rng.choice(np.argsort(-np.abs(z))[:20], 3, replace=False))
        spoiled = np.arange(p) == np.argsort(-np.abs(z))[i % 5]
        half = np.corrcoef(X[::2, spoiled].T, y[::2])[0, 1]
        fewer = np.where(spoiled, half * np.sqrt((n / 2 - 2) / (1 - half**2)), z)
        cases: dict[str, tuple[Any, ...]] = {
            "own R": (z, R, "auto"),
            "R of 500 others": (z, panel, "auto"),
            "the same, reference=500": (z, panel, 500),
            "the same, unchecked": (z, panel, "same"),
            "three signs reversed": (np.where(wrong, -z, z), R, "auto"),
            "R to two decimals": (z, R.round(2), "auto"),
            "a top score from half the people": (fewer, R, "auto"),
            "a top score filled with 0": (np.where(spoiled, 0, z), R, "auto"),
            "scores capped at 15": (z.clip(-15, 15), R, "auto"),
            "R squared": (z, R**2, "auto"),
        }
        for label, (given, matrix, reference) in cases.items():
            try:
                fit = bs.select_summary(
                    given, matrix, n, reference=reference, max_size=10, random_seed=i
                )
                results.setdefault(label, []).append(sets_of(fit))
            except bs.DataError:
                results.setdefault(label, []).append(None)
    print(f"  {sum(map(len, causal))} causal columns")
    for label, found in results.items():
        refused = sum(sets is None for sets in found)
        print(f"{line(label, tally([sets or [] for sets in found], causal))}; {refused} refused")


def main() -> None:
    parts = {part.__name__: part for part in (sets, priors, summary)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--traits", type=int, default=100)
    parser.add_argument("--design", choices=["N3", "mosaic"], help="one alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
