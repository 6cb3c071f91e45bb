"""Run methods on repeats of a design, and compare them with Monte Carlo errors."""

from bayesift.analysis.studies.calibration import Calibration, calibrate
from bayesift.analysis.studies.functional_regression.designs import curves
from bayesift.analysis.studies.functional_regression.methods import functional
from bayesift.analysis.studies.functional_regression.rivals import (
    bayesian_fused_lasso,
    flirti,
    partial_least_squares,
    penalised_spline,
    principal_components,
)
from bayesift.analysis.studies.problem import Estimate, Task, score
from bayesift.analysis.studies.problem import StudyProblem as Problem
from bayesift.analysis.studies.result import Study
from bayesift.analysis.studies.runner import run
from bayesift.analysis.studies.variable_selection.designs import example, linear, splits
from bayesift.analysis.studies.variable_selection.methods import selection
from bayesift.analysis.studies.variable_selection.rivals import dantzig, elastic_net, lasso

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
