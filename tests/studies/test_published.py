import numpy as np
import pandas as pd
import pytest

from bayesift import studies
from bayesift.data.errors import DataError
from bayesift.studies.functional_regression.study import losses
from bayesift.studies.journal import Entry
from bayesift.studies.variable_selection import gibbs as selection_gibbs
from bayesift.studies.variable_selection import published
from bayesift.studies.variable_selection.methods import fit_task


def study_of(**columns):
    """A study from {metric: {method: values}}."""
    entries = [
        Entry("", repeat, method, {metric: value})
        for metric, methods in columns.items()
        for method, values in methods.items()
        for repeat, value in enumerate(values)
    ]
    methods = list(dict.fromkeys(entry.method for entry in entries))
    return studies.Study.from_entries(entries, methods, 1 + entries[-1].repeat)


def test_the_distance_from_a_published_median_counts_both_errors():
    values = 1.2 + np.random.default_rng(0).normal(0, 0.08, 100)
    study = study_of(rmse={"BIC": values, "new": values}, hits={"BIC": [3.0] * 100})
    table = published.compare_medians(study, "example1", "rmse")
    gap, error = np.median(values) - 1.066091, table.loc["BIC", "error"]
    assert table.loc["BIC", "z"] == pytest.approx(gap / error / np.sqrt(2))
    assert np.isnan(table.loc["new", "published"])
    assert published.compare_medians(study, "example1", "hits").loc["BIC", "z"] == -np.sqrt(6)


def test_table_7_is_compared_as_two_proportions():
    from scipy.stats import chi2_contingency

    counts = published.TIMES_SELECTED["AIC"]
    ours = {f"selected: c{j}": {"AIC": np.arange(25) < count} for j, count in enumerate(counts)}
    ours["selected: c0"] = {"AIC": np.arange(25) < 4}
    z = published.compare_selections(study_of(**ours))["z"].to_numpy()
    assert z[0] == pytest.approx(-np.sqrt(chi2_contingency([[4, 21], [13, 12]], False).statistic))
    np.testing.assert_allclose(z[1:], 0, atol=1e-12)


def test_a_loss_is_named_only_beyond_the_paired_error():
    ours, wobble = np.arange(10.0), np.resize([0.3, -0.3], 10)
    rivals = {
        "bayesift": ours,
        "lower": ours - 0.1,
        "unclear": ours - 0.1 + wobble,
        "higher": ours + 1,
    }
    assert losses(study_of(rmse=rivals, support_accuracy=rivals)) == [
        "higher beats bayesift on support right, by 1.000 ± 0.000.",
        "lower beats bayesift on test RMSE, by 0.100 ± 0.000.",
    ]


def test_integration_over_orthogonal_blocks_matches_enumeration():
    rng = np.random.default_rng(1)
    problem = selection_gibbs.in_blocks(20, 0.9, rng)
    exact = fit_task(problem.task(), rng, selection_gibbs.PRIORS | {"method": "exact"})
    np.testing.assert_allclose(problem.inclusion, exact.inclusion, atol=1e-6)
    assert np.corrcoef(problem.X.T)[0, [1, 10]] == pytest.approx([0.9, 0], abs=0.04)


def test_the_best_model_under_bic_predicts_by_least_squares():
    problem = studies.example(3)(np.random.default_rng(2))
    method = studies.selection("best", prior="bic", model_prior="uniform")
    estimate = method(problem.task(), np.random.default_rng(0))
    X, X_test = (np.insert(Z[:, estimate.selected], 0, 1, 1) for Z in (problem.X, problem.X_test))
    fitted = np.linalg.lstsq(X, problem.y)[0]
    np.testing.assert_allclose(estimate.prediction, X_test @ fitted)
    np.testing.assert_allclose(estimate.coefficients[estimate.selected], fitted[1:])


def test_splits_partition_the_rows_and_keep_their_own_copy():
    X = pd.DataFrame(np.random.default_rng(3).normal(size=(12, 2)), columns=["a", "b"])
    design = studies.splits(X, pd.Series(np.arange(12.0)), 8)
    original, X.iloc[:] = X.to_numpy(copy=True), 0.0
    problem = design(np.random.default_rng(0))
    assert sorted([*problem.y, *problem.y_test]) == list(range(12))
    np.testing.assert_array_equal(problem.X_test, original[problem.y_test.astype(int)])
    assert problem.names == ("a", "b")
    with pytest.raises(DataError, match="n_train"):
        studies.splits(original, np.arange(12.0), 12)
