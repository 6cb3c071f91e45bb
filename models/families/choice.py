"""From the argument ``family=`` to a checked family, and from a family to plain data and back."""

import json
import re
from dataclasses import replace
from functools import cached_property
from typing import TypedDict

import numpy as np

from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.data.record import subclasses
from bayesift.data.response import check_varies_in_place, check_varies_within
from bayesift.data.rows import Rows
from bayesift.data.source import listing
from bayesift.models.families.base import CodedResponse, Family, are_counts
from bayesift.models.families.bernoulli import Bernoulli
from bayesift.models.families.binomial import Binomial
from bayesift.models.families.cox import ConditionalLogistic, Cox
from bayesift.models.families.gamma import Gamma
from bayesift.models.families.gaussian import Gaussian
from bayesift.models.families.negative_binomial import NegativeBinomial
from bayesift.models.families.ordinal import Ordinal, class_numbers
from bayesift.models.families.poisson import Poisson
from bayesift.models.families.student import Student

_OURS = (Gaussian, Student, Bernoulli, Binomial, Poisson, NegativeBinomial, Gamma)
FAMILIES: dict[str, Family] = {
    kind.name: kind() for kind in (*_OURS, Ordinal, Cox, ConditionalLogistic)
}
# What a response may hold besides y, and the responses that hold it.
_BELONGS_TO = {
    "trials": "trials= belongs to family='binomial'",
    "event": "Surv(...) and event= belong to family='cox'",
    "entry": "entry= belongs to survival times, with event=",
    "strata": "Strata belong to survival times and to matched cases and controls",
}
# Consecutive whole numbers are ordered classes if they are so few, with so many rows each.
_MOST_GRADES, _ROWS_EACH = 7, 10
# An offset that is a logarithm, by its expression or its name. A log of odds is not meant.
_LOG_OFFSET = re.compile(r"(?<![a-z])(?:log(?!it|[\W_]*odds)|ln(?![a-z]))", re.IGNORECASE)
# The names of a model's other variables.
_TAKEN = re.compile(r"(y|g|gamma|beta|intercept|sigma|effects|phi|tau)(_.*)?|rho.*")


class CustomFamily(TypedDict):
    """A family as a file holds it: the name of its class, and the class's arguments."""

    kind: str
    fields: dict[str, object]


def choose_family(
    family: str | Family, y: np.ndarray, rows: Rows, response: str = "y"
) -> CodedResponse:
    """Find the family, check the response against it, and code the response for it.

    Parameters
    ----------
    family : str or Family
        A family, its name, or ``"auto"`` to read it off the response.
    y, rows
        The response, and what else is known of its rows.
    response : str
        The response's name, for messages.

    Returns
    -------
    CodedResponse
        The family, with the ``y`` and ``rows`` to keep. To fit them again, pass that family.
    """
    if isinstance(family, Family):
        _check_definition(family)
    else:
        if isinstance(family, str):
            family = family.strip().lower().replace("_", "-").replace(" ", "-")
        name = check_choice("family", family, ["auto", *FAMILIES])
        family = FAMILIES[_automatic(y, rows, response) if name == "auto" else name]
    if rows.strata and rows.event is None and family.name in ("bernoulli", "cox"):
        family = ConditionalLogistic()
    for role, owner in _BELONGS_TO.items():
        if getattr(rows, role) is not None and role not in family.columns:
            raise DataError(f"{owner}, not {family.name!r}. Leave one out.")
    if len(rows.classes or ()) > 2 and not family.is_ordinal:
        y, rows = _as_numbers(y, rows, family, response)
    if rows.time is not None and not family.is_gaussian:
        raise DataError(
            f"Serial correlation (ar, time=) is for the gaussian family, and this response is "
            f"{family.name}. Group the rows by period instead, or pass family='gaussian'."
        )
    if rows.proximity is not None and not family.is_gaussian:
        raise DataError(
            f"space and covariance are for the gaussian family, and this response is "
            f"{family.name}. Pass family='gaussian', or give bs.models.add_zellner or "
            "add_histogram correlated effects, such as a pm.gp.Latent, as its offset."
        )
    family.check(y, rows, f"The response {response!r}")
    if rows.trials is None and "trials" in family.columns:
        raise DataError(f"family={family.name!r} needs trials=, the number of trials in each row.")
    if family.has_scale:
        check_varies_within(y, rows.groups, f"The response {response!r}", measured=True)
        check_varies_in_place(y, rows, f"The response {response!r}")
    coded = family.encode(y, rows)
    if _has_own_formula(type(family)):
        _check_finite(coded, response)
    return coded


def describe_family(family: Family) -> str | CustomFamily:
    """The family in types that JSON holds: by its name, or by its class if it has arguments."""
    if family in FAMILIES.values():
        return family.name
    kind = type(family)
    cached = {name for name in dir(kind) if isinstance(getattr(kind, name), cached_property)}
    fields = {name: value for name, value in vars(family).items() if name not in cached}
    try:
        kind(**json.loads(json.dumps(fields)))
    except TypeError as error:
        raise DataError(
            f"A family of class {kind.__name__!r} cannot be stored, in a file or a PyMC model. "
            "Make it a frozen dataclass whose fields are plain numbers or text."
        ) from error
    return CustomFamily(kind=kind.__name__, fields=fields)


def family_from(described: str | CustomFamily) -> Family:
    """Undo :func:`describe_family`. A class of the user's must have been defined already."""
    if isinstance(described, str):
        return FAMILIES[check_choice("family", described, FAMILIES)]
    known = {kind.__name__: kind for kind in subclasses(Family) if _has_own_formula(kind)}
    known = {Ordinal.__name__: Ordinal} | known
    if described["kind"] not in known:
        raise DataError(
            f"The fit was made with a family of class {described['kind']!r}, which is not one of "
            "bayesift's. Define or import that class, then load the fit."
        )
    return known[described["kind"]](**described["fields"])


def _has_own_formula(kind: type[Family]) -> bool:
    return callable(getattr(kind, "row_formula", None))


def _check_definition(family: Family) -> None:
    """Refuse a user's family that lacks a part, or that a sampler would take for one of ours."""
    if type(family) in map(type, FAMILIES.values()):
        return
    kind, names = type(family), family.parameter_names
    missing = [m for m in ("cdf", "draw", "declare") if getattr(kind, m) is getattr(Family, m)]
    missing += ["row_formula"] * (not _has_own_formula(kind))
    missing += ["name"] * (not hasattr(kind, "name"))
    missing += ["c"] * (family.has_scale and kind.inverse_link is not Family.inverse_link)
    if missing:
        raise DataError(f"The family {kind.__name__} must define its own {', '.join(missing)}.")
    if family.columns not in (Family.columns, Binomial.columns):
        raise DataError(f"The columns of {kind.__name__} must be ('y',) or ('y', 'trials').")
    if taken := [name for name in names if _TAKEN.fullmatch(name) or names.count(name) > 1]:
        raise DataError(
            f"The family {kind.__name__} has a parameter {taken[0]!r}, and so has another part of "
            "the model. Give it another name."
        )


def _check_finite(coded: CodedResponse, response: str) -> None:
    """Try a user's row formula on every row, since a sampler cannot recover from NaN."""
    family, y, trials = coded.family, coded.y, coded.rows.trials
    starts = np.array([parameter.start for parameter in family.parameters], float)
    with np.errstate(all="ignore"):
        eta = family.on_link_scale(y, 1.0 if trials is None else trials)
        values = family.log_likelihood(y, trials, eta[:, None], starts, 1.0)[:, 0]
    if (impossible := ~np.isfinite(values)).any():
        raise DataError(
            f"The response {response!r} has values, such as {y[impossible][0]:g}, that have no "
            f"finite log-likelihood under family={family.name!r}. Correct them, or the row_formula."
        )


def _as_numbers(
    y: np.ndarray, rows: Rows, family: Family, response: str
) -> tuple[np.ndarray, Rows]:
    """Ordered classes for a family that takes numbers."""
    assert rows.classes is not None
    if (numbers := class_numbers(rows.classes)) is None:
        raise DataError(
            f"The response {response!r} has the ordered classes {listing(rows.classes)}, and "
            f"family={family.name!r} does not take those. Use family='ordinal', or give numbers."
        )
    return numbers[y.astype(int)], replace(rows, classes=None)


def _automatic(y: np.ndarray, rows: Rows, response: str) -> str:
    if rows.event is not None:
        return "cox"
    if rows.trials is not None:
        return "binomial"
    values, times = np.unique(y, return_counts=True)
    if len(rows.classes or values) == 2:
        _check_no_exposure(rows, response)
        return "bernoulli"
    if rows.classes:
        return "ordinal"
    if are_counts(values) and rows.offset is not None:
        return "negative-binomial"
    few = len(values) <= min(_MOST_GRADES, len(y) / _ROWS_EACH)
    consecutive = few and values[0] % 1 == 0 and (np.diff(values) == 1).all()
    if consecutive and not (values[0] == 0 and _look_like_counts(times)):
        return "ordinal"
    mostly_zero = values[0] == 0 and times[0] == times.max() > 1
    return "negative-binomial" if are_counts(values) and mostly_zero else "gaussian"


def _look_like_counts(times: np.ndarray) -> bool:
    """Whether a negative binomial predicts how often 0, 1, 2, ... occur as well as their shares do.

    The shares pay for their parameters, as in AIC.
    """
    values, shapes = np.arange(len(times), dtype=float), 2.0 ** np.arange(-6, 12, 0.25)[None]
    eta = np.full((len(times), shapes.size), np.log(np.average(values, weights=times)))
    counted = times @ NegativeBinomial().log_likelihood(values, None, eta, shapes, 1.0)
    return bool(times @ np.log(times / times.sum()) - counted.max() < len(times))


def _check_no_exposure(rows: Rows, response: str) -> None:
    """Two values with a log offset may be a rate, a survival time or odds."""
    for argument, name, _ in rows.roles:
        if argument == "offset" and _LOG_OFFSET.search(name):
            raise DataError(
                f"The response {response!r} has two values and the offset {name}, so its family "
                "is not clear. For events in a time at risk or an area, pass family='poisson', "
                "which gives rate ratios. If the offset belongs to the log odds, pass "
                "family='bernoulli'."
            )
