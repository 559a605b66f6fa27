"""In every type of plot, each legend lies inside the figure and overlaps no axes or legend."""

import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure

from cfperf.report.cdf import write_cdf
from cfperf.report.distribution import Distribution
from cfperf.report.panels import Panel, write_curves, write_map, write_panels

NAMES = ["Max-min optimal", "Accelerated projected gradient", "Equal power", *"ABCDEFGHI"]


def create_panel(names):
    return Panel("x", "y", {name: [(0, i), (1, -i)] for i, name in enumerate(names)})


def write_cdfs(path, count):
    curves = {name: Distribution([i, 20 - i]) for i, name in enumerate(NAMES[:count])}
    write_cdf(path, curves, "SE")


def write_training_curves(path):
    write_curves(path, [{"step": i, "training_loss": i, "validation_loss": 3 - i} for i in (1, 2)])


def write_site_map(path):
    x, y = np.arange(4), np.arange(2)
    write_map(path, x, y, np.ones((2, 4)), "dB", dict.fromkeys(NAMES[:3], np.ones((1, 2))))


WRITERS = {
    "one CDF": lambda path: write_cdfs(path, 1),
    "twelve CDFs": lambda path: write_cdfs(path, 12),
    "one panel": lambda path: write_panels(path, [create_panel(NAMES[:3])]),
    "shared legend": lambda path: write_panels(path, [create_panel(NAMES)] * 3),
    "separate legends": lambda path: write_panels(
        path, [create_panel(NAMES[i : 2 * i + 2]) for i in range(5)]
    ),
    "training curves": write_training_curves,
    "map": write_site_map,
}


@pytest.mark.parametrize("write_plot", WRITERS.values(), ids=WRITERS)
def test_legend_is_visible_and_covers_no_data(write_plot, tmp_path, monkeypatch):
    figures = []

    def record_figure(figure, *_, **__):
        figure.draw_without_rendering()
        figures.append(figure)

    monkeypatch.setattr(Figure, "savefig", record_figure)
    write_plot(tmp_path / "plot.png")
    (figure,) = figures
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    boxes = [legend.get_window_extent() for legend in legends]
    assert boxes
    for box in boxes:
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        # Curves are clipped to their axes.
        assert not any(box.overlaps(axes.bbox) for axes in figure.axes)
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert all(axes.bbox.height > figure.dpi for axes in figure.axes)
