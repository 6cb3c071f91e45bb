"""Records of earlier formats, brought up to today's. No other module knows the old formats.

Files, pickles and the manifests inside ArviZ data all pass through :func:`upgraded`. A new format
adds one step to ``_STEPS``. See docs/reference/saving.md for what each format holds.
"""

from copy import copy, deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesift.data.record import FORMAT, Record
from bayesift.data.rows import Rows

if TYPE_CHECKING:
    from bayesift.models.selection.problem import Problem

# Format 3 measures the likelihood of a count above this from that row's saturated fit.
_LARGE_COUNT = 1e6
# In Monte Carlo errors: how far the saved slopes may put a row's η from the mean of its draws.
_MOST_ERRORS = 4
_ROWS_CHECKED = 500


def upgraded(record: Record) -> Record:
    """The record as today's format would hold it. The one given is not changed."""
    if record.format == FORMAT:
        return record
    record = replace(record, meta=deepcopy(record.meta), arrays=copy(record.arrays))
    written = record.format
    while record.format < FORMAT:
        _STEPS[record.kind, record.format](record)
        record.format += 1
    if record.kind == "selection" and written < 3 and not _is_manifest(record):
        _correct_means(record)
    return record


def _selection_to_2(record: Record) -> None:
    """Format 1 knew only a Gaussian response on independent rows."""
    meta, arrays = record.meta, record.arrays
    meta |= {"family": "gaussian", "method": "mcmc" if "mixing.ess" in arrays else "exact"}
    record.put_rows(Rows(), "table.rows")
    # AIC and BIC have no g, and an infinite one was saved for them.
    if not np.isfinite(arrays.get("parameters.g", 0.0)).all():
        del arrays["parameters.g"]


def _functional_to_2(record: Record) -> None:
    """Format 1 also knew no circular domain, and kept none of the sampler's options."""
    meta = record.meta
    periods = [None] * len(meta["curves"])
    meta["settings"] |= {"family": "gaussian", "period": periods, "quadrature": "trapezoid"}
    chains, draws = record.arrays["draws.intercept"].shape
    meta["options"] = {"chains": chains, "draws": draws, "random_seed": 0}
    record.put_rows(Rows())


def _selection_to_3(record: Record) -> None:
    """Add what format 2 did not keep."""
    meta = record.meta
    meta["table"].setdefault("sample_size", None)
    meta["table"]["design"].setdefault("ranges", {})
    if _is_manifest(record):
        meta.setdefault("row_labels", None)
    else:
        record.arrays.setdefault("findings.skipped", np.zeros(()))


def _correct_means(record: Record) -> None:
    """Mend what formats 1 and 2 had wrong. This rebuilds the problem, so it comes last."""
    meta = record.meta
    counts = meta["family"] not in ("gaussian", "student")
    if counts and record.arrays["table.y"].max() > _LARGE_COUNT:
        _rescale_large_counts(record)
    if meta["method"] == "laplace":
        _take_means_from_draws(record)


def _functional_to_3(record: Record) -> None:
    """Add what format 2 did not keep, or kept only in its later versions."""
    meta = record.meta
    meta.setdefault("n_dropped", 0)
    meta.setdefault("adjustment", None)
    if meta["design"]:
        meta["design"].setdefault("ranges", {})
    for c in range(len(meta["curves"])):
        absent = {"names": None, "corrections": (), "occasions": None}
        meta[f"curves.{c}"] = absent | meta[f"curves.{c}"]
    if _is_manifest(record):
        meta.setdefault("row_labels", None)


def _selection_to_4(record: Record) -> None:
    """Format 3 did not keep the inputs that only a transform reads."""
    record.meta["table"]["hidden"] = {"tuple": []}


def _unchanged(record: Record) -> None:
    """The next format adds only what an earlier fit has not, such as events or imputed cells."""


_STEPS = {
    ("selection", 1): _selection_to_2,
    ("selection", 2): _selection_to_3,
    ("selection", 3): _selection_to_4,
    ("selection", 4): _unchanged,
    ("selection", 5): _unchanged,
    ("selection", 6): _unchanged,
    ("functional", 1): _functional_to_2,
    ("functional", 2): _functional_to_3,
    ("functional", 3): _unchanged,
    ("functional", 4): _unchanged,
    ("functional", 5): _unchanged,
    ("functional", 6): _unchanged,
}


def _is_manifest(record: Record) -> bool:
    """Whether the record describes a part of a PyMC model, and so holds no posterior."""
    return "offset_is_expression" in record.meta


def _problem(record: Record) -> "Problem":
    # Imported here, so that opening a functional fit does not load the selection's kernels.
    from bayesift.models.selection.description import problem_from

    return problem_from(record.get_table(), record.meta)


def _rescale_large_counts(record: Record) -> None:
    """Measure the intercept and the evidence of a fit of large counts as format 3 does.

    Format 2 measured the intercept from the mean count, and the evidence from 0.
    """
    from bayesift.inference.selection.engines.drawn import FOREIGN

    arrays, problem = record.arrays, _problem(record)
    y, rows = problem.table.y, problem.table.rows
    saturated = 0.0
    if rows.groups or record.meta["sampler"] == FOREIGN:
        pass  # These models are scored by their visits, and not by a likelihood.
    elif record.meta["family"] == "poisson":
        large = y[y > _LARGE_COUNT]
        saturated = large @ (np.log(large) - 1)
    elif record.meta["family"] == "binomial" and rows.trials is not None:
        trials = rows.trials
        large = np.minimum(y, trials - y) > _LARGE_COUNT
        saturated = sum(k[large] @ np.log(k[large] / trials[large]) for k in (y, trials - y))
    for name in arrays.keys() & {"findings.log_total", "extras.log_evidence"}:
        arrays[name] = arrays[name] - saturated
    members, values = arrays["parameters.members"], arrays["parameters.values"]
    intercept = problem.scaled(members[:, 0], values[:, 0])
    arrays["findings.mean"] = np.r_[intercept.mean(), arrays["findings.mean"][1:]]
    arrays["findings.variance"] = np.r_[intercept.var(), arrays["findings.variance"][1:]]


def _take_means_from_draws(record: Record) -> None:
    """Give a Laplace fit means that predict as its draws do.

    Format 2 averaged each coefficient under slightly different weights, so large ones that should
    cancel did not. The intercept is always taken from the draws. The slopes are too if they
    disagree with them, as those of a date and of its square can.
    """
    arrays, problem = record.arrays, _problem(record)
    members, values = arrays["parameters.members"], arrays["parameters.values"]
    drawn = np.array(list(map(problem.by_column, members, values)))
    drawn_slopes = drawn[:, 1:]
    centred_intercept = drawn[:, 0] + drawn_slopes @ problem.centre
    present, mean = arrays["findings.present"], arrays["findings.mean"].copy()
    slopes = problem.in_data_order(present * mean)[1:]
    unit, origin = problem.regression.unit, problem.regression.y_centre

    X = problem.table.X
    centred = X[:: -(-len(X) // _ROWS_CHECKED)] - problem.centre
    errors = (centred_intercept + centred @ drawn_slopes.T).std(axis=1) / np.sqrt(len(drawn))
    if (np.abs(centred @ (slopes - drawn_slopes.mean(axis=0))) > _MOST_ERRORS * errors).any():
        slopes, order = drawn_slopes.mean(axis=0), problem.form.order
        share = np.r_[1.0, (drawn_slopes != 0).mean(axis=0)[order]]
        # A column that no draw holds keeps its mean given inclusion, and adds nothing.
        present = np.maximum(share, 1e-300)
        np.divide(np.r_[0.0, slopes[order]] / unit, share, out=mean, where=share > 0)
    mean[0] = (centred_intercept.mean() - problem.centre @ slopes - origin) / unit[0]
    arrays |= {"findings.present": present, "findings.absent": 1 - present, "findings.mean": mean}
