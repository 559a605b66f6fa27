import pytest
from matplotlib.figure import Figure

from cfperf.report.panels import Panel, write_panels


@pytest.fixture
def plot_panels(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def plot_panels(*panels):
        write_panels(tmp_path / "plot.png", panels)
        return figures.pop()

    return plot_panels


def create_panel(names, **options):
    return Panel("x", "y", {name: [(0.1, 1), (0.4, 2)] for name in names}, **options)


def test_panels_with_the_same_lines_share_a_legend_and_the_styles(plot_panels):
    figure = plot_panels(create_panel("abcd"), create_panel("db"))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list("abcd")
    first, second = ({x.get_label(): x.get_color() for x in axes.lines} for axes in figure.axes)
    assert second.items() <= first.items()
    assert not any(axes.get_legend() for axes in figure.axes)


def test_panels_with_other_lines_keep_their_own_legends(plot_panels):
    figure = plot_panels(
        create_panel("abcd"), create_panel("e", points={"dots": [(0.2, 1), (0.3, 3)]})
    )
    assert not figure.legends
    assert [text.get_text() for text in figure.axes[1].get_legend().get_texts()] == ["e", "dots"]
    assert figure.axes[1].lines[1].get_linestyle() == "None"
