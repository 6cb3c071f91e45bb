"""Time every feature and interface, for each method and family, at three sizes. Prints Markdown.

python benchmarks/everything.py [--methods ...] [--cases ...] [--sizes ...] [--jobs ...]

Every interface gives the same fit object, so the features are timed on one of them. A job that
would repeat a slow fit many times is left out: raise --patience to have it. It needs glibc.
"""

import argparse
import contextlib
import ctypes
import gc
import io
import logging
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from peers import peak_megabytes
from scipy.special import expit

import bayesift as bs
from bayesift.analysis.report import report
from bayesift.cli.app import main as command_line

FAMILIES = ("gaussian", "student", "bernoulli", "binomial", "poisson", "negative-binomial")
FAMILIES += ("ordinal", "cox")
NOISES = ("grouped", "space", "related")
CASES = {"select": (*FAMILIES, *NOISES, "imputed", "wide"), "functional": (*FAMILIES, *NOISES)}
SIZES = ("small", "usual", "tenfold")
#: Rows and columns at each size.
SHAPES = {
    "select": ((60, 5), (300, 10), (3000, 10)),
    "wide": ((200, 50), (200, 200), (200, 2000)),
    "functional": ((40, 20), (150, 60), (1500, 60)),
}
#: About how many fits a job takes, if more than none.
FITS = {"cross-validate": 5, "sensitivity": 6, "pm.sample": 3}
FITS |= {"formula": 1, "scikit-learn": 1, "command line": 1}


@dataclass
class Case:
    """One data set, and the ways to fit it."""

    method: str
    family: str
    X: pd.DataFrame
    y: np.ndarray
    #: The trials, events, groups, places or covariance, if there are any.
    rows: dict[str, Any]
    sampling: dict[str, int]
    folder: Path
    fit: Any = None

    @property
    def table(self) -> pd.DataFrame:
        table = self.X.assign(y=self.y)
        for name, value in self.rows.items():
            if name == "covariance":
                table = table.reset_index(names="species")
            else:
                table = table.join(value) if name == "space" else table.assign(**{name: value})
        return table

    @property
    def impute(self) -> dict[str, bool]:
        return {"impute": True} if self.X.isna().any(axis=None) else {}

    @property
    def options(self) -> dict[str, Any]:
        quiet = {"random_seed": 0, "progressbar": False}
        return {"family": self.family, **quiet, **self.sampling, **self.impute}

    def arrays(self) -> None:
        self.fit = getattr(bs, self.method)(self.X, self.y, **self.rows, **self.options)

    def formula(self) -> None:
        given = {name: name for name in ("trials", "event") if name in self.rows}
        given |= {name: self.rows[name] for name in ["covariance"] if name in self.rows}
        terms = {"groups": " + (1 | groups)", "space": " + space(east, north)"}
        formula = "y ~ ." + "".join(terms.get(name, "") for name in self.rows)
        bs.select(formula, self.table, **given, **self.options)

    def pymc(self) -> None:
        import pymc as pm

        declare = bs.models.zellner if self.method == "select" else bs.models.histogram
        with declare(self.X, self.y, family=self.family, **self.rows):
            pm.sample(**self.sampling, cores=1, quiet=True, compute_convergence_checks=False)

    def scikit_learn(self) -> None:
        from bayesift import estimators

        name = "Selection" if self.method == "select" else "Functional"
        options = {"random_state": 0, **self.sampling, **self.impute}
        if self.family == "bernoulli":
            estimator = getattr(estimators, f"{name}Classifier")(**options)
        else:
            estimator = getattr(estimators, f"{name}Regressor")(family=self.family, **options)
        estimator.fit(self.X, self.y, **self.rows).predict(self.X)

    def command(self) -> None:
        """Read the file, fit and print, within this process."""
        words = [self.method, str(self.folder / "data.csv"), "--response", "y"]
        for flag, value in {"family": self.family, "seed": 0, **self.sampling}.items():
            words += [f"--{flag}", str(value)]
        values = {"space": "east,north", "covariance": str(self.folder / "covariance.csv")}
        for name in self.rows:
            words += [f"--{name.replace('groups', 'group')}", values.get(name, name)]
        words += [f"--{name}" for name in self.impute]
        said = io.StringIO()
        try:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
                command_line(words)
        except SystemExit as stop:
            if stop.code == 2:
                raise RuntimeError(said.getvalue()) from stop

    def plot(self) -> None:
        first = "plot_inclusion" if self.method == "select" else "plot_coefficient"
        getattr(self.fit, first)()
        plt.gcf().canvas.draw()
        plt.close("all")

    def jobs(self) -> dict[str, Callable[[], object]]:
        selects, path = self.method == "select", self.folder / "fit.nc"
        known = {k: v for k, v in self.rows.items() if k not in ("event", "covariance")}
        jobs = {
            "fit, arrays": self.arrays,
            "summary": lambda: self.fit.summary(),
            "sets or windows": lambda: self.fit.credible_sets() if selects else self.fit.windows(),
            "print": lambda: repr(self.fit),
            "predict": lambda: self.fit.predict(self.X, **known),
            "idata": lambda: self.fit.idata,
            "plot": self.plot,
            "report": lambda: report(self.fit),
            "save": lambda: self.fit.save(path),
            "load": lambda: bs.load(path),
            "cross-validate": lambda: self.fit.cross_validate(5, random_seed=0),
            "sensitivity": lambda: self.fit.sensitivity(),
            "formula": self.formula,
            "scikit-learn": self.scikit_learn,
            "command line": self.command,
            "pm.sample": self.pymc,
        }
        if not selects:
            del jobs["formula"]
        if self.rows.keys() - {"groups"}:
            del jobs["scikit-learn"]
        if self.impute:
            del jobs["pm.sample"]
        return jobs


def simulate(method: str, name: str, size: str, draws: int, folder: Path) -> Case:
    """Three effects among correlated columns, or two windows of a random walk."""
    n, p = SHAPES["wide" if name == "wide" else method][SIZES.index(size)]
    rng, slopes = np.random.default_rng(0), np.zeros(p)
    if method == "select":
        X = pd.DataFrame(rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))).add_prefix("x")
        slopes[:3] = 1.0, -0.7, 0.3
    else:
        X = pd.DataFrame(rng.normal(size=(n, p)).cumsum(axis=1)).rename(columns=str)
        slopes[p // 5 : p // 3], slopes[3 * p // 5 : 3 * p // 4] = 1.0, -1.0
    eta = X.to_numpy() @ slopes
    eta, rows = eta / eta.std(), {}
    if name == "grouped":
        rows["groups"] = np.arange(n) // 6
        eta = eta + rng.normal(size=n)[rows["groups"]]
    if name in ("space", "related"):  # Three rows share each place, or each label.
        xy, site = rng.random((n // 3 + 1, 2)), np.arange(n) // 3
        K = np.exp(-np.linalg.norm(xy[:, None] - xy, axis=2) / 0.2)
        eta = eta + (np.linalg.cholesky(K) @ rng.normal(size=len(K)))[site]
        rows["space"] = pd.DataFrame(xy[site], columns=["east", "north"])
    if name == "related":
        labels = pd.Index([f"s{k}" for k in range(len(K))])
        X, rows = X.set_axis(labels[site]), {"covariance": pd.DataFrame(K, labels, labels)}
        rows["covariance"].to_csv(folder / "covariance.csv")
    if name == "imputed":
        X.iloc[:, :3] = X.iloc[:, :3].mask(rng.random((n, 3)) < 0.15)
    if name == "cox":
        rows["event"] = 1 * (rng.random(n) < 0.7)
    if name == "binomial":
        rows["trials"] = rng.integers(2, 12, n)
    responses = {
        "student": lambda: eta + rng.standard_t(3, n),
        "bernoulli": lambda: rng.binomial(1, expit(1.5 * eta)),
        "binomial": lambda: rng.binomial(rows["trials"], expit(eta)),
        "ordinal": lambda: 1 + np.digitize(rng.logistic(eta), [-1, 0, 1.5]),
        "cox": lambda: rng.exponential(np.exp(-eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative-binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
    }
    y = responses.get(name, lambda: eta + rng.normal(size=n))()
    sampling = {"draws": draws, "tune": draws // 2, "chains": 2}
    case = Case(method, name if name in FAMILIES else "gaussian", X, y, rows, sampling, folder)
    case.table.to_csv(folder / "data.csv", index=False)
    return case


def measure(job: Callable[[], object], clock: Callable[[], float]) -> dict[str, Any]:
    """The seconds, and the megabytes by which the process grew at its peak."""
    # Memory that earlier jobs freed goes back to the system, or this one would reuse it unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present.
    before, start = peak_megabytes(), clock()
    try:
        job()
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {"seconds": clock() - start, "megabytes": max(peak_megabytes() - before, 0)}


def run(options: argparse.Namespace, folder: Path) -> pd.DataFrame:
    clock, found, warm = time.process_time if options.cpu else time.perf_counter, [], set()
    for method in options.methods:
        for name in (name for name in CASES[method] if name in (options.cases or [name])):
            # Imports and compiled code are loaded on a small case first, and not counted.
            for job, call in simulate(method, name, "small", 20, folder).jobs().items():
                if job == "fit, arrays" or (job in (options.jobs or [job]) and job not in warm):
                    measure(call, clock)
                    warm.add(job)
            for size in options.sizes:
                one_fit = 0.0
                gc.collect()
                for job, call in simulate(method, name, size, options.draws, folder).jobs().items():
                    wanted = job == "fit, arrays" or job in (options.jobs or [job])
                    if wanted and FITS.get(job, 0) * one_fit <= options.patience:
                        row = {"method": method, "case": name, "size": size, "job": job}
                        found.append(row | measure(call, clock))
                        one_fit = one_fit or found[-1].get("seconds", np.inf)
        warm.difference_update(set(warm) - {"pm.sample"})
    return pd.DataFrame(found, columns=[*found[0].keys() | {"error", "seconds", "megabytes"}])


def markdown(table: pd.DataFrame) -> str:
    rows = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [*rows, *table.itertuples()])


def by_size(found: pd.DataFrame, value: str, sizes: list[str], form: Callable) -> pd.DataFrame:
    """A cell for each job and case, which holds the sizes one after another."""
    wide = found.pivot(index=["job", "case"], columns="size", values=value).reindex(columns=sizes)
    cells = wide.apply(lambda row: " / ".join("–" if v != v else form(v) for v in row), axis=1)
    return cells.unstack().reindex(found["job"].unique(), columns=found["case"].unique()).fillna("")


def show(found: pd.DataFrame, sizes: list[str]) -> None:
    for method, part in found.groupby("method", sort=False):
        print(f"### `bs.{method}`\n\nSeconds, {' / '.join(sizes)}:\n")
        print(
            markdown(by_size(part, "seconds", sizes, lambda v: f"{v:.{1 + (v < 1) + (v < 0.01)}f}"))
        )
        print(f"\nMegabytes added at the peak, {' / '.join(sizes[-2:])}:\n")
        print(markdown(by_size(part, "megabytes", sizes[-2:], "{:.0f}".format)), end="\n\n")
    if {"usual", "tenfold"} <= set(sizes):
        keys = ["method", "case", "job"]
        wide = found.pivot(index=keys, columns="size", values=["seconds", "megabytes"])
        # The floors keep a ratio of two trifles from leading.
        usual = wide.xs("usual", axis=1, level=1).clip(lower=[0.02, 10], axis=1)
        growth = (wide.xs("tenfold", axis=1, level=1) / usual).dropna()
        worst = growth.loc[growth.max(axis=1).nlargest(6).index].round(1)
        print("### The steepest growth\n\nTenfold over usual, where 10 is linear:\n")
        print(markdown(worst.set_axis(worst.index.map(", ".join))))
    for row in found.dropna(subset="error").itertuples():
        print(f"\nFAILED {row.method}, {row.case}, {row.size}, {row.job}: {row.error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cases", nargs="+", choices=CASES["select"])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--jobs", nargs="+", help="rows of the tables; the fit is always timed")
    parser.add_argument("--draws", type=int, default=250, help="for each of two chains")
    parser.add_argument("--patience", type=float, default=8, help="seconds of repeated fits")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = parser.parse_args()
    plt.switch_backend("Agg")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        found = run(options, Path(folder))
    show(found, options.sizes)
    raise SystemExit(found["error"].notna().any().item())


if __name__ == "__main__":
    main()
