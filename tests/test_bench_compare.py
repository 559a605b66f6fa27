"""The verdict of tools/bench_compare.py, on given times."""

import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOL = runpy.run_path(str(ROOT / "tools" / "bench_compare.py"))


@pytest.mark.parametrize(
    ("base", "work", "is_slower"),
    [
        ([1.0, 1.02, 1.4], [1.2, 1.21, 1.25], True),
        ([1.0, 1.02, 1.4], [1.5, 1.05, 1.6], False),
        ([0.8, 1.0, 1.01], [1.0, 1.02, 1.03], False),
        ([], [9.0, 9.0, 9.0], False),
    ],
    ids=["slower", "noisy rounds", "an outlier in the base", "a new operation"],
)
def test_only_a_slowdown_beyond_noise_fails(base, work, is_slower):
    assert TOOL["find_regressions"]({"x": base}, {"x": work}) == ["x"] * is_slower


def test_a_native_build_is_reused_only_for_the_same_sources(tmp_path):
    shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    assert TOOL["hash_native_sources"](tmp_path) == TOOL["hash_native_sources"](ROOT)
    with (tmp_path / "csrc/include/cfperf/solve.hpp").open("a") as header:
        header.write("\n")
    assert TOOL["hash_native_sources"](tmp_path) != TOOL["hash_native_sources"](ROOT)
