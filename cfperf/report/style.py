"""The style and the file formats that all plots share."""

from pathlib import Path
from typing import Any

from cfperf.io.overwrite import read_file_start

PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".eps")
# Matplotlib's name starts its PNG, SVG and EPS files, and this binary comment its PDF files.
_MATPLOTLIB_SIGNATURES = (b"Matplotlib", b"\n%\xac\xdc \xab\xba\n")

# Okabe and Ito's colours suit colour-blind readers; the dashes survive printing in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
DASHES = ((), (4, 1.5), (5, 1.2, 1, 1.2), (1, 1.2), (2.5, 1), (4, 1, 1, 1, 1, 1), (8, 2))
STYLE: dict[Any, Any] = {
    "font.family": "STIXGeneral",  # matches Times, and ships with matplotlib
    "font.size": 9,
    "legend.fontsize": 8,
    "axes.linewidth": 0.6,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # IEEE rejects Type 3 fonts
    "ps.fonttype": 42,
}


def is_plot_file(path: Path) -> bool:
    """Return whether Matplotlib wrote `path`. cfperf's plots carry no other signature."""
    start = read_file_start(path)
    return any(signature in start for signature in _MATPLOTLIB_SIGNATURES)


def check_suffix(path: Path) -> None:
    """Raise ValueError unless a plot can be written in the format that `path` names."""
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"cannot write a plot to {path}: use {', '.join(PLOT_SUFFIXES)}")
