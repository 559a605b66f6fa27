"""`cfperf info` and `cfperf inspect`."""

import platform
from pathlib import Path

import cfperf
from cfperf.report.text import escape_control_characters


def info(*, cmake_dir: bool = False) -> None:
    """Show the version and the active back ends.

    Parameters
    ----------
    cmake_dir
        Print only the directory to pass to CMake as cfperf_DIR.
    """
    import cfperf_kernels

    if cmake_dir:
        print(cfperf_kernels.cmake_dir())
        return
    facts = {"cfperf": cfperf.__version__, "python": platform.python_version()}
    facts |= cfperf_kernels.backends()
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:{width}}  {value}")


def inspect(file: Path, /) -> None:
    """List a file's variables, shapes and ranges, and propose a command.

    Parameters
    ----------
    file
        A .mat, .npy, .npz, .h5, .csv or .xlsx file.
    """
    from cfperf.cli.inspection import build_summary_table, propose_commands, summarize_variable
    from cfperf.io.files import DataFile

    with DataFile(file) as data:
        summaries = [summarize_variable(variable) for variable in data.variables()]
    print(build_summary_table(summaries))
    if data.settings:
        shown = (f"{name}={value}" for name, value in data.settings.items() if name != "fields")
        print(f"\nSettings: {escape_control_characters(', '.join(shown))}")
    commands = propose_commands(data, summaries)
    for command, checks in commands:
        print(f"\nTry:\n  {escape_control_characters(command)}\n{checks}".rstrip())
    if not (commands or data.settings or any(s.variable.kind == "table" for s in summaries)):
        print("\nNo variable looks like a matrix of gains or channels.")
