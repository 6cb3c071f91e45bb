import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

from bayesift import studies
from bayesift.analysis.plots.drawing import labels
from bayesift.custom_steps.base.chain_step import ChainStep
from bayesift.custom_steps.base.parts import BoundPart
from bayesift.data.errors import DataError
from bayesift.models.selection.priors import Zellner
from bayesift.studies import coverage_study
from bayesift.studies.calibration_cases import CASES, RESPONSES


def short(name, simulations=40):
    case = CASES[name]()._asdict()
    case |= {"tune": case["tune"] // 2, "draws": 15}
    return studies.calibrate(**case, simulations=simulations, progressbar=False)


RESPONSE_CASES = [name for name in CASES if name.partition(", ")[2] in RESPONSES]


@pytest.mark.parametrize("name", [name for name in CASES if name not in RESPONSE_CASES])
@pytest.mark.long
def test_every_sampler_is_calibrated(name):
    result = short(name)
    assert result.passed, result


@pytest.mark.parametrize(
    "name", ["selection, binomial, groups", "functional, one grouping", "selection, matched sets"]
)
@pytest.mark.long
def test_a_step_passes_on_every_variable_of_a_family_or_a_noise_structure(name):
    """Each chain is held against exact posteriors elsewhere. The study runs all these cases."""
    result = short(name, 20)
    assert result.passed, result


@pytest.mark.parametrize("name", ["add_zellner + NUTS", "add_histogram + NUTS"])
@pytest.mark.long
def test_a_step_that_ignores_its_offset_fails(name, monkeypatch):
    monkeypatch.setattr(BoundPart, "offset", lambda self, point: 0 * self.data("y"))
    assert not short(name, 20).passed


@pytest.mark.parametrize(
    ("name", "variable", "quantity"),
    [
        ("selection, collapsed", "gamma", "size"),
        ("functional, collapsed", "active", "intervals"),
        ("functional, gibbs", "half_width", "support"),
    ],
)
@pytest.mark.long
def test_a_kernel_that_leans_towards_large_models_fails(name, variable, quantity, monkeypatch):
    step = ChainStep.step

    def largest_of_six(self, point):
        return max((step(self, point) for _ in range(6)), key=lambda new: new[0][variable].sum())

    monkeypatch.setattr(ChainStep, "step", largest_of_six)
    case = CASES[name]()._asdict() | {"tune": 3, "thin": 1, "draws": 10}
    result = studies.calibrate(**case, simulations=60, progressbar=False)
    assert not result.passed
    assert result.p_values[quantity] < 0.001


class MeanStep(ChainStep):
    """The exact posterior of a normal mean from 4 observations, unless told to get it wrong."""

    name = "mean"

    def __init__(self, vars, shift=0.0, scale=1.0, seen=4, model=None, **kwargs):
        super().__init__(vars, model)
        self.data, self.shift, self.scale, self.seen = model["data"], shift, scale, seen

    def advance(self, point):
        centre = self.data.get_value()[: self.seen].sum() / (1 + self.seen)
        noise = self.rng.normal(self.shift, self.scale) / np.sqrt(1 + self.seen)
        return {"mean": np.array(centre + noise)}, {}


@pytest.fixture(scope="module")
def normal():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=pm.Data("data", np.arange(4.0)))
    return model


def calibrate_mean(model, quantities=None, **faults):
    step = MeanStep([model["mean"]], model=model, **faults)
    options = {"simulations": 200, "draws": 15, "thin": 1, "tune": 0, "progressbar": False}
    return studies.calibrate(model, quantities, step=step, **options)


def test_an_exact_sampler_passes_with_ties_and_the_data_come_back(normal):
    quantities = {"$mean": normal["mean"], "positive": normal["mean"] > 0}
    result = calibrate_mean(normal, quantities)
    assert result.passed
    np.testing.assert_array_equal(normal["data"].get_value(), np.arange(4.0))
    pd.testing.assert_frame_equal(result.ranks, calibrate_mean(normal, quantities).ranks)
    ax = result.plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == labels(result.ranks)
    plt.close(ax.figure)


@pytest.mark.parametrize("fault", [{"shift": 0.5}, {"scale": 0.6}, {"scale": 1.8}])
def test_bias_and_a_wrong_spread_fail(normal, fault):
    assert not calibrate_mean(normal, **fault).passed


def test_only_the_log_likelihood_exposes_a_sampler_that_ignores_the_data(normal):
    p_values = calibrate_mean(normal, seen=0).p_values
    assert p_values["mean"] > 0.001 > p_values["log-likelihood"]


def test_the_p_values_of_uniform_ranks_are_uniform():
    ranks = pd.DataFrame(np.random.default_rng(0).random((100, 4000)))
    share = (studies.Calibration(ranks).p_values < 0.05).mean()
    assert share == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / 4000))


def test_models_that_cannot_be_simulated_are_refused(normal):
    with pm.Model() as fixed:
        pm.Normal("y", pm.Normal("mean"), observed=[1.0, 2.0])
    with pytest.raises(DataError, match=r"'y' in a pm\.Data"):
        studies.calibrate(fixed)
    with pytest.raises(DataError, match="not a scalar"):
        studies.calibrate(normal, {"all": normal["y"]})


@pytest.mark.long
def test_inclusion_and_intervals_are_calibrated_on_the_prior_and_not_off_it():
    def errors(**options):
        study = studies.run(
            lambda rng: coverage_study.from_prior(20, 6, rng),
            {"fit": studies.selection(**options)},
            120,
            score=coverage_study.binned_score,
            progressbar=False,
        )
        assert study.failures.empty
        bins = coverage_study.reliability(study).query("count >= 30")
        return study, ((bins["estimate"] - bins["claimed"]) / bins["error"]).abs()

    study, right = errors(ci_probs=[0.8])
    assert len(right) >= 4
    assert right.max() < 3.5
    covered = study.summary("coverage 80%").iloc[0]
    assert covered["estimate"] == pytest.approx(0.8, abs=3.5 * covered["error"])
    assert errors(prior=Zellner(1e5))[1].max() > 3.5
