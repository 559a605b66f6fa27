"""`cfperf demo`."""

import shlex
from pathlib import Path

_DEMO_ARGUMENTS = {
    "power": ["ngo2017", "--drops", "200", "--method", "dual,apg,equal"],
    "beamform": ["sunet", "--drops", "64", "--method", "dual,wmmse,rzf,mrt"],
}


def demo(*, folder: Path = Path("cfperf-demo")) -> None:
    """Run power control and beamforming on built-in scenarios.

    Parameters
    ----------
    folder
        The output directory for the results and the figures.
    """
    from cfperf.cli.app import app

    folder.mkdir(parents=True, exist_ok=True)
    for command, arguments in _DEMO_ARGUMENTS.items():
        stem = folder / command
        command_line = [command, *arguments, f"--output={stem}.npz", f"--plot={stem}.png"]
        print(f"$ cfperf {shlex.join(command_line)}", flush=True)
        app(command_line, result_action="return_value")
        print()
