"""Every public output of a fit, as numbers under labels that no spelling of the data changes.

The outputs are found by looking at the class, so a new one is covered, or fails here until it is
given its arguments.
"""

import dataclasses
import inspect
import re
from numbers import Real

import numpy as np
import pandas as pd
from invariance_cases import POINTS, site_label

import bayesift as bs

# What is not a result: the inputs given back, constructors, other objects, and sentences.
NOT_RESULTS = {
    *("classes", "curves", "prior", "levels", "curve_names"),
    *("refit", "save", "model", "notes", "warnings", "idata", "sample_posterior_predictive"),
}
# These are proportional to a coefficient: the named columns of a table, or a whole output.
PER_UNIT = re.compile(
    r"(mean|sd|lower|upper)(_given_inclusion)?|steps|mode|height|effect"
    r"|coefficients|model_coefficients|beta_draws|effect_draws"
)
OF_CURVES = {"coefficient", "intervals", "windows", "likeliest_windows", "effect"}
OF_CURVES |= {"beta_draws", "effect_draws", "sensitivity.windows"}
OF_COLUMNS = {"summary", "coefficients", "model_coefficients"}


def _calls(fit, spelling, new, arguments, strata):
    """The arguments of the methods that need some. A name may have a variant after a space."""
    rows = (new,), arguments
    signature = inspect.signature(fit.predict_mean).parameters
    calls = {
        "predict": rows,
        "predict mean": ((new,), arguments | {"target": "mean"}),
        "predict link": ((new,), arguments | {"scale": "link"}),
        "predict_mean": ((new,), {k: v for k, v in arguments.items() if k in signature}),
        "predict_proba": rows,
        "predict_survival": ((new, [3, 6, 12]), arguments | {"strata": strata}),
        "predict_draws": ((new,), arguments | {"random_seed": 1}),
        "imputed": (("a",), {}),
        "cross_validate": ((fit.fitted.index // 64,), {}),
    }
    if isinstance(fit, bs.SelectionFit):
        return calls | {
            "predict best": ((new,), arguments | {"estimator": "best"}),
            "effect": (("a", spelling.origin + spelling.unit * np.array([0, 1])), {}),
            "top_models": ((1,), {}),
            "indicator_draws": (("b",), {}),
            "model_coefficients": ((["a", "b"],), {}),
            "log_bayes_factor": ((["a", "b"], ["a"]), {}),
            "sensitivity": ((["unit-information"], [], []), {}),
        }
    return calls | {
        "forecast": ((new.drop(columns=POINTS - 1),), arguments),
        "outside": ((new,), {}),
        "effect": ((2, 3), {}),
        "effect_draws": ((pd.DataFrame({"start": [2], "end": [3]}),), {}),
        "departure": ((0,), {}),
        "sensitivity": (([bs.priors.Adaptive()],), {}),
    }


def outputs(fit, asked, spelling, without=(), intercept=True):
    """A Series of numbers for each column of each output, in the units of the plain spelling.

    The ``intercept`` is the prediction at 0, so only it and the cut points depend on the origin.
    """
    calls, found = _calls(fit, spelling, *asked), {}
    public = {name for name in dir(type(fit)) if not name.startswith(("_", "plot_"))}
    for name in sorted((public | set(calls)) - NOT_RESULTS - set(without)):
        try:
            value = getattr(fit, name.split()[0])
            if callable(value):
                args, keywords = calls.get(name, ((), {}))
                value = value(*args, **keywords)
        except bs.DataError:
            value = "refused"
        if name == "predict_mean":
            value = pd.Series(value, asked[0].index)
        if name == "effect" and isinstance(fit, bs.SelectionFit):
            name, value = "effect of a variable", value.reset_index(drop=True)
        if name == "predict_proba" and isinstance(value, pd.DataFrame):
            value = value.set_axis(range(value.shape[1]), axis=1)
        for (output, column), values in _columns(name, value):
            values = _plain(output, column, values, spelling)
            kept = values if intercept else values[~values.index.str.contains(r"Intercept|\|")]
            found[f"{output}[{column}]"] = kept
    return found


def _columns(name, value):
    if dataclasses.is_dataclass(value):
        for part in dir(value):
            if part[0] != "_" and part not in NOT_RESULTS and not callable(getattr(value, part)):
                yield from _columns(f"{name}.{part}", getattr(value, part))
    elif name.endswith("_draws") and not isinstance(value, str):
        # The order of the draws means nothing, so their mean stands for them.
        draws = value.T if isinstance(value, pd.DataFrame) else np.asarray(value, float)
        if name != "predict_draws":
            draws = pd.DataFrame(draws.reshape(-1, POINTS if name == "beta_draws" else 1))
        yield (name, name), draws.mean()
    elif isinstance(value, pd.DataFrame):
        if "terms" in value:
            value = value.set_index(value["terms"].map(lambda terms: " ".join(sorted(terms))))
        for column, values in value.drop(columns="terms", errors="ignore").items():
            yield (name, column), values
    elif name == "effect":
        yield from _columns(name, value.to_frame().T)
    elif isinstance(value, pd.Series):
        yield (name, name), value
    elif isinstance(value, tuple | list):
        yield (name, name), pd.Series(1.0, sorted(value), dtype=float)
    else:
        yield (name, name), pd.Series([value])


def _plain(output, column, values, spelling):
    """Undo the spelling. Text becomes a part of the label."""
    if output == "group_effects" != column:
        values = values.rename({site_label(number, spelling): number for number in range(8)})
    labels = [str(label).replace("¹", "") for label in values.index]
    if not all(isinstance(value, Real | np.bool_) for value in values):
        return pd.Series(1.0, [f"{k}: {v}" for k, v in zip(labels, values, strict=True)])
    values = pd.Series(values.to_numpy(float), labels)
    scaled = values.index.isin(["a", "b", "c", "kept"]) & (output in OF_COLUMNS)
    scaled |= output in OF_CURVES
    if PER_UNIT.fullmatch(str(column)):
        values[scaled] *= spelling.unit
    elif "_ratio" in str(column):
        values[scaled] **= spelling.unit
    return values
