"""How often weather that has no effect gets a window, and how often a real window is found.

python benchmarks/weather.py [DESIGN ...] [--sets 40] [--seed 0] [--plain]

--plain fits with adjust=(), and tables without their years.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import bayesift as bs

RUN = {"draws": 250, "tune": 150, "chains": 2, "cores": 1, "progressbar": False}
Rng = np.random.Generator


class Study(NamedTuple):
    """The arguments of ``weather_before``, the response, and the true window if there is one."""

    weather: pd.DataFrame
    rows: pd.DataFrame
    y: np.ndarray
    options: dict[str, Any]
    truth: tuple[str, str] | None = None
    family: str = "auto"


def persistent(size: int, phi: float, rng: Rng) -> np.ndarray:
    """An autoregression of variance 1."""
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=size + 100))[100:]


def draw_weather(years: int, rng: Rng, sites: int = 1) -> pd.DataFrame:
    """Daily heat from 1989: a season, 0.5° of warming a decade, spells, and sites 2° apart."""
    days = pd.date_range("1989-01-01", f"{1989 + years}-12-31")
    season = -np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 20) / 365.25)
    shared = 0.05 * np.arange(len(days)) / 365.25 + 2.5 * persistent(len(days), 0.75, rng)
    tables = []
    for site in range(sites):
        heat = rng.normal(11, 2) + rng.normal(9, 0.7) * season + shared
        heat += 1.5 * persistent(len(days), 0.6, rng)
        tables.append(pd.DataFrame({"date": days, "site": site, "heat": heat}))
    return pd.concat(tables, ignore_index=True)


def draw_nests(years: int, each: int, rng: Rng, sites: int = 1) -> pd.DataFrame:
    """So many nests a year at each site, from 1 May to mid-July, with each year's own luck."""
    rows = pd.MultiIndex.from_product([1990 + np.arange(years), range(sites), range(each)])
    nests = rows.to_frame(index=False, name=["year", "site", "nest"])
    nests["day"] = rng.integers(0, 75, len(nests))
    nests["date"] = pd.to_datetime(nests["year"].astype(str) + "-05-01")
    nests["date"] += pd.to_timedelta(nests["day"], "D")
    luck = rng.normal(0, 0.4, years)[nests["year"] - 1990]
    return nests.assign(noise=luck + rng.normal(size=len(nests)))


def yearly_mean(values: pd.Series, dates: pd.Series, first: int, last: int) -> pd.Series:
    """By year, the mean over a span of days of the year."""
    inside = dates.dt.day_of_year.between(first, last)
    return values[inside].groupby(dates[inside].dt.year).mean()


def season(rng: Rng) -> Study:
    """The response falls through the season."""
    nests = draw_nests(25, 8, rng)
    return Study(draw_weather(25, rng), nests, nests["noise"] - 0.05 * nests["day"], {"days": 120})


def trend(rng: Rng, effect: float = 0.0) -> Study:
    """The response has a trend of its own, and April's heat may have an effect."""
    weather, nests = draw_weather(35, rng), draw_nests(35, 6, rng)
    april = yearly_mean(weather["heat"], weather["date"], 91, 120)[nests["year"]].to_numpy()
    y = nests["noise"] - 0.12 * (nests["year"] - 1990) + effect * april
    return Study(
        weather, nests, y, {"days": 120, "until": "20 May"}, ("1 Apr", "30 Apr") if effect else None
    )


def sites(rng: Rng, count: int = 6, years: int = 15, each: int = 2) -> Study:
    """Sites differ in their response, partly in step with their climate."""
    weather, nests = draw_weather(years, rng, count), draw_nests(years, each, rng, count)
    own = 0.7 * weather.groupby("site")["heat"].mean() + rng.normal(size=count)
    y = nests["noise"] + own[nests["site"]].to_numpy()
    return Study(weather, nests, y, {"days": 120, "until": "20 May", "site": "site"})


def daily(rng: Rng, family: str = "negative-binomial", phi: float = 0.8) -> Study:
    """Four years of daily rows, with a sharp winter peak and noise that persists for days."""
    rows = pd.DataFrame({"date": pd.date_range("1990-01-01", "1993-12-31")})
    winter = np.exp(2 * np.cos(2 * np.pi * (rows["date"].dt.day_of_year - 15) / 365.25) - 2)
    eta = 0.6 * winter.to_numpy() + 0.12 * persistent(len(rows), phi, rng)
    y = (
        rng.poisson(20 * np.exp(eta))
        if family != "bernoulli"
        else rng.random(len(rows)) < expit(5 * eta - 1)
    )
    return Study(draw_weather(4, rng), rows, y, {"days": 30}, family=family)


def stress(rng: Rng) -> Study:
    """Heat above 24° in July does harm, and the fit is offered three thresholds."""
    weather, rows = draw_weather(40, rng), pd.DataFrame({"date": 1990 + np.arange(40)})
    excess = yearly_mean((weather["heat"] - 24).clip(lower=0), weather["date"], 182, 212)[1:]
    y = rng.normal(0, 0.4, 40) - (excess / excess.std()).to_numpy()
    options = {"days": 120, "until": "31 Aug", "above": [21, 24, 27]}
    return Study(weather, rows, y, options, ("1 Jul", "31 Jul"))


def table(rng: Rng) -> Study:
    """A row for each of 40 years and a column for each month, with a trend in the response."""
    rows = pd.DataFrame({"date": 1990 + np.arange(40)})
    return Study(draw_weather(40, rng), rows, rng.normal(0.15 * np.arange(40)), {})


DESIGNS: dict[str, Callable[[Rng], Study]] = {
    "season": season,
    "daily": partial(daily, family="auto"),
    "daily-counts": daily,
    "daily-slow": partial(daily, phi=0.97),
    "daily-binary": partial(daily, family="bernoulli"),
    "trend": trend,
    "sites": sites,
    "many-sites": partial(sites, count=60, years=6, each=1),
    "table": table,
    "window": partial(trend, effect=0.8),
    "stress": stress,
}


def curves_of(study: Study, plain: bool) -> Any:
    if study.options:
        options = study.options | ({"adjust": ()} if plain else {})
        return bs.weather_before(study.weather, study.rows, "heat", **options)
    dates = study.weather["date"].dt
    months = study.weather["heat"].groupby([dates.year, dates.month]).mean().unstack()[1:]
    return months.reset_index(drop=True) if plain else months


def run(design: str, sets: int, seed: int, plain: bool) -> None:
    found = favoured = warned = 0
    start = time.process_time()
    for k in range(sets):
        study = DESIGNS[design](np.random.default_rng([seed, k, *design.encode()]))
        curves, y = curves_of(study, plain), np.asarray(study.y)
        fit = bs.functional(curves, y, family=study.family, random_seed=k, **RUN)
        windows = pd.concat([fit.windows(name) for name in fit.curve_names])
        if study.truth and len(windows):
            place = fit.curves[fit.curve_names[0]].to_numbers
            first, last = place(list(study.truth))
            overlaps = (place(windows["start"]) <= last) & (place(windows["end"]) >= first)
            windows = windows[overlaps & (windows["sign"] == (-1 if design == "stress" else 1))]
        found += bool(len(windows))
        favoured += fit.relevance.idxmax() == "heat above 24"
        warned += any("share a trend" in warning for warning in fit.warnings)
    said = f"{design}: {'the real' if study.truth else 'a false'} window in {found} of {sets}"
    said += f", the true threshold favoured in {favoured}" * (design == "stress")
    said += f", a warning of the trend in {warned}" * bool(warned)
    print(f"{said} ({(time.process_time() - start) / sets:.1f} s a set)", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"of {', '.join(DESIGNS)}; default: all")
    parser.add_argument("--sets", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    for name in arguments.designs or DESIGNS:
        run(name, arguments.sets, arguments.seed, arguments.plain)
