import numpy as np
import pytest

from cfperf.report.cdf import create_cdf_figure, write_cdf
from cfperf.report.distribution import Distribution


def test_the_curve_is_the_empirical_cdf():
    (line,) = create_cdf_figure({"a": Distribution([3, 1, 2, 5])}, "SE").axes[0].lines
    assert line.get_drawstyle() == "steps-post"
    np.testing.assert_allclose(line.get_xydata(), [[1, 0], [1, 0.25], [2, 0.5], [3, 0.75], [5, 1]])


def test_labels_are_rendered_literally():
    names = ["_mine", r"$\nonsense{$"]
    figure = create_cdf_figure({name: Distribution([1, 2]) for name in names}, "$x^$")
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == names


@pytest.mark.parametrize(
    ("suffix", "start"),
    [(".png", b"\x89PNG"), (".PDF", b"%PDF"), (".svg", b"<?xml"), (".eps", b"%!PS")],
)
def test_each_format_is_written_without_type_3_fonts(tmp_path, suffix, start):
    path = tmp_path / f"cdf{suffix}"
    write_cdf(path, {"some": Distribution([1, 2]), "none": Distribution()}, "SE")
    assert path.read_bytes().startswith(start)
    assert b"/Type3" not in path.read_bytes()
