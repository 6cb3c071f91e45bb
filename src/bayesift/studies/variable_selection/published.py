"""Tables 2 to 7 of Celeux, Marin and Robert, and our distance from them."""

import numpy as np
import pandas as pd

from bayesift.studies.result import Study

METHODS = ["AIC", "BIC", "BRIC", "EB-L", "EB-G", "HG-3", "HG-4", "US", "LASSO", "DZ", "ENET"]

# fmt: off
# The source heads this column "MSEy". Its values are those of the root mean squared error.
ERRORS = {
    "example1": [1.088450, 1.066091, 1.060175, 1.057609, 1.057667, 1.057877,
                 1.057877, 1.056889, 1.104694, 1.072656, 1.112682],
    "example2": [1.086974, 1.071118, 1.057312, 1.049287, 1.049234, 1.049131,
                 1.049131, 1.048992, 1.094448, 1.122930, 1.099196],
    "example3": [3.246930, 3.209046, 3.207557, 3.213960, 3.215752, 3.213897,
                 3.213897, 3.211109, 3.244892, 3.169676, 3.240923],
    "example4": [3.421458, 3.522257, 3.518709, 3.462775, 3.459188, 3.459278,
                 3.459278, 3.470033, 3.259699, 3.270812, 3.234707],
    "bodyfat": [4.649241, 4.619032, 4.680235, 4.636144, 4.677880, 4.671588,
                4.678505, 4.636659, 4.631979, 4.632179, 4.600197],
}
COUNTS = {
    "example1": {"hits": [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4],
                 "false_positives": [1, 0, 0, 0, 0, 0, 0, 0, 3, 0, 3]},
    "example2": {"hits": [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4],
                 "false_positives": [1, 0, 0, 0, 0, 0, 0, 0, 4, 5, 4]},
    "example3": {"hits": [3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3],
                 "false_positives": [1, 0, 0, 0, 0, 0, 0, 0, 2, 1, 2]},
    "example4": {"hits": [5, 4, 4, 4, 4, 4, 4, 4, 8, 7, 8],
                 "false_positives": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]},
    "bodyfat": {"size": [7, 4, 5, 4, 4, 4, 4, 2, 11, 12, 11]},
}
# Of 25 splits of body fat, how many selected each of the 13 columns, in the order of the data set.
TIMES_SELECTED = {
    "AIC": [13, 18, 5, 14, 2, 25, 10, 8, 2, 4, 8, 20, 21],
    "BIC": [1, 20, 2, 4, 0, 25, 3, 2, 0, 1, 2, 8, 17],
    "BRIC": [1, 20, 2, 4, 0, 25, 4, 2, 1, 3, 10, 7, 18],
    "EB-L": [1, 20, 2, 4, 0, 25, 3, 2, 0, 1, 3, 8, 16],
    "EB-G": [1, 20, 2, 4, 0, 25, 4, 2, 1, 1, 3, 10, 18],
    "HG-3": [1, 20, 2, 4, 0, 25, 3, 2, 0, 1, 3, 8, 16],
    "HG-4": [1, 20, 2, 4, 0, 25, 4, 2, 0, 1, 3, 10, 18],
    "US": [0, 19, 1, 1, 0, 25, 1, 1, 0, 0, 0, 2, 9],
    "LASSO": [25, 15, 24, 24, 13, 25, 16, 17, 13, 18, 16, 22, 25],
    "DZ": [25, 23, 25, 24, 16, 25, 23, 20, 11, 24, 23, 25, 25],
    "ENET": [25, 14, 25, 22, 12, 25, 17, 18, 14, 22, 18, 23, 25],
}
# fmt: on

BODYFAT_SPLITS = 25
EXAMPLE_REPEATS = 100


def published_repeats(name: str) -> int:
    """Return how many repeats stand behind a published table."""
    return BODYFAT_SPLITS if name == "bodyfat" else EXAMPLE_REPEATS


def compare_medians(study: Study, name: str, metric: str) -> pd.DataFrame:
    """Set our medians beside a published column.

    Returns
    -------
    DataFrame
        By method: ``estimate``, ``error``, ``published`` and ``z``, the difference in its own
        standard errors. The source gives no errors, so its figure is taken to have ours, rescaled
        to its number of repeats. The median of a count moves in steps, so its error is taken to
        be at least that of rounding to a whole number.
    """
    table = study.summary(metric, "median")
    figures = ERRORS[name] if metric == "rmse" else COUNTS[name][metric]
    table["published"] = pd.Series(figures, METHODS)
    variance = table["error"] ** 2 * (1 + table["repeats"] / published_repeats(name))
    if metric != "rmse":
        variance = variance.clip(lower=2 / 12)
    table["z"] = (table["estimate"] - table["published"]) / np.sqrt(variance)
    return table.drop(columns="repeats")


def compare_selections(study: Study) -> pd.DataFrame:
    """Set how often each body fat column was selected beside Table 7.

    Returns
    -------
    DataFrame
        By method and column: ``estimate`` (out of 25 splits), ``error``, ``published`` and ``z``,
        that of two binomial proportions with a pooled variance.
    """
    metrics = [metric for metric in study.metrics if metric.startswith("selected: ")]
    published = pd.DataFrame(TIMES_SELECTED, metrics).T
    tables = {}
    for metric in metrics:
        ours = study.summary(metric)
        share, count = ours["estimate"], ours["repeats"]
        theirs = published[metric].reindex(ours.index)
        pooled = (share * count + theirs) / (count + BODYFAT_SPLITS)
        spread = np.sqrt(pooled * (1 - pooled) * (1 / count + 1 / BODYFAT_SPLITS))
        gap = share - theirs / BODYFAT_SPLITS
        table = ours[["estimate", "error"]] * BODYFAT_SPLITS
        tables[metric.removeprefix("selected: ")] = table.assign(
            published=theirs, z=gap / spread.mask(spread == 0, 1)
        )
    return pd.concat(tables, names=["column", "method"]).swaplevel()
