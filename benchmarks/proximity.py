"""Rows that are neighbours or relatives: false findings, agreement with nlme, speed and memory.

    python benchmarks/proximity.py [false_findings] [gls] [places] [kinship] [memory]

Times are of the whole call, up to the printed fit, after compiling. ``gls`` needs R's nlme and ape.
``kinship`` uses susieR's genotypes if that is installed. ``memory`` takes about ten minutes.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from fine_mapping import designs, population, traits
from peers import chosen_parts, peak_megabytes, r_version, run_python, run_r, verdict
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import cdist, squareform

import bayesift as bs
from bayesift.data.proximity.places import MAX_PLACES
from bayesift.data.proximity.relatedness import MAX_LABELS

GLS = """
library(ape); library(nlme)
rownames(K) <- colnames(K) <- paste0("s", seq_along(y))
tree <- as.phylo(hclust(as.dist(2 - 2 * K), "average"))
data <- data.frame(X, y = y, species = rownames(K))
fit <- function(held) {
  terms <- reformulate(c("1", names(data)[which(held)]), "y")
  try(gls(terms, data, corPagel(0.5, tree, form = ~species), method = "ML"), silent = TRUE)
}
full <- fit(rep(TRUE, ncol(X)))
put("table", summary(full)$tTable[, 1:2])
put("lambda", coef(full$modelStruct$corStruct))
models <- expand.grid(rep(list(c(FALSE, TRUE)), ncol(X)))
put("seconds", seconds(apply(models, 1, function(held) { fit(held); 0 })))
"""
select = partial(bs.select, progressbar=False, random_seed=1)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    str(call())
    return time.perf_counter() - start


def fields(K: np.ndarray, count: int, rng: np.random.Generator, rho: float = 0.85) -> np.ndarray:
    """Unrelated columns, a share of whose variance follows K."""
    V = rho * K + (1 - rho) * np.eye(len(K))
    return np.linalg.cholesky(V) @ rng.standard_normal((len(K), count))


def on_a_map(n: int, rng: np.random.Generator, smooth: bool = False) -> tuple[np.ndarray, dict]:
    """The correlation of scattered points: exponential, or Matérn 5/2, which the model is not."""
    xy = rng.random((n, 2))
    d = cdist(xy, xy) / 0.2
    K = (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d) if smooth else np.exp(-d)
    return K, {"space": xy}


def on_a_tree(n: int, rng: np.random.Generator, rows: int = 1) -> tuple[np.ndarray, dict]:
    """The correlation of the tips of a Yule tree, with so many rows of each."""
    alive, merges, height = list(range(n)), [], 0.0
    for node in range(n, 2 * n - 1):
        height += rng.exponential(1 / len(alive))
        merges.append([*(alive.pop(rng.integers(len(alive))) for _ in range(2)), height, 2])
        alive.append(node)
    sizes = [1] * n
    for merge in merges:
        sizes.append(sizes[merge[0]] + sizes[merge[1]])
        merge[3] = sizes[-1]
    K = np.kron(1 - squareform(cophenet(np.array(merges))) / height, np.ones((rows, rows)))
    return K, {"covariance": K}


def kinship_of(genotypes: np.ndarray) -> np.ndarray:
    varied = genotypes[:, genotypes.std(axis=0) > 0]
    scaled = (varied - varied.mean(axis=0)) / varied.std(axis=0)
    return scaled @ scaled.T / scaled.shape[1]


def admixed(n: int, p: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Genotypes from three populations with Fst = 0.1, and each person's share of the first."""
    common, shares = rng.uniform(0.1, 0.9, p), rng.dirichlet(np.full(3, 0.3), n)
    return rng.binomial(2, shares @ rng.beta(9 * common, 9 - 9 * common, (3, p))), shares[:, 0]


def false_findings(options: argparse.Namespace) -> None:
    """Six useless columns, and in a second fit a seventh whose slope is half the noise's sd."""
    designs = {
        "200 places": partial(on_a_map, 200),
        "200 places, smoother fields": partial(on_a_map, 200, smooth=True),
        "200 species": partial(on_a_tree, 200),
        "50 species of 4 rows": partial(on_a_tree, 50, rows=4),
    }
    print("| design | as independent | with the structure | real effect found |")
    for name, design in designs.items():
        rng, found = np.random.default_rng(0), []
        for _ in range(options.sets):
            K, structure = design(rng)
            columns = fields(K, 8, rng)
            noise, X = columns[:, 0], columns[:, 1:]
            fits = select(X[:, 1:], noise), select(X[:, 1:], noise, **structure)
            real = select(X, noise + X[:, 0] / 2, **structure).inclusion.iloc[0]
            found.append([*(np.mean(fit.inclusion > 0.5) for fit in fits), real > 0.5])
        plain, ours, real = np.mean(found, axis=0)
        print(
            f"| {name} | {plain:.1%} | {ours:.1%}, {verdict(ours <= 0.05)} | {real:.0%} |",
            flush=True,
        )
    _under_ancestry(options.sets)


def _under_ancestry(sets: int) -> None:
    """The candidates are 500 of the 5,000 markers that give the kinship of 400 people."""
    rng, found = np.random.default_rng(0), []
    for _ in range(sets):
        genotypes, share = admixed(400, 5000, rng)
        X, K = genotypes[:, :500], kinship_of(genotypes)
        y = 0.7 * share / share.std() + rng.standard_normal(400)
        fits = select(X, y), select(X, y, covariance=K)
        real = select(X, y + 0.3 * X[:, 0] / X[:, 0].std(), covariance=K).inclusion.iloc[0]
        shares = [np.mean(fit.inclusion > 0.5) for fit in fits]
        found.append([*shares, real > 0.5, *(len(fit.credible_sets()) for fit in fits)])
    plain, ours, real, *false_sets = np.mean(found, axis=0)
    print(f"| under ancestry | {plain:.2%} | {ours:.3%}, {verdict(ours <= 0.05)} | {real:.0%} |")
    print(
        "False credible sets a trait: {:.2f} as independent, {:.2f} with kinship".format(
            *false_sets
        )
    )


def gls(options: argparse.Namespace) -> None:
    """All 1,024 models of 10 candidates on 200 species, and the full model's estimates."""
    if not (r_version("nlme") and r_version("ape")):
        return
    ratios = []
    for seed in range(options.repeats):
        rng = np.random.default_rng(seed)
        K = on_a_tree(200, rng)[0]
        columns = fields(K, 11, rng, rho=0.7)
        X, y = columns[:, 1:], columns[:, :4] @ [1, 0.5, 0.3, 0.2]
        full = [[f"x{j}" for j in range(10)]]
        table = select(X, y, covariance=K, models=full, prior=bs.priors.Zellner(1e6)).summary()
        str(select(X, -y, covariance=K))
        ours, peer = seconds(partial(select, X, y, covariance=K)), run_r(GLS, X=X, y=y, K=K)
        gaps = np.abs(table["mean"][:11] - peer["table"][:, 0]) / peer["table"][:, 1]
        ratios.append(peer["seconds"][0] / ours)
        print(
            f"{ours:.2f} s to gls's {peer['seconds'][0]:.0f} s. The slopes differ by at most "
            f"{gaps.max():.2f} standard errors. rho is {table['mean']['rho']:.3f} ± "
            f"{table['sd']['rho']:.3f}, and lambda {peer['lambda'][0]:.3f}.",
            flush=True,
        )
    print(f"Median {np.median(ratios):.0f}, worst {min(ratios):.0f}: {verdict(min(ratios) >= 100)}")


def places(options: argparse.Namespace) -> None:
    """12 candidates at 500 places, from a strong field down to none."""
    times = []
    for seed, rho in enumerate([0.5, 0.95, 0.85, 0.6, 0.3, 0.1, 0.0]):
        rng = np.random.default_rng(seed)
        K, structure = on_a_map(500, rng)
        columns = fields(K, 13, rng, rho)
        y = columns[:, :4] @ [1, 0.5, 0.3, 0.1]
        times.append(seconds(partial(select, columns[:, 1:], y, **structure)))
    print(f"500 places: {np.round(times[1:], 1)} s, median {np.median(times[1:]):.1f}")
    print(f"  within 5 s: {verdict(max(times[1:]) <= 5)}")


def kinship(options: argparse.Namespace) -> None:
    """Fine-mapping with and without the kinship of other markers, whose effects the trait has."""
    for name, X in designs(argparse.Namespace(design=None)):
        rng, ratios = np.random.default_rng(0), []
        K = kinship_of(population(5000, rng)(len(X)))
        for y in traits(X, 1 + 4 * options.repeats)[0].T:
            y = y + 0.7 * fields(K, 1, rng, rho=0.999)[:, 0]
            ratios.append(
                seconds(partial(select, X, y, covariance=K)) / seconds(partial(select, X, y))
            )
        middle, worst = np.median(ratios[1:]), max(ratios[1:])
        print(f"{name}, {X.shape}: median {middle:.1f} times as long, worst {worst:.1f}")
        print(f"  at most 3: {verdict(worst <= 3)}", flush=True)


def memory(options: argparse.Namespace) -> None:
    """A fit and a prediction at each limit, in a process that also holds the caller's matrix."""
    for kind in "space", "covariance":
        took, peak = run_python(
            "-c", f"import proximity; proximity.at_limit({kind!r})", cwd=Path(__file__).parent
        )
        print(f"{kind}: {took:.0f} s, {peak / 1000:.1f} GB: {verdict(peak < 4000)}", flush=True)


def at_limit(kind: str) -> None:
    """Without a field every range is plausible, and so is decomposed."""
    rng, n = np.random.default_rng(0), MAX_PLACES if kind == "space" else MAX_LABELS
    X, start = rng.standard_normal((n, 10)), time.perf_counter()
    given = rng.random((n, 2)) if kind == "space" else kinship_of(admixed(n, 1000, rng)[0])
    fit = select(X, X[:, 0] + rng.standard_normal(n), **{kind: given})
    str(fit)
    fit.predict(X[:1000], **({kind: given[:1000]} if kind == "space" else {}))
    print(json.dumps([time.perf_counter() - start, peak_megabytes()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sets", type=int, default=100, help="of each design, for false findings")
    parser.add_argument("--repeats", type=int, default=3, help="data sets to time")
    options, parts = chosen_parts(parser, false_findings, gls, places, kinship, memory)
    for part in parts:
        part(options)


if __name__ == "__main__":
    main()
