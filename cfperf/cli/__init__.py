"""The `cfperf` command."""

import signal
import sys
from collections.abc import Sequence

from cfperf.cli.flags import rewrite_option_names
from cfperf.report.text import escape_control_characters

_BAD_INPUT, _BAD_USAGE, _INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A failure prints its cause in one line.

    Args:
        arguments: The command line without the program name. None reads `sys.argv`.

    Returns:
        0 on success, and a nonzero exit status after an error or an interrupt.

    Example:
        >>> main(["info"])  # doctest: +ELLIPSIS
        cfperf...
        0
    """
    # A batch system ends a job with SIGTERM. As with Ctrl-C, unfinished files are then removed.
    previous = {signal.SIGTERM: signal.signal(signal.SIGTERM, signal.default_int_handler)}
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, _handle_hangup)
    try:
        return _run_command(arguments)
    except KeyboardInterrupt:
        return _report_error("interrupted", _INTERRUPTED)
    except BrokenPipeError:  # as in `cfperf inspect FILE | head`
        sys.stdout = None
        return 128 + signal.SIGPIPE
    except (ValueError, TypeError, OSError, MemoryError, ImportError, RuntimeError) as error:
        return _report_error(rewrite_option_names(str(error)) or "out of memory", _BAD_INPUT)
    finally:
        for signal_number, handler in previous.items():
            signal.signal(signal_number, handler)


def _handle_hangup(signal_number: int, frame: object) -> None:
    # The kernel and the shell each send SIGHUP, and the second must not interrupt the cleanup.
    signal.signal(signal_number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _run_command(arguments: Sequence[str] | None) -> int:
    from cyclopts import CycloptsError

    from cfperf.cli.app import app

    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except CycloptsError as error:
        return _report_error(str(error), _BAD_USAGE)
    sys.stdout.flush()
    return 0


def _report_error(cause: str, status: int) -> int:
    print(f"cfperf: error: {escape_control_characters(' '.join(cause.split()))}", file=sys.stderr)
    return status
