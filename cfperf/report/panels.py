"""Line plots and maps, a panel or several to a figure, in the style of the CDFs."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cfperf.io.atomic import write_atomically
from cfperf.report.legend import add_axes_legends, add_figure_legend
from cfperf.report.style import COLOURS, DASHES, STYLE, check_suffix
from cfperf.report.text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "os^Dv<>PX"
_MAX_MARKER_COUNT = 40


@dataclass(frozen=True)
class Panel:
    """`lines` maps each name to its points (x, y). `points` are grey dots, behind the lines."""

    x_label: str
    y_label: str
    lines: Mapping[str, Sequence[tuple[float, float]]]
    log_x: bool = False
    log_y: bool = False
    points: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)


@contextmanager
def _open_figure(path: Path, width: float, height: float) -> Iterator["Figure"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    check_suffix(path)
    with rc_context(STYLE), write_atomically([path]) as temporary_paths:
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(temporary_paths[path], dpi=200)


def write_panels(path: Path, panels: Sequence[Panel]) -> None:
    """Plot the panels side by side, three to a row, or four in a square.

    The panels share one legend if the first has more than three lines, and its line names include
    those of all other panels.
    """
    row_count = math.ceil(len(panels) / 3)
    column_count = math.ceil(len(panels) / row_count)
    names = list(panels[0].lines)
    shares_legend = (
        len(panels) > 1 and len(names) > 3 and all({*p.lines} <= {*names} for p in panels)
    )
    with _open_figure(path, max(3.5, min(3.5 * column_count, 7.16)), 2.3 * row_count) as figure:
        for index, panel in enumerate(panels):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            _plot_panel(axes, panel, names if shares_legend else list(panel.lines))
        if shares_legend:
            add_figure_legend(figure, list(figure.axes[0].lines))
        else:
            add_axes_legends(
                figure, [axes for axes in figure.axes if len(axes.lines) > 1], row_count
            )


def _plot_panel(axes: "Axes", panel: Panel, names: Sequence[str]) -> None:
    """A line's style follows from its index in `names`."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    for name, points in panel.lines.items():
        index = names.index(name)
        colour, dashes, marker = (
            cycle[index % len(cycle)] for cycle in (COLOURS, DASHES, _MARKERS)
        )
        x, y = np.transpose(points)
        style: dict[str, Any] = {"color": colour, "dashes": dashes, "linewidth": 1.2}
        visible_marker = marker if len(x) <= _MAX_MARKER_COUNT else ""
        axes.plot(
            x,
            y,
            marker=visible_marker,
            markersize=3,
            label=escape_control_characters(name),
            **style,
        )
    for (name, points), marker in zip(panel.points.items(), itertools.cycle(_MARKERS)):
        point_style: dict[str, Any] = {
            "color": "0.6",
            "markersize": 2,
            "linestyle": "",
            "zorder": 1.8,
        }
        axes.plot(
            *np.reshape(points, (-1, 2)).T,
            marker=marker,
            label=escape_control_characters(name),
            **point_style,
        )
    axes.set(
        xlabel=escape_control_characters(panel.x_label),
        ylabel=escape_control_characters(panel.y_label),
    )
    axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if panel.log_y else "linear")
    for axis, is_log in ((axes.xaxis, panel.log_x), (axes.yaxis, panel.log_y)):
        if is_log:  # the default labels use mathtext, which STYLE disables
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    if panel.log_y and axes.dataLim.y1 < 1000 * axes.dataLim.y0:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if not panel.log_x:
        is_integer_axis = all(np.all(np.mod(line.get_xdata(), 1) == 0) for line in axes.lines)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=is_integer_axis, steps=[1, 2, 5, 10]))
    axes.grid(color="0.88", linewidth=0.5)


def write_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    """Plot a training run's losses, and each of its other validation metrics, against the step."""

    def get_points(column: str) -> list[tuple[float, float]]:
        return [(row["step"], row[column]) for row in history if column in row]

    losses = {name: get_points(f"{name}_loss") for name in ("training", "validation")}
    values = [value for line in losses.values() for _, value in line]
    panels = [Panel("Step", "Loss", losses, log_y=0 < 30 * min(values) < max(values))]
    for column in history[0]:
        if column.startswith("validation_") and column != "validation_loss":
            label = column.replace("_", " ", 1).capitalize()
            panels.append(Panel("Step", label, {column: get_points(column)}))
    write_panels(path, panels)


def write_phases(path: Path, phases: np.ndarray) -> None:
    """Plot ``[layer, row, column]`` radians in [0, 2π), a layer to a panel."""
    column_count, row_count = min(len(phases), 4), math.ceil(len(phases) / 4)
    with _open_figure(path, 1.55 * column_count + 0.9, 1.6 * row_count + 0.15) as figure:
        for index, layer in enumerate(phases):
            axes = figure.add_subplot(row_count, column_count, index + 1, xticks=[], yticks=[])
            image = axes.imshow(layer, "twilight", vmin=0, vmax=math.tau, origin="lower")
            axes.set_title(f"Layer {index + 1}", fontsize=9)
        colorbar = figure.colorbar(
            image, ax=figure.axes, label="Phase (rad)", aspect=12 * row_count
        )
        colorbar.set_ticks([0, math.pi, math.tau], labels=["0", "π", "2π"])


def write_map(
    path: Path,
    x: np.ndarray,
    y: np.ndarray,
    values: np.ndarray,
    label: str,
    marks: Mapping[str, np.ndarray],
) -> None:
    """Plot ``values[y, x]`` over a plane in metres, and the named points ``[point, 2]`` on it."""
    with _open_figure(path, 5.2, 2.2) as figure:
        axes = figure.add_subplot(xlabel="x (m)", ylabel="y (m)", aspect="equal")
        mesh = axes.pcolormesh(x, y, values, rasterized=True)
        figure.colorbar(mesh, label=escape_control_characters(label), shrink=0.8, aspect=14)
        for (name, points), marker in zip(marks.items(), _MARKERS, strict=False):
            axes.plot(*points.T, marker, color="black", mfc="white", markersize=4, label=name)
        add_figure_legend(figure, list(axes.lines))
