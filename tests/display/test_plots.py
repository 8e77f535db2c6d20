"""Plots, checked by what they draw."""

from dataclasses import replace
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.stats import norm
from shown_results import AWKWARD, EVERY, TIMES, Z, result, ungrouped

import jaxlik as jl

pytestmark = pytest.mark.filterwarnings("ignore::jaxlik.FitWarning")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(ax, label):
    """The points of the lines with a label, (2, points)."""
    return np.hstack([line.get_xydata().T for line in ax.lines if line.get_label() == label])


def words(ax):
    ax.figure.draw_without_rendering()
    return {text.get_text().strip() for text in ax.figure.findobj(Text)}


@pytest.mark.parametrize(("kind", "batch"), [case for case in EVERY if case != ("test", False)])
def test_every_plot_draws_on_the_given_axes_and_keeps_labels_as_text(kind, batch):
    ax = Figure().add_subplot()
    assert result(kind, batch).plot(ax) is ax
    assert not plt.get_fignums()
    assert any(each.has_data() for each in ax.figure.axes)
    found = words(ax)  # raises if the awkward label is read as mathtext
    unlabelled = kind in ("test", "maxima") or (kind in ("comparison", "limit") and not batch)
    assert unlabelled or any(AWKWARD in each for each in found)
    assert result(kind, batch).plot(Figure().add_subplot(), legend=False).get_legend() is None


@pytest.mark.quick
def test_a_profile_shows_w_the_threshold_the_region_and_the_parabola():
    ax = result("profile", False).plot(level=0.9)
    z = norm.ppf(0.95)
    assert_allclose(drawn(ax, "profile likelihood"), [[-7, -6, -5, -4, -3], [16, 4, 0, 4, 16]], atol=1e-6)
    assert_allclose(drawn(ax, "90% threshold")[1], z**2)
    x, w = drawn(ax, "Wald")
    assert_allclose(w, 4 * (x + 5) ** 2, atol=1e-6)
    (region,) = ax.patches
    assert_allclose(region.get_bbox().intervalx, [-5 - z / 2, -5 + z / 2], atol=1e-5)
    assert ax.get_xlabel() == AWKWARD


def test_each_piece_of_a_region_is_shaded_and_failed_points_are_marked():
    profile = replace(
        result("profile", False),
        status=np.array([0, 0, 0, jl.Status.NOT_CONVERGED, 0]),
        _solved=SimpleNamespace(region=lambda fit, level: [(-np.inf, -6.5), (-5.5, np.nan)]),
    )
    ax = profile.plot()
    assert_allclose([patch.get_bbox().intervalx for patch in ax.patches], [[-7, -6.5], [-5.5, -5]])
    assert drawn(ax, "failed")[0].tolist() == [-3]


def test_a_batch_of_profiles_names_every_group():
    assert {"_north", AWKWARD, "south (INVALID)", "site"} <= words(result("profile", True).plot())
    assert "site: _north" in words(result("profile", True).plot(data_sets=1))


def test_the_profiles_of_some_data_sets_keep_their_numbers():
    whole, options = ungrouped(), {"kind": "profiles", "targets": "mu"}
    assert "data set: 2" in words(whole.plot(data_sets=2, **options))
    assert "original_data_set: 3" in words(whole[1:].plot(data_sets=2, **options))


def test_a_fit_plots_the_labels_that_confint_takes():
    def logpdf(params, r):
        return -50 * (params["R"][0, 1] - r) ** 2

    model = jl.Model(logpdf, {"R": np.eye(2)}, constraints={"R": jl.correlation}, names={"R": ["a", "b"]})
    batch = model.fit_batch(np.array([0.2, 0.4]))
    for targets in (None, "R", ["R[0, 1]", "R[b,a]"]):
        assert [ax.get_xlabel() for ax in batch.plot(targets=targets)] == ["R[a,b]", "R[b,a]"]


def test_nuisance_parameters_along_a_profile():
    profile = result("profile", False)
    sloping = replace(profile, params={"mu": 2 * profile.grid, AWKWARD: profile.grid})
    ax = sloping.plot(nuisance=True)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (AWKWARD, "mu")
    assert_allclose(ax.lines[0].get_ydata(), [-14, -12, -10, -8, -6])
    assert np.ptp(profile.plot(nuisance="mu").get_ylim()) > 0.1


def test_a_fit_has_a_panel_for_each_target():
    fit = result("fit", False)
    assert [ax.get_xlabel() for ax in fit.plot()] == ["mu", AWKWARD]
    _, axes = plt.subplots(2, 2)
    assert fit.plot(axes, targets={"mean": "mu"}) is axes
    assert axes[0, 0].get_xlabel() == "mean"


def test_a_corner_plot_has_profiles_on_its_diagonal_and_regions_below():
    axes = result("fit", False).plot(kind="corner", points=16)
    assert axes.shape == (2, 2)
    for level in (0.68, 0.95):
        a, b = drawn(axes[1, 0], f"{level:.0%} joint region")[:, :-1]
        assert_allclose(4 * (a - 5) ** 2 + 4 * (b + 5) ** 2, -2 * np.log(1 - level), atol=1e-5)
    assert axes[0, 0].get_xlim() == axes[1, 0].get_xlim()
    assert axes[1, 1].get_xlim() == axes[1, 0].get_ylim()
    assert AWKWARD in words(axes[1, 0])


def test_histograms_leave_out_data_sets_with_no_maximum_and_say_so():
    ax = result("fit", True).plot(targets="mu")
    assert sum(bar.get_height() for bar in ax.patches) == 2
    assert "1 with no maximum left out" in words(ax)


def test_a_forest_plot_has_a_row_for_each_interval():
    ax = result("intervals", False).plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["mu", AWKWARD]
    lower, upper = (np.array(lines.get_segments())[:, 1, 0] for lines in ax.collections)
    assert_allclose([lower, upper], np.array([5, -5]) + np.array([[-Z / 2], [Z / 2]]), atol=1e-5)


def test_a_forest_plot_shows_open_failed_and_bound_ends():
    interval = result("interval", False)
    ax = replace(interval, lower=-np.inf, lower_status=jl.End.OPEN, upper=np.nan, upper_status=jl.End.FAILED).plot()
    (arrow,) = ax.texts
    assert arrow.xy == (0, 0)
    assert drawn(ax, "end failed").ravel().tolist() == [1, 0]
    assert drawn(replace(interval, upper=-4.5, upper_status=jl.End.AT_BOUND).plot(), "at a bound")[0] == -4.5


def test_a_band_is_drawn_in_the_order_of_x():
    ax = result("band", False).plot(x=TIMES)
    assert_allclose(ax.lines[0].get_xydata().T, [[1, 2, 3], [5, 10, 15]])
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert_allclose(abs(y / x - 5), Z / 2)


def test_a_band_over_dates_fills_an_open_side_to_the_edge():
    band = result("band", False)
    band = replace(band, upper=np.array([np.inf, 6.0, 12.0]), upper_status=np.array([jl.End.OPEN, 0, 0]))
    ax = band.plot(x=np.datetime64("2024-01-01") + TIMES.astype(int))
    assert ax.collections[-1].get_paths()[0].vertices[:, 1].max() == ax.get_ylim()[1]
    assert np.ptp(ax.get_xlim()) < 3


def test_a_contour_is_dashed_along_a_bound_and_has_no_edge_where_it_is_open():
    points = np.array([[0, 0], [1, 0], [2, 0], [np.inf, 1], [2, 2], [0, 2]], dtype=float)
    status = np.array([0, jl.End.AT_BOUND, 0, jl.End.OPEN, 0, 0])
    ax = replace(result("contour", False), points=points, status=status, estimate=np.ones(2)).plot()
    assert drawn(ax, "at a bound").T[:-1].tolist() == [[0, 0], [1, 0], [2, 0]]
    assert drawn(ax, "95% joint region").T[:-1].tolist() == [[2, 2], [0, 2], [0, 0]]
    assert ax.patches[0].get_xy()[:, 0].max() == ax.get_xlim()[1]


def test_a_surface_has_its_first_target_across():
    ax = result("surface", False).plot()
    a, b = np.meshgrid([4, 5, 6, 7], [-6, -5, -3])
    assert_allclose(ax.collections[0].get_array()[:2], (4 * (a - 5) ** 2 + 4 * (b + 5) ** 2)[:2], atol=1e-5)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mu", AWKWARD)


def test_the_cls_plot_has_the_expected_curve_and_both_bands():
    ax = result("limit", False).plot()
    mu, cls = drawn(ax, "expected median")
    assert_allclose(cls, 2 * norm.sf(2 * mu), atol=1e-4)
    assert [band.get_label() for band in ax.collections] == ["expected ± 2σ", "expected ± 1σ"]


@pytest.mark.parametrize(
    ("kind", "batch", "options", "message"),
    [
        ("test", False, {}, "single test has no plot"),
        ("profile", False, {"ax": "mu"}, "must be one Matplotlib Axes"),
        ("profile", False, {"level": 95}, "between 0 and 1"),
        ("profile", False, {"nuisance": "nu"}, "No parameter has the label 'nu'"),
        ("profile", False, {"data_sets": 0}, "single data set"),
        ("profile", True, {"data_sets": np.zeros(3, bool)}, "chooses no data set"),
        ("fit", False, {"kind": "pie"}, "'profiles', 'corner'"),
        ("fit", False, {"targets": {f"t{i}": "mu" for i in range(26)}}, "Choose at most 25"),
        ("fit", True, {"kind": "corner", "data_sets": [0, 1]}, "shows one data set"),
        ("band", False, {"x": [1, 2]}, "one x for each"),
        ("intervals", False, {"kind": "band"}, "needs a target with one axis"),
    ],
)
def test_misuse_names_its_cure_and_leaves_no_figure_open(kind, batch, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        result(kind, batch).plot(**options)
    assert not plt.get_fignums()
