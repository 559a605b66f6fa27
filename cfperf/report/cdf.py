"""Empirical CDFs, sized for one column of an IEEE paper."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cfperf.report.distribution import Distribution
from cfperf.report.legend import add_axes_legends
from cfperf.report.style import COLOURS, DASHES, STYLE, check_suffix
from cfperf.report.text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# More steps than this are too fine to see, and would only break up the dashes.
_MAX_STEP_COUNT, _SMOOTH_POINT_COUNT = 100, 501


def create_cdf_figure(curves: Mapping[str, Distribution], label: str) -> "Figure":
    """Plot one CDF for each named distribution, with `label` under the horizontal axis."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        figure = Figure(figsize=(3.5, 2.4), layout="constrained")
        axes = figure.add_subplot()
        styles = zip(itertools.cycle(COLOURS), itertools.cycle(DASHES))
        for (name, distribution), (colour, dashes) in zip(curves.items(), styles, strict=False):
            style = {"color": colour, "dashes": dashes, "linewidth": 1.3}
            _plot_curve(axes, distribution, style).set_label(escape_control_characters(name))
        axes.set(
            xlabel=escape_control_characters(label), ylabel="Cumulative probability", ylim=(0, 1)
        )
        left, right = axes.get_xlim()
        if axes.dataLim.x0 >= 0 and left < 0.2 * right:
            axes.set_xlim(0, right)
        axes.grid(color="0.88", linewidth=0.5)
        add_axes_legends(figure, [axes])
    return figure


def _plot_curve(axes: "Axes", distribution: Distribution, style: dict[str, Any]) -> "Line2D":
    if distribution.count > _MAX_STEP_COUNT:
        probabilities = np.linspace(0, 1, _SMOOTH_POINT_COUNT)
        return axes.plot(distribution.quantiles(probabilities), probabilities, **style)[0]
    values = distribution.quantiles(np.linspace(0, 1, distribution.count))
    corners = np.concatenate([values[:1], values])
    return axes.step(corners, np.linspace(0, 1, corners.size), where="post", **style)[0]


def write_cdf(path: Path, curves: Mapping[str, Distribution], label: str) -> None:
    """Write the CDFs to `path`, not atomically. Its suffix selects the format."""
    from matplotlib import rc_context

    check_suffix(path)
    with rc_context(STYLE):
        create_cdf_figure(curves, label).savefig(path, dpi=300)
