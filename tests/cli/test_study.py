import numpy as np
import pandas as pd
import pytest

from bayesift import studies
from bayesift.cli.app import main
from bayesift.studies import calibration_cases, coverage_study
from bayesift.studies.functional_regression import rivals as functional_rivals
from bayesift.studies.functional_regression import study as functional_study
from bayesift.studies.variable_selection import gibbs as selection_gibbs
from bayesift.studies.variable_selection import study as selection_study
from bayesift.studies.variable_selection.published import METHODS

pytest.importorskip("sklearn")


@pytest.fixture
def command(tmp_path, capsys):
    def call(name, *options):
        with pytest.raises(SystemExit) as stop:
            main(["study", name, "--cores", "1", "--output", str(tmp_path), *options])
        return stop.value.code, capsys.readouterr()

    return call


def test_body_fat_prints_ours_beside_the_published_and_resumes(command, tmp_path):
    code, shown = command("Body-Fat", "--repeats", "2")
    assert code == 0
    table = pd.read_csv(tmp_path / "bodyfat.csv")
    assert list(table["method"].unique()) == [*METHODS, "bayesift"]
    assert (table.query("metric == 'selected: abdomen'")["value"] == 1).all()
    median = table.query("method == 'US' and metric == 'rmse'")["value"].median()
    row = next(line for line in shown.out.splitlines() if line.startswith("US"))
    assert f"{median:.3f} ±" in row
    assert "(4.637)" in row
    assert "Wrote" in shown.err
    assert (tmp_path / "bodyfat.png").read_bytes().startswith(b"\x89PNG")
    assert command("bodyfat", "--repeats", "2")[1].out == shown.out
    # The times are equal too, so nothing was run again.
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "bodyfat.csv"), table)


def test_a_failed_method_is_said_first_and_the_rest_is_kept(command, monkeypatch):
    methods = {"LASSO": studies.lasso, "DZ": lambda task, rng: 1 / 0}
    monkeypatch.setattr(selection_study, "published_methods", lambda: methods)
    code, shown = command("example1", "--repeats", "2")
    assert code == 1
    assert shown.out.startswith("FAILED example1: DZ failed in 2 of 2 repeats")
    assert "(1.105)" in shown.out


def test_an_unknown_study_lists_the_known_ones(command):
    code, shown = command("example9")
    assert code == 2
    assert "bodyfat" in shown.err


def test_gibbs_is_close_to_the_exact_answer(command, tmp_path, monkeypatch):
    monkeypatch.setattr(selection_gibbs, "DESIGNS", [("chain", 12, 0.9), ("blocks", 20, 0.9)])
    assert command("gibbs", "--repeats", "1")[0] == 0
    for name in ("chain-12-0.9", "blocks-20-0.9"):
        errors = pd.read_csv(tmp_path / f"{name}.csv").query("metric == 'inclusion_error'")["value"]
        assert len(errors) == 2
        assert errors.between(1e-6, 0.1).all()


@pytest.mark.filterwarnings("ignore:.*converged")
def test_the_functional_studies_run_end_to_end(command, tmp_path, monkeypatch):
    brief = {"draws": 30, "tune": 30, "chains": 2}
    fit_curves = functional_study.fit_curves
    monkeypatch.setattr(functional_study, "functional", lambda: studies.functional(**brief))
    monkeypatch.setattr(functional_study, "fit_curves", lambda t, r, a: fit_curves(t, r, a | brief))
    for slow in ("flirti", "bayesian_fused_lasso"):
        monkeypatch.setattr(functional_rivals, slow, studies.principal_components)
    assert command("functional", "--repeats", "1")[0] == 0
    errors = pd.read_csv(tmp_path / "tecator-usual.csv").query("metric == 'rmse'")
    assert errors["value"].between(1.5, 4).sum() == 6
    assert command("figure1")[0] == 0
    # Estimating zero everywhere would be 1.9 away.
    assert (pd.read_csv(tmp_path / "figure1.csv")["mean"] < 1.6).sum() == 4


def test_calibration_reports_a_broken_case_beside_a_sound_one(command, tmp_path, monkeypatch):
    cases = {"sound": calibration_cases.CASES["functional, gibbs"], "broken": lambda: 1 / 0}
    monkeypatch.setattr(calibration_cases, "CASES", cases)
    code, shown = command("calibration", "--repeats", "3")
    assert code == 1
    assert shown.out.startswith("FAILED broken: ZeroDivisionError")
    assert pd.read_csv(tmp_path / "calibration.csv")["rank"].between(0, 1).sum() == 18


def test_coverage_bins_every_column(command, tmp_path):
    assert command("coverage", "--repeats", "1")[0] == 0
    table = pd.read_csv(tmp_path / "prior-sampled.csv").set_index("metric")["value"]
    assert table[[f"count {centre}" for centre in coverage_study.CENTRES]].sum() == 30
    assert np.all(np.diff(table.filter(like="coverage")) >= 0)
