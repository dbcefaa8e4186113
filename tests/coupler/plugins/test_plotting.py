"""The properties of a publication figure: projections, letters, colour bars, legends, axes and file formats."""

import socket

import cartopy.io
import matplotlib
import numpy as np
import pytest
import xarray as xr
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.quiver import Quiver, QuiverKey

from coupler.plugins.maps import ANTARCTIC, ARCTIC, GLOBE, View
from coupler.plugins.plotting.projection import get_projection
from coupler.plugins.plotting.style import format_panel_letter, use_style
from coupler.plugins.report.figures import FigureSpec, draw_figure, render_figure
from coupler.plugins.report.panels import TIME_AXIS, Axis, Line, LinePanel, MapPanel

LON, LAT = np.meshgrid(np.arange(2.5, 360, 5), np.arange(-87.5, 90, 5))
VIEWS = [GLOBE, ARCTIC, ANTARCTIC, View(110, 290, -25, 25), View(-80, 20, 10, 70)]


def make_field(values, units="K"):
    coordinates = {"lon": (("y", "x"), LON), "lat": (("y", "x"), LAT)}
    return xr.DataArray(values + 0 * LAT, coordinates, ("y", "x"), attrs={"units": units})


def make_map(values, limits=(-1, 1), **options):
    return MapPanel("field", "Title", make_field(values), "RdBu_r", limits, **options)


def make_series(x, y, labels=("a",), title="Title"):
    lines = [Line(label, label, f"C{index}", x, y[None] + index) for index, label in enumerate(labels)]
    return LinePanel(title, TIME_AXIS, Axis("", "K"), lines)


def draw(*panels, **options):
    with use_style():
        figure = draw_figure(FigureSpec("name", "", "", panels, **options))
        figure.draw_without_rendering()
    return figure


def test_maps_are_written_as_png_and_pdf_without_a_download(tmp_path, monkeypatch):
    def refuse_download(*arguments, **keywords):
        raise AssertionError("A figure requested data from outside the package.")

    monkeypatch.setattr(socket, "socket", refuse_download)
    monkeypatch.setattr(cartopy.io.Downloader, "from_config", refuse_download)  # also precedes a cached file
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)  # a user's setting
    get_projection.cache_clear()
    panels = [
        MapPanel(f"map{index}", "Прогон $x^$", make_field(LAT), "RdBu_r", (-60, 60), view, contours=(30,))
        for index, view in enumerate(VIEWS)
    ]
    picture = render_figure(FigureSpec("maps", "Maps", "", panels), tmp_path)
    assert sorted(picture.files) == sorted(path.name for path in tmp_path.iterdir())
    assert (tmp_path / "maps.png").read_bytes() == picture.png
    pdf = (tmp_path / "maps.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize("view", VIEWS)
def test_each_pixel_shows_the_cell_that_contains_it(view):
    projection = get_projection(view)
    lon, lat = projection.pixel_centres
    is_inside = view.contains(lon, lat)
    assert is_inside.mean() > 0.75
    assert abs(projection.rasterize(LON, LAT, LAT) - lat)[is_inside].max() <= 2.5
    assert abs((projection.rasterize(LON, LAT, LON) - lon + 180) % 360 - 180)[is_inside].max() <= 2.5


def test_the_global_projection_preserves_area():
    lat = get_projection(GLOBE).pixel_centres[1]
    assert (abs(lat) < 30).sum() / np.isfinite(lat).sum() == pytest.approx(0.5, abs=0.005)


def test_panels_are_lettered_in_reading_order_without_gaps():
    figure = draw(make_map(0), None, make_map(0), columns=2)
    assert [axes.get_title("left") for axes in figure.axes if isinstance(axes, GeoAxes)] == [
        "(a) Title",
        "(b) Title",
    ]
    assert len({format_panel_letter(index) for index in range(100)}) == 100


@pytest.mark.parametrize(
    ("values", "view", "expected"),
    [
        (LAT / 90, None, "neither"),
        (LAT / 45, None, "both"),
        (LAT / 45, ARCTIC, "max"),
        (np.where(LAT < 0, -2, np.nan), None, "min"),
    ],
)
def test_a_colour_bar_has_an_arrow_where_visible_values_are_clipped(values, view, expected):
    assert draw(make_map(values, view=view)).axes[-1]._colorbar.extend == expected


def test_adjacent_maps_on_one_scale_share_a_colour_bar():
    figure = draw(make_map(0), make_map(2), make_map(0, limits=(0, 5)))
    assert [axes._colorbar.extend for axes in figure.axes[3:]] == ["max", "neither"]


def test_vectors_are_rotated_to_the_projection_and_have_a_key():
    (axes, _) = draw(make_map(0, limits=(-5, 5), view=ARCTIC, northward=make_field(3))).axes
    arrows, key = axes.findobj(Quiver)[0], axes.findobj(QuiverKey)[0]
    towards_pole = -3 * np.array([arrows.X, arrows.Y]) / np.hypot(arrows.X, arrows.Y)
    np.testing.assert_allclose([arrows.U, arrows.V], towards_pole, atol=0.01)
    assert (key.U, key.label) == (5, "5 K")


@pytest.mark.parametrize("second_labels", [("a", "b"), ("north", "south")])
def test_legends_are_inside_the_figure_and_clear_of_the_panels(second_labels):
    x = np.arange(2000.5, 2030)
    labels = ("a", "b", *(f"a source with a long name, {index}" for index in range(4)))
    figure = draw(make_series(x, x, labels), make_series(x, x, second_labels), make_series(x, x), columns=2)
    assert len(figure.legends) == (1 if second_labels == ("a", "b") else 3)
    with use_style():
        for box in (legend.get_window_extent() for legend in figure.legends):
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
            assert not box.count_overlaps([axes.get_tightbbox() for axes in figure.axes])


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (2001 + np.array([0.08, 0.085]), ["Jan\n2001", "Feb", "Mar"]),
        (2001 + np.arange(2.5, 12) / 12, ["Apr\n2001", "Jul", "Oct", "Jan\n2002"]),
        (np.arange(2000.5, 2030), ["2000", "2010", "2020", "2030"]),
    ],
)
def test_time_axes_show_calendar_dates_at_any_length(x, expected):
    assert [label.get_text() for label in draw(make_series(x, x)).axes[0].get_xticklabels()] == expected


def test_compared_series_share_their_scale():
    x = np.arange(2000.5, 2010)
    panels = make_series(x, x - 2000), make_series(x, 2000 - x), make_series(x, x, title="Other")
    first, second, other = (axes.get_ylim() for axes in draw(*panels).axes)
    assert first == second != other
    assert len({axes.get_ylim() for axes in draw(*panels, share_y=True).axes}) == 1
