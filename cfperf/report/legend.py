"""Legends for every plot. They lie above the axes, so that they cannot cover any data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D

_MAX_COLUMN_COUNT = 5  # longer rows are hard to scan
_LEGEND_STYLE: dict[str, Any] = {
    "frameon": False,
    "columnspacing": 1.2,
    "handletextpad": 0.5,
    "borderpad": 0.1,
    "borderaxespad": 0.3,
}


def add_figure_legend(figure: "Figure", lines: Sequence["Line2D"]) -> None:
    """Add one legend for `lines` above all axes, and heighten `figure` by its height."""
    legend = _create_legend(figure, lines, loc="outside upper center")
    figure.set_figheight(figure.get_figheight() + _get_height_inches(legend))


def add_axes_legends(figure: "Figure", axes_list: Sequence["Axes"], row_count: int = 1) -> None:
    """Add a legend above each of `axes_list`, and heighten each row of `figure` to hold it."""
    if not axes_list:
        return
    figure.draw_without_rendering()  # the layout determines the width of the axes
    legends = [
        _create_legend(axes, list(axes.lines), loc="lower center", bbox_to_anchor=(0.5, 1))
        for axes in axes_list
    ]
    figure.set_figheight(figure.get_figheight() + row_count * max(map(_get_height_inches, legends)))


def _create_legend(parent: "Axes | Figure", lines: Sequence["Line2D"], **position: Any) -> "Legend":
    """Return a legend with the fewest rows that fit the width of `parent`."""
    column_count = min(len(lines), _MAX_COLUMN_COUNT)
    while True:
        placeholders = ["-"] * len(lines)
        legend = parent.legend(lines, placeholders, ncols=column_count, **position, **_LEGEND_STYLE)
        # Set afterwards, because legend() may hide a label that starts with an underscore.
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set_text(str(line.get_label()))
        if column_count <= 1 or legend.get_window_extent().width <= parent.bbox.width:
            return legend
        legend.remove()
        column_count -= 1


def _get_height_inches(legend: "Legend") -> float:
    return legend.get_window_extent().height / legend.figure.dpi
