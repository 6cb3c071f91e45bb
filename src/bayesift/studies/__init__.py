"""Run methods on repeats of a design, and compare them with Monte Carlo errors."""

from bayesift.studies.calibration import Calibration, calibrate
from bayesift.studies.functional_regression.designs import curves
from bayesift.studies.functional_regression.methods import functional
from bayesift.studies.functional_regression.rivals import (
    bayesian_fused_lasso,
    flirti,
    partial_least_squares,
    penalised_spline,
    principal_components,
)
from bayesift.studies.problem import Estimate, Task, score
from bayesift.studies.problem import StudyProblem as Problem
from bayesift.studies.result import Study
from bayesift.studies.runner import run
from bayesift.studies.variable_selection.designs import example, linear, splits
from bayesift.studies.variable_selection.methods import selection
from bayesift.studies.variable_selection.rivals import dantzig, elastic_net, lasso

__all__ = [
    "Calibration",
    "Estimate",
    "Problem",
    "Study",
    "Task",
    "bayesian_fused_lasso",
    "calibrate",
    "curves",
    "dantzig",
    "elastic_net",
    "example",
    "flirti",
    "functional",
    "lasso",
    "linear",
    "partial_least_squares",
    "penalised_spline",
    "principal_components",
    "run",
    "score",
    "selection",
    "splits",
]
