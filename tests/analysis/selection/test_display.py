import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from displayed import AWKWARD, Page, drawn_text, line, nothing_shown, row_names  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

import bayesift as bs
from bayesift.analysis.display import printed
from bayesift.analysis.plots import drawing
from bayesift.analysis.report import report
from bayesift.inference.convergence import ConvergenceWarning

PLOTS = ["inclusion", "models", "forest", "coefficients", "size", "residuals", "convergence"]


@pytest.fixture(scope="module")
def bodyfat():
    return bs.select("bodyfat ~ .", bs.datasets.bodyfat())


@pytest.fixture(scope="module")
def awkward():
    """Too short to have converged, and with every kind of term and name."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((60, 3)), columns=[*AWKWARD, "kept"])
    X["site"] = list("abc") * 20
    y = (X[AWKWARD[0]] + 2 * (X["site"] == "b") + rng.standard_normal(60)).rename("</title><b>")
    options = {"method": "mcmc", "draws": 3, "tune": 2, "cores": 1, "random_seed": 0}
    with pytest.warns(ConvergenceWarning):
        return bs.select(X, y, always="kept", weights=rng.uniform(1, 2, 60), **options)


def test_inclusion_bars_are_the_probabilities():
    fit = bs.select("bodyfat ~ .", bs.datasets.bodyfat(), model_prior=bs.priors.Bernoulli(0.2))
    ax = fit.plot_inclusion(max_terms=5)
    expected = fit.inclusion.nlargest(5)
    assert row_names(ax) == list(expected.index)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected)
    np.testing.assert_allclose(line(ax, "Prior").get_xdata(), 0.2)
    assert "5 most probable of 13" in drawn_text(ax)


def test_model_map_has_each_models_signs_and_share(bodyfat):
    ax = bodyfat.plot_models(n=4)
    mesh, top = ax.collections[0], bodyfat.top_models(4)
    for cells, terms in zip(mesh.get_array().T, top["terms"], strict=True):
        signs = np.sign(bodyfat.model_coefficients(terms)[row_names(ax)])
        assert list(cells) == [{0: 0, 1: 1, -1: 2}[sign] for sign in signs]
    np.testing.assert_allclose(np.diff(mesh.get_coordinates()[0, :, 0]), top["probability"])


def test_spike_and_slab_share_the_probability(bodyfat):
    ax, row = bodyfat.plot_coefficients("wrist"), bodyfat.summary().loc["wrist"]
    x, height = ax.lines[0].get_data()
    assert height.max() == pytest.approx(row["inclusion"])
    assert ax.collections[-1].get_segments()[0][1, 1] == pytest.approx(1 - row["inclusion"])
    error = row["sd_given_inclusion"] / np.sqrt(np.count_nonzero(bodyfat._draws_of("wrist")))
    assert abs(np.average(x, weights=height) - row["mean_given_inclusion"]) < 4 * error
    with pytest.raises(bs.DataError, match="waist"):
        bodyfat.plot_coefficients(["waist"])


def test_size_and_weighted_residuals(bodyfat, awkward):
    heights = [bar.get_height() for bar in bodyfat.plot_size().patches]
    np.testing.assert_allclose(heights, bodyfat.model_size()["posterior"])
    points = awkward.plot_residuals()[1].collections[0].get_offsets()
    scaled = awkward.residuals * np.sqrt(awkward.table.weights)
    np.testing.assert_allclose(points[:, 1], np.sort(scaled))


def test_many_residuals_are_thinned_but_keep_their_tails():
    residuals = np.random.default_rng(0).standard_normal(200_000)
    axes = drawing.draw_residuals(np.zeros(200_000), residuals, "Residual", None)
    shown = axes[0].collections[0].get_offsets()[:, 1]
    assert len(shown) <= 5000
    np.testing.assert_array_equal(shown[-100:], np.sort(residuals)[-100:])
    assert "of 200,000 rows" in drawn_text(axes)


def test_convergence_shows_each_chain(awkward):
    left, right = awkward.plot_convergence()
    assert left.get_title("left") == "Not converged"
    dots = [chain.get_xdata()[row_names(right).index("site")] for chain in right.lines]
    np.testing.assert_allclose(dots, awkward.indicator_draws("site").mean(axis=1))


@pytest.mark.parametrize("plot", ["inclusion", "models", "coefficients", "convergence"])
def test_names_stay_text_in_plots(awkward, plot):
    words = drawn_text(getattr(awkward, f"plot_{plot}")()).replace(" ", "")
    assert AWKWARD[0].replace(" ", "") in words
    assert "\x1b" not in words


def test_plots_draw_on_given_axes(bodyfat):
    _, (first, *others) = plt.subplots(1, 3)
    assert bodyfat.plot_size(ax=first) is first
    assert list(bodyfat.plot_residuals(ax=others)) == others
    assert len(plt.get_fignums()) == 1
    with pytest.raises(ValueError, match="2 panels"):
        bodyfat.plot_residuals(ax=first)


def test_one_predictor_of_pure_noise_can_be_shown():
    rng = np.random.default_rng(1)
    fit = bs.select(rng.standard_normal((30, 1)), rng.standard_normal(30))
    assert "(intercept only)" in repr(fit)
    for plot in PLOTS:
        assert drawn_text(getattr(fit, f"plot_{plot}")())


def test_many_terms_are_cut_down_and_counted():
    rng = np.random.default_rng(2)
    X = rng.standard_normal((40, 300))
    fit = bs.select(X, X[:, 250] + 0.3 * rng.standard_normal(40), max_size=1)
    lines = repr(fit).splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) <= 100
    assert "280 more rows" in repr(fit)
    for ax in (fit.plot_inclusion(), fit.plot_models()):
        assert row_names(ax)[0] == "x250"
        assert len(row_names(ax)) <= 30


def test_account_gives_the_numbers(bodyfat):
    row = next(row for row in repr(bodyfat).splitlines() if row.startswith("  wrist"))
    columns = ["inclusion", "mean", "sd", "lower", "upper", "mean_given_inclusion"]
    expected = bodyfat.summary().loc["wrist", columns].to_numpy()
    np.testing.assert_allclose([float(cell) for cell in row.split()[1:]], expected, rtol=1e-3)
    assert "".join(row.split()) in Page(bodyfat._repr_html_()).text


def test_warning_comes_first_and_names_stay_text(awkward):
    assert repr(awkward).startswith("Warning: The chains have not converged")
    assert "\x1b" not in repr(awkward)
    page = Page(awkward._repr_html_())
    assert page.text.strip().startswith("Warning: The chains have not converged")
    assert AWKWARD[0] in page.text
    assert "script" not in page.tags


def test_report_is_self_contained(awkward):
    page = Page(report(awkward))
    assert [source[:22] for source in page.sources] == ["data:image/png;base64,"] * len(PLOTS)
    assert not {"script", "link"} & set(page.tags)
    assert page.text.count("Variable selection for </title><b>") == 2
    assert not plt.get_fignums()


def test_printing_imports_no_plotting_or_sampling():
    code = (
        "import sys, bayesift as bs; repr(bs.select('bodyfat ~ .', bs.datasets.bodyfat()));"
        "print({'matplotlib', 'pymc', 'arviz'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@given(st.lists(st.text("ab", min_size=1, max_size=14), min_size=1, max_size=30, unique=True))
def test_shortened_names_stay_distinct(names):
    assert len(set(printed.shortened(names, 4))) == len(names)


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_numbers_keep_four_digits(value):
    assert float(printed.number(value).replace(",", "")) == pytest.approx(value, rel=5.1e-4, abs=0)
