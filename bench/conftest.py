"""Benchmarks run only under `pytest --benchmark-only`, on one thread unless they say otherwise."""

import pytest
import threadpoolctl

from comparison import BaselineComparison
from result_pages import write_result_page


def pytest_ignore_collect(config):
    return None if config.getoption("benchmark_only") else True


def pytest_configure(config):
    config.comparisons = []


@pytest.fixture(scope="session", autouse=True)
def limit_to_one_thread():
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
    import torch

    torch.set_num_threads(1)
    with threadpoolctl.threadpool_limits(1):
        yield


@pytest.fixture
def compare_with_baselines(benchmark, request):
    """Return a `BaselineComparison` whose result appears in the summary table."""
    result = BaselineComparison(request.node.name.removeprefix("test_"), benchmark)
    request.config.comparisons.append(result)
    return result


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    finished = [entry for entry in getattr(config, "comparisons", []) if entry.seconds]
    if finished:
        terminalreporter.section("against the strongest baseline")
        table = "\n".join(BaselineComparison.format_table(finished))
        terminalreporter.line(table)
        if not config.getoption("record"):
            return
        if exitstatus == pytest.ExitCode.OK and "deselected" not in terminalreporter.stats:
            write_result_page("operations", table)
        else:
            terminalreporter.line("Not recorded: a benchmark failed or was deselected.")
