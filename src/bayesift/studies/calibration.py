"""Simulation-based calibration of a PyMC model's sampler.

Draw the parameters from the prior and data given them, then sample. If the sampler is right, the
truth is one more draw from the posterior, so its rank among the draws is uniform.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from bayesift.custom_steps.base.compat import announce_chain
from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError
from bayesift.inference.jobs import progress

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.axes import Axes
    from pymc.step_methods.compound import BlockedStep
    from pytensor.compile import SharedVariable
    from pytensor.tensor import TensorVariable

    Steps: TypeAlias = BlockedStep | list[BlockedStep]

#: The chance that a right sampler is said to fail, given many simulations.
FALSE_ALARM = 0.001
_MOST_TRIES = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """What `calibrate` returns.

    Attributes
    ----------
    ranks : DataFrame
        A row per simulation and a column per quantity: the rank of the truth, scaled to (0, 1).
        Ties are broken at random, so a right sampler's ranks are exactly uniform.
    """

    ranks: pd.DataFrame

    @property
    def p_values(self) -> pd.Series:
        """By quantity, Neyman's smooth test that the ranks are uniform.

        It looks at their first four moments, which is where bias and a wrong spread show.
        """
        from scipy.special import chdtrc

        legendre = np.polynomial.legendre.legvander(2 * self.ranks.to_numpy() - 1, 4)[..., 1:]
        statistic = legendre.mean(axis=0) ** 2 @ (2 * np.arange(1, 5) + 1) * len(self.ranks)
        return pd.Series(chdtrc(4, statistic), self.ranks.columns, name="p_value")

    @property
    def passed(self) -> bool:
        """Whether every quantity passes, at a joint false-alarm rate of about 0.001.

        The p-values are asymptotic: with 40 simulations the rate is nearer 0.003.
        """
        return bool(self.p_values.min() * self.ranks.shape[1] > FALSE_ALARM)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each quantity's distribution of ranks, less the uniform one.

        A right sampler's curve stays in the grey band with probability 0.99. A hump or a dip is
        bias; a wave is a posterior that is too narrow (up, then down) or too wide.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from scipy.special import kolmogi

        from bayesift.analysis.plots.drawing import labels, panels

        ax = panels(1, (6.5, 3.5), ax=ax)[0]
        n, u = len(self.ranks), np.linspace(0, 1, 201)
        ax.axhspan(-kolmogi(0.01) / np.sqrt(n), kolmogi(0.01) / np.sqrt(n), color="0.92")
        lines = [
            ax.plot(u, np.searchsorted(np.sort(ranks), u) / n - u, linewidth=1)[0]
            for ranks in self.ranks.to_numpy().T
        ]
        style = {"frameon": False, "fontsize": 8, "handlelength": 1}
        names = labels(self.ranks.columns)
        ax.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), **style)
        ax.set(xlabel="rank of the truth", ylabel="ECDF − uniform", xlim=(0, 1))
        return ax

    def __repr__(self) -> str:
        verdict = "consistent with uniform" if self.passed else "NOT uniform"
        head = f"The ranks of {len(self.ranks)} simulations are {verdict}. p-values:"
        return f"{head}\n{self.p_values.to_string(float_format='{:.3g}'.format)}"


def calibrate(
    model: pm.Model,
    quantities: Mapping[str, TensorVariable] | None = None,
    *,
    step: Steps | None = None,
    keep: Callable[..., bool] | None = None,
    simulations: int = 500,
    draws: int = 50,
    thin: int = 5,
    tune: int = 200,
    random_seed: int = 0,
    progressbar: bool = True,
) -> Calibration:
    """Check that a sampler draws from a model's posterior.

    The model and its steps are compiled once. Each simulation replaces the observed data and runs
    one chain from the model's initial point; the data are put back at the end.

    Parameters
    ----------
    model : pm.Model
        With a proper prior, no ``Potential``, and each observed value held in a ``pm.Data``.
    quantities : mapping of name to scalar PyTensor expression, optional
        What to rank. The default is the first element of each free variable. The log-likelihood
        is always added, since it alone exposes a sampler that ignores the data.
    step : step or list of steps, optional
        As in ``pm.sample``, which assigns the remaining variables.
    keep : function of the simulated values of each observed variable, optional
        Data for which it is false, or that are too large to draw, are drawn again. The ranks stay
        uniform, since it sees the data alone.
    simulations : int, default 500
    draws, thin, tune : int, default 50, 5 and 200
        A chain tunes, then keeps every `thin`-th point until it has `draws`. Kept points must be
        nearly independent: too little thinning fails as a posterior that is too narrow.
    random_seed : int, default 0
    progressbar : bool, default True

    Returns
    -------
    Calibration
    """
    counts = {"simulations": simulations, "draws": draws, "thin": thin}
    for name, count in counts.items():
        check_count(name, count, 1)
    check_count("tune", tune, 0)
    check_count("random_seed", random_seed, 0)
    held = _held_data(model)
    if quantities is None:
        quantities = {rv.name: rv.ravel()[0] for rv in model.free_RVs}
    rng = np.random.default_rng(random_seed)
    start = model.initial_point(random_seed=random_seed)
    simulate, measure = _compile(model, quantities, rng)
    step = _complete(model, step, start)
    original = [data.get_value() for data in held]
    ranks = []
    try:
        with progress("calibration", simulations, progressbar) as advance:
            for _ in range(simulations):
                values = simulate() if keep is None else _kept(simulate, keep, len(start))
                for data, observed in zip(held, values[len(start) :], strict=True):
                    data.set_value(observed.astype(data.dtype))
                truth = measure(dict(zip((v.name for v in model.value_vars), values, strict=False)))
                kept = np.array([*map(measure, _chain(step, start, rng, tune, draws, thin))])
                if not np.isfinite([truth, *kept]).all():
                    raise DataError(
                        "A quantity or the log-likelihood is not finite, so has no rank."
                    )
                below, tied = np.sum(kept < truth, axis=0), np.sum(kept == truth, axis=0)
                ranks.append((below + rng.random(len(truth)) * (tied + 1)) / (draws + 1))
                advance(1)
    finally:
        for data, observed in zip(held, original, strict=True):
            data.set_value(observed)
    return Calibration(pd.DataFrame(ranks, columns=[*quantities, "log-likelihood"]))


def _kept(simulate: Callable, keep: Callable[..., bool], skipped: int) -> list[np.ndarray]:
    """A simulation that passes. Its first values, which are parameters, are not shown to `keep`."""
    for _ in range(_MOST_TRIES):
        try:
            values = simulate()
        except DataError:
            raise
        except ValueError:  # NumPy's, at a rate past what it can draw
            continue
        if keep(*values[skipped:]):
            return values
    raise DataError(f"keep refused {_MOST_TRIES} simulations in a row. Narrow the prior.")


def _held_data(model: pm.Model) -> list[SharedVariable]:
    if model.potentials or not model.observed_RVs:
        raise DataError(
            "Calibration simulates data: it needs an observed variable and no Potential."
        )
    held = []
    for rv in model.observed_RVs:
        value = model.rvs_to_values[rv]
        if value.owner is not None and len(value.owner.inputs) == 1:
            value = value.owner.inputs[0]  # PyMC casts the data to the variable's type.
        if not hasattr(value, "set_value"):
            raise DataError(f"Hold the data of {rv.name!r} in a pm.Data, so that they can change.")
        held.append(value)
    return held


def _compile(
    model: pm.Model, quantities: Mapping[str, TensorVariable], rng: np.random.Generator
) -> tuple[Callable, Callable]:
    """Return a draw of the value variables then the data, and the quantities at a point."""
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    for name, quantity in quantities.items():
        if getattr(quantity, "ndim", None) != 0:
            raise DataError(f"Quantity {name!r} is not a scalar expression; index it or sum it.")
    values = []
    for rv in model.free_RVs:
        transform = model.rvs_to_transforms[rv]
        values.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
    seed = int(rng.integers(2**32))
    # These run a few times a simulation, so native code would cost more to compile than it saves.
    mode = pytensor.compile.Mode(linker="py", optimizer="fast_compile")
    simulate = pm.pytensorf.compile([], values + model.observed_RVs, random_seed=seed, mode=mode)
    logps = [pm.logp(rv, model.rvs_to_values[rv], warn_rvs=False) for rv in model.observed_RVs]
    outputs = model.replace_rvs_by_values([*quantities.values(), sum(map(pt.sum, logps))])
    stacked = pt.stack([output.astype("float64") for output in outputs])
    options = {"inputs": model.value_vars, "on_unused_input": "ignore", "mode": mode}
    return simulate, model.compile_fn(stacked, **options)


def _complete(model: pm.Model, step: Steps | None, start: dict[str, np.ndarray]) -> BlockedStep:
    from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
    from pymc.step_methods import CompoundStep

    with model:
        given, chosen = assign_step_methods(model, step)
        steps = instantiate_steppers(model, given, chosen, initial_point=start)
    return CompoundStep(steps) if isinstance(steps, list) else steps


def _chain(
    step: BlockedStep, point: dict, rng: np.random.Generator, tune: int, draws: int, thin: int
) -> list[dict]:
    announce_chain(step, rng.spawn(1)[0], tune, draws * thin)
    for _ in range(tune):
        point, _ = step.step(point)
    step.stop_tuning()
    kept = []
    for _ in range(draws):
        for _ in range(thin):
            point, _ = step.step(point)
        kept.append(point)
    return kept
