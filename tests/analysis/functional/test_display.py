import numpy as np
import pandas as pd
import pytest
from displayed import AWKWARD, Page, drawn_text, line, nothing_shown  # noqa: F401

import bayesift as bs
from bayesift.analysis.report import report

OPTIONS = {"tune": 100, "chains": 2, "cores": 1, "random_seed": 0}
rng = np.random.default_rng(0)
X = rng.standard_normal((100, 20))
y = X[:, 5:9].sum(axis=1) + 0.3 * rng.standard_normal(100)


@pytest.fixture(scope="module")
def fit():
    return bs.functional(X, y, grid=np.arange(40, 0, -2), draws=300, **OPTIONS)


@pytest.fixture(scope="module")
def study():
    """Two curves, on dates and on durations, and two levels. Too short to have converged."""
    group = np.array([AWKWARD[1], "south"] * 50)
    curves = {AWKWARD[0]: X, "rain": np.random.default_rng(1).standard_normal((100, 8))}
    grids = {
        AWKWARD[0]: pd.date_range("2024-04-01", periods=20),
        "rain": pd.timedelta_range(0, periods=8, freq="h"),
    }
    response = pd.Series(y + (group == "south") * X[:, 14:17].sum(axis=1), name="$y^$")
    with pytest.warns(UserWarning, match="not converged"):
        return bs.functional(curves, response, grid=grids, by=group, draws=20, **OPTIONS)


def test_lines_are_the_estimates(fit):
    table = fit.coefficient(ci_prob=0.5)
    ax, support = fit.plot_coefficient(ci_prob=0.5), fit.plot_support()
    drawn = {"mean": line(ax, "Posterior mean"), "steps": line(ax, "Steps")}
    drawn |= {"support": line(support, "Posterior"), "prior_support": line(support, "Prior")}
    for column, curve in drawn.items():
        np.testing.assert_allclose(curve.get_xydata(), table[column].reset_index())
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == table["upper"].max()
    assert "50% band" in drawn_text(ax)


def test_curves_keep_their_points_on_a_descending_grid(fit):
    ax = fit.plot_curves()
    np.testing.assert_allclose(ax.lines[0].get_xydata()[::-1].T, [np.arange(40, 0, -2), X[0]])
    assert "Curves (10 of 100)" in drawn_text(fit.plot_curves(max_curves=10))


def test_density_holds_the_mass_of_each_point(fit):
    mesh = fit.plot_density().collections[0]
    edges, mass = mesh.get_coordinates()[:, 0, 1], np.asarray(mesh.get_array())
    draws = fit.beta_draws().reshape(-1, 20)
    expected = [np.histogram(column, edges)[0] / len(draws) for column in draws.T]
    np.testing.assert_allclose(mass.T, expected)
    assert mass.sum(axis=0).min() > 0.97


def test_convergence_draws_the_fits_r_hat(fit):
    checks = fit.diagnostics(pointwise=True).query("quantity == 'beta'")
    np.testing.assert_allclose(fit.plot_convergence()[0].lines[1].get_ydata(), checks["r_hat"])


def test_account_names_the_stretch(fit):
    text = " ".join(repr(fit).split())
    assert text.startswith("Functional regression for y Family: gaussian. Windows")
    assert "24 30 positive 1.000" in text
    assert f"R² {1 - np.mean(fit.residuals**2) / y.var():.3f}" in text
    assert "2430positive" in Page(fit._repr_html_()).text
    (shaded,) = fit.plot_coefficient().patches
    assert (shaded.get_x(), shaded.get_width()) == (23, 8)


def test_pure_noise_is_shown_as_nothing():
    noise = bs.functional(X, np.random.default_rng(5).standard_normal(100), draws=300, **OPTIONS)
    assert "No window" in repr(noise)
    assert len(Page(report(noise)).sources) == 7


@pytest.mark.parametrize("plot", ["coefficient", "support", "density"])
def test_a_panel_for_each_curve_and_level(study, plot):
    draw = getattr(study, f"plot_{plot}")
    axes = draw()
    assert len(axes) == 6
    assert "cost $x^$" in drawn_text(axes)
    one = draw("rain", "south")
    assert one.get_title("left").endswith(": rain, south")
    assert one.get_xlabel() == "t (hours)"


def test_a_levels_panel_shows_that_level(study):
    ax = study.plot_coefficient(AWKWARD[0], "south")
    expected = study.coefficient(AWKWARD[0], "south")["mean"]
    np.testing.assert_allclose(line(ax, "Posterior mean").get_ydata(), expected)
    assert "Apr" in drawn_text(ax)
    assert "$y^$" in drawn_text(study.plot_curves())
    for wrong in ({"name": "snow"}, {"level": "east"}):
        with pytest.raises(bs.DataError, match=r"snow|east"):
            study.plot_support(**wrong)


def test_account_of_a_study(study):
    text = " ".join(repr(study).split())
    assert text.startswith("Warning: The chains have not converged")
    assert "start end probability 2024-04-15 2024-04-17" in text.split("Where the levels differ")[1]
    assert "\x1b" not in text
    page = Page(study._repr_html_())
    assert AWKWARD[0] in page.text
    assert "script" not in page.tags


def test_months_keep_their_names():
    months = pd.Index(
        pd.date_range("2023-09-01", periods=12, freq="MS").strftime("%b"), name="month"
    )
    rain = pd.DataFrame(X[:, 3:15], columns=months)
    found = bs.functional(rain, y, draws=300, **OPTIONS)
    assert found.windows()[["start", "end"]].to_numpy().tolist() == [["Nov", "Feb"]]
    assert found.coefficient().index.tolist() == months.tolist()
    assert found.effect("November", "Feb")["effect"] == pytest.approx(4, abs=0.2)
    assert "Nov Feb positive" in " ".join(repr(found).split())
    assert {"Sep", "Aug", "month"} <= set(drawn_text(found.plot_coefficient()).split())


def test_a_grid_with_a_time_zone_is_summarised():
    import arviz as az

    hours = pd.date_range("2024-03-30 20:00", periods=20, freq="h", tz="Europe/Paris")
    found = bs.functional(X, y, hours, draws=300, **OPTIONS)
    assert len(az.summary(found.idata, var_names=["beta"])) == 20
    assert found.windows().loc[0, ["start", "end"]].tolist() == list(hours[[5, 8]])
    assert found.effect(hours[5], hours[8])["probability"] == 1
    assert "Positive window" in drawn_text(found.plot_coefficient())


def test_the_response_is_drawn_against_each_windows_mean(fit, study):
    dots = fit.plot_windows().collections[0].get_offsets()
    np.testing.assert_allclose(dots, np.c_[X[:, 5:9].mean(axis=1), y])
    assert "against each window" in Page(report(fit)).text
    panels = study.plot_windows(AWKWARD[0], "south")
    assert len(panels) == len(study.windows(AWKWARD[0], by="south"))
    np.testing.assert_allclose(panels[0].collections[0].get_offsets()[:, 1], study.y[1::2])
    assert "No window" in drawn_text(study.plot_windows("rain"))


def test_two_classes_have_two_colours_and_ratios_per_sd():
    sick = pd.Series(np.where(y + 2 * X[:, 0][::-1] > 0, "yes", "no"), name="sick")
    found = bs.functional(X / 100, sick, draws=300, **OPTIONS)
    ax = found.plot_curves()
    assert ax.figure.axes == [ax]
    assert len({tuple(curve.get_color()) for curve in ax.lines}) == 2
    assert "sick = yes" in drawn_text(ax)
    ratio = np.exp(found.windows(per_sd=True)["effect"][0])
    assert f" {ratio:.4g} (" in repr(found).split("odds ratio")[1]


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
@pytest.mark.parametrize("until", [None, "20 May"])
def test_weather_is_drawn_with_round_ticks_and_without_its_season(until):
    rng, days = np.random.default_rng(2), pd.date_range("1990-01-01", "2020-12-31")
    heat = 10 * np.sin(days.day_of_year / 58) + rng.normal(size=len(days))
    nests = pd.DataFrame({"date": days[(days.year > 1990) & days.month.isin([5, 6])][::15]})
    weather = pd.DataFrame({"date": days, "heat": heat})
    curves = bs.weather_before(weather, nests, "heat", days=120, until=until)
    found = bs.functional(curves, rng.normal(size=len(nests)), draws=20, **OPTIONS)
    ax = found.plot_coefficient()
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 <= ax.xaxis.label.get_window_extent().y0
    ticks = [tick.get_text() for tick in ax.get_xticklabels()]
    ax = found.plot_curves()
    spread = np.std([curve.get_ydata() for curve in ax.lines])
    if until:
        assert ticks == ["1 Feb", "1 Mar", "1 Apr", "1 May"]
        assert (ax.get_ylabel(), spread) == ("heat", pytest.approx(curves.values.std()))
    else:
        assert ticks[-3:] == ["40", "20", "0"]
        assert (ax.get_ylabel(), spread) == ("heat anomaly", pytest.approx(1, abs=0.1))
        dots = np.ravel(found.plot_windows())[0].collections[0].get_offsets()
        np.testing.assert_allclose(dots.data.T @ found.data.scalars(), 0, atol=1e-6)
